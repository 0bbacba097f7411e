"""What the fault tests run in other processes: `python -m tests.store.jobs NAME ARGUMENT...`."""

import itertools
import os
import sys

from ebbtide.errors import StoreError
from ebbtide.store import open_store
from tests.store.helpers import fill_disk, plan, ref, set_mode, wait_for_the_others


def text(number):
    return f"piece {number}\n" * (1 + number * 7919 % 5000)


def attempt(action):
    try:
        print(action(), flush=True)
    except StoreError as error:
        print(error, flush=True)


def write_forever(location, first):
    store = open_store(location)
    for number in itertools.count(int(first)):
        store.put("a", {ref(number): text(number)})
        store.file_plan(plan(number), [ref(number)])
        print(number, flush=True)


def race(location, worker):
    """Start with the others on a store that does not exist yet."""
    store = open_store(location)
    wait_for_the_others()
    print(store.secret().hex())
    for turn in range(25):
        number = int(worker) * 100 + turn
        store.put("a", {ref(number): text(number), ref(9000 + turn): text(turn)})
        print(store.file_plan(plan(number, b"turn%d" % turn), [ref(number)]).handle)
        if turn % 10 == 0:
            store.collect()


def claim_and_wait(location):
    print(open_store(location).claim(b"key", 3600), flush=True)
    sys.stdin.readline()


def read_only(location):
    store = open_store(location)
    if os.geteuid() == 0:
        os.setuid(os.stat(location).st_uid)
    attempt(lambda: store.get("a", ref(1)))
    attempt(lambda: store.put("a", {ref(2): "new"}))
    set_mode(location, 0o700)
    attempt(lambda: store.put("a", {ref(2): "new"}))


def full_disk(disk):
    store = open_store(f"{disk}/store")
    store.put("a", {ref(1): "kept"})
    for reopened in (False, True):
        if reopened:
            store.close()
        fill_disk(f"{disk}/filler")
        attempt(lambda: store.put("a", {ref(2): "x" * 100_000}))
        attempt(lambda: store.file_plan(plan(1, body=b"x" * 100_000), []))
        attempt(lambda: store.get("a", ref(1)))
        os.unlink(f"{disk}/filler")
    store.put("a", {ref(2): "room again"})
    print(store.get("a", ref(2)), *sorted(os.listdir(store.folder)))


def fork(location):
    store = open_store(location)
    store.put("a", {ref(1): "parent"})
    if not (child := os.fork()):
        store.put("a", {ref(2): "child"})
        sys.exit()
    os.waitpid(child, 0)
    store.put("a", {ref(3): "parent again"})
    print(*(store.get("a", ref(number)) for number in (1, 2, 3)), sep="\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
