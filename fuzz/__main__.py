"""python -m fuzz [TARGET...] [--seconds N]. What it learns, and any input that fails, is kept in .cache/fuzz."""

import argparse
import logging
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from random import Random

from fuzz import TARGETS
from fuzz.mutation import mutated

CACHE = Path(__file__).parents[1] / ".cache" / "fuzz"


def fuzz(name: str, seconds: int) -> None:
    """libFuzzer ends the process, so each target needs its own."""
    import atheris

    with atheris.instrument_imports(include=["ebbtide"]):
        target = import_module(f"fuzz.{name}")
    logging.disable(logging.WARNING)
    corpus = CACHE / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        changed = mutated(data, Random(seed)) if seed % 8 else None
        return changed if changed and len(changed) <= most else atheris.Mutate(data, most)

    limits = f"-max_total_time={seconds}", "-max_len=30000", "-timeout=20", "-rss_limit_mb=2048"
    reporting = f"-artifact_prefix={corpus}-", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"
    atheris.Setup([name, str(corpus), *limits, *reporting], target.check, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"unknown target {min(unknown)!r}: choose from {', '.join(TARGETS)}")
    if len(arguments.targets) == 1:
        fuzz(arguments.targets[0], arguments.seconds)
    commands = (
        [sys.executable, "-m", "fuzz", name, f"--seconds={arguments.seconds}"] for name in arguments.targets or TARGETS
    )
    return max(subprocess.call(command) != 0 for command in commands)


if __name__ == "__main__":
    sys.exit(main())
