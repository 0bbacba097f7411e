import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ebbtide.errors import RecallError, StoreError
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


def start(job, *arguments, wrapper=(), module="tests.store.jobs"):
    """Run a function of a `jobs.py` in a process of its own."""
    command = [*wrapper, sys.executable, "-m", module, job, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def on_a_small_disk(folder):
    """A wrapper under which this folder holds a megabyte."""
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        import pytest

        pytest.skip("a small private disk needs Linux user namespaces")
    return wrapper


def fill_disk(path):
    with open(path, "wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(b"x" * 4096)


def set_mode(folder, mode):
    """Root ignores modes, so as root this hands the folder to another user, whom the job then becomes."""
    for path in [Path(folder), *Path(folder).rglob("*")]:
        if os.geteuid() == 0:
            shutil.chown(path, "nobody")
        path.chmod(mode)


def together(workers):
    """Let go at once of workers that have said that they are ready, and return what each then says."""
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    return [finish(worker) for worker in workers]


def wait_for_the_others():
    print("ready", flush=True)
    sys.stdin.readline()


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.splitlines()


def eventually(action):
    for _ in range(400):
        try:
            return action()
        except StoreError:
            time.sleep(0.05)
    return action()
