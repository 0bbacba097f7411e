"""Both stores, under real processes."""

import random
import time

from ebbtide.store import open_store
from tests.store.helpers import finish, ref, start, together
from tests.store.jobs import text


def test_what_a_killed_writer_had_promised_comes_back(location):
    moments = random.Random(0)
    promised = []
    for attempt in range(5):
        writer = start("write_forever", location, attempt * 100_000)
        promised.append(int(writer.stdout.readline()))
        time.sleep(moments.uniform(0, 0.03))
        writer.kill()
        with writer:
            promised += [int(line) for line in writer.stdout if line.endswith("\n")]
    store = open_store(location)
    store.collect()
    for number in promised:
        assert store.get("a", store.find_plan([b"key%d" % number]).handle) == text(number)
    for path in store.folder.iterdir() if store.folder else []:
        assert path.read_text() == text(int(path.stem))


def test_eight_processes_create_one_store_and_agree_on_every_plan(location):
    reports = together([start("race", location, worker) for worker in range(8)])
    assert all(report == reports[0] for report in reports)
    store = open_store(location)
    for number in (worker * 100 + turn for worker in range(8) for turn in range(25)):
        assert store.get("a", ref(number)) == text(number)


def test_a_store_can_be_used_on_both_sides_of_a_fork(location):
    assert finish(start("fork", location)) == ["parent", "child", "parent again"]
