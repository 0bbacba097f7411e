import random

import pytest

from ebbtide.errors import StoreError
from ebbtide.store import open_store
from ebbtide.store.base import CallRow, Removed, StateRow
from tests.store.helpers import DAY, holds, plan, ref

TENTH = "x" * 9_800


@pytest.fixture
def small(location, clock):
    return open_store(location, max_bytes=100_000, max_age=30 * DAY, clock=clock)


def test_the_cap_holds_across_writers_and_takes_the_oldest_content_before_plans(small, location, clock):
    writers = [small, open_store(location, max_bytes=100_000, clock=clock)]
    for number in range(30):
        clock.now += 1
        writers[number % 2].put("a", {ref(number): TENTH})
        writers[number % 2].file_plan(plan(number), [ref(number)])
        kept = [n for n in range(max(0, number - 12), number + 1) if holds(small, n)]
        assert kept == list(range(kept[0], number + 1))
        assert min(number + 1, 7) <= len(kept) <= 10
    assert all(small.plan("a", ref(number)) for number in range(30))


def test_unreferenced_content_goes_first_unless_its_plan_may_be_on_the_way(small, clock):
    small.put("a", {ref(number): TENTH for number in range(3)})
    small.file_plan(plan(0), [ref(number) for number in range(3)])
    clock.now += 1
    small.put("a", {ref(number): TENTH for number in range(3, 6)})
    clock.now += 1000
    for number in range(6, 11):
        small.put("a", {ref(number): TENTH})
    assert [number for number in range(11) if not holds(small, number)] in ([3, 4, 5], [3, 4], [3, 5], [4, 5])


def test_plans_states_and_the_journal_are_bounded_and_leave_room_for_content(small, clock):
    for number in range(60):
        clock.now += 1
        small.file_plan(plan(number, body=random.Random(number).randbytes(4000)), [])
        small.note([StateRow("a", b"%d" % number, None, b"s" * 2000)], [CallRow("a", "c", number, b"c" * 2000)])
    small.put("a", {ref(1): TENTH * 3})
    small.collect()
    assert holds(small, 1)
    assert small.plan("a", ref(59)) and not small.plan("a", ref(0))
    assert small.find_state([b"59"]) and not small.find_state([b"0"])
    assert small.calls("a")[-1].time == 59 and len(small.calls("a")) < 20


def test_what_cannot_be_kept_is_refused(small):
    small.put("a", {ref(1): "old"})
    with pytest.raises(StoreError, match="capped at 100,000"):
        small.put("a", {ref(2): TENTH * 11})
    assert holds(small, 1)


def test_retention_applies_by_itself_and_counts_from_the_last_use(small, clock):
    for number in (1, 2):
        small.put("a", {ref(number): "text"})
        small.file_plan(plan(number), [ref(number)])
    small.note([StateRow("a", b"key", None, b"")], [CallRow("a", "c", clock.now, b"")])
    clock.now += 20 * DAY
    small.find_plan([plan(2).key])
    clock.now += 20 * DAY
    small.note([], [])
    assert [(holds(small, n), bool(small.plan("a", ref(n)))) for n in (1, 2)] == [(False, False), (True, True)]
    assert small.calls(None) == [] and small.find_state([b"key"]) is None


def test_collect_says_what_it_removed(small, clock):
    small.put("a", {ref(1): TENTH})
    small.file_plan(plan(1), [ref(1)])
    assert small.collect() == Removed()
    clock.now += 31 * DAY
    removed = small.collect()
    assert (removed.pieces, removed.plans, removed.calls) == (1, 1, 0)
    assert len(TENTH) < removed.bytes < len(TENTH) + 1000


def test_erase_removes_one_tenant_whole(store):
    for number, scope in enumerate(["gone", "kept"]):
        word = f"{scope}-private".encode()
        store.put(scope, {ref(number): word.decode()})
        store.file_plan(plan(number, scope=scope, body=word * 1000), [ref(number)])
        store.note([StateRow(scope, scope.encode(), None, word)], [CallRow(scope, "c", 1, word)])
    removed = store.erase("gone")
    assert (removed.pieces, removed.plans, removed.calls) == (1, 1, 1)
    assert (holds(store, 0), holds(store, 1)) == (False, True)
    assert store.plan("gone", None) is store.find_state([b"gone"]) is None
    assert [row.scope for row in store.calls(None)] == ["kept"]
    if store.folder:
        on_disk = b"".join(path.read_bytes() for path in store.folder.parent.rglob("*") if path.is_file())
        assert b"kept-private" in on_disk and b"gone-private" not in on_disk
