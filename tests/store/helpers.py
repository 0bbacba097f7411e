import subprocess
import sys
from pathlib import Path

from ebbtide.errors import RecallError
from ebbtide.store.base import PlanRow

DAY = 86400
ROOT = Path(__file__).parents[2]


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


def ref(number):
    return f"{number:016d}"


def plan(number, key=None, revision=0, parent="", scope="a", body=b"plan"):
    return PlanRow(scope, key or b"key%d" % number, revision, ref(number), parent, body)


def holds(store, number):
    try:
        store.get(None, ref(number))
    except RecallError:
        return False
    return True


def start(job, *arguments, wrapper=()):
    """Run a function of `jobs.py` in a process of its own."""
    command = [*wrapper, sys.executable, "-m", "tests.store.jobs", job, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.splitlines()
