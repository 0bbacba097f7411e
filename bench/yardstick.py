"""The outside benchmark, from ../shared/yardstick. With --all-peers it also runs the two that take minutes."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from bench.timing import table
from ebbtide.policy import CarryPart

RUNNER = Path(__file__).parents[2] / "shared" / "yardstick" / "run.py"
SCORES = ("bill", "blind%", "missed%", "recent%", "user%")


def run(*arguments: str, **settings: object) -> Iterator[dict[str, Any]]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EBBTIDE_")}
    environment |= {f"EBBTIDE_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-B", str(RUNNER), *arguments]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return map(json.loads, output.splitlines())


def main() -> None:
    if not RUNNER.exists():
        print(f"\nThe yardstick is skipped: there is no {RUNNER}")
        return
    peers = ["cliff", "classic", *(["pydantic", "strands"] if "--all-peers" in sys.argv else [])]
    columns = ("suite", "who", *SCORES, "over", "invalid", "unseen", "p50_ms")
    for title, arguments in ("Yardstick", peers), ("With thinking", ["--thinking"]):
        table(title, columns, ([row[name] for name in columns] for row in run("ebbtide", *arguments)))

    def scores(*suites: str, **settings: object) -> list[str]:
        rows = run("ebbtide", *(f"--suite={suite}" for suite in suites), **settings)
        return [" / ".join(str(row[name]) for name in SCORES) for row in rows]

    parts = get_args(CarryPart)
    table(
        f"Without one part of the carry-over ({' / '.join(SCORES)})",
        ("Left out", "64k", "200k"),
        (
            (part, *scores("64k", "200k", carry=",".join(kept for kept in parts if kept != part)))
            for part in ("nothing", *parts)
        ),
    )
    table(
        f"Other budgets ({' / '.join(SCORES)})",
        ("carry_tokens", "32k", "200k"),
        ((size, *scores("32k", "200k", carry_tokens=size)) for size in (1_000, 3_000, 6_000, 9_000, 12_000, 40_000)),
    )


if __name__ == "__main__":
    main()
