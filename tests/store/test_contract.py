"""One suite for both stores."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebbtide.errors import RecallError, SettingsError, StoreError
from ebbtide.store import claims, open_store
from ebbtide.store.base import CallRow, Hit, StateRow
from tests.store.helpers import plan, ref

TEXTS = ["", "a\r\nb\rc\n", "\ufeff\0nul", "\ud83d alone \ud83d\ude00 \udc80", "日本語 🌊", "x" * 900_000]


def test_texts_come_back_exactly_in_another_instance(store, location):
    store.put("a", {ref(n): text for n, text in enumerate(TEXTS)})
    other = open_store(location)
    assert [other.get("a", ref(n)) for n in range(len(TEXTS))] == TEXTS
    assert other.secret() == store.secret()
    assert len(store.secret()) == 32


def test_a_present_ref_keeps_its_text(store):
    store.put("a", {ref(1): "first"})
    store.put("a", {ref(1): "second"})
    assert store.get("a", ref(1)) == "first"


def test_scopes_are_apart_and_the_owner_sees_all(store):
    scopes = ["", "a", "A", "a\0b", "\udc80", "%"]
    for number, scope in enumerate(scopes):
        store.put(scope, {ref(number): "needle"})
        store.file_plan(plan(number, scope=scope), [])
    everything = [ref(number) for number in range(len(scopes))]
    for number, scope in enumerate(scopes):
        assert [hit.ref for hit in store.search(scope, everything, "needle", 10)] == [ref(number)]
        assert store.plan(scope, None).scope == scope
        assert store.plan(scope, everything[number - 1]) is None
        assert store.get(None, ref(number)) == "needle"
        with pytest.raises(RecallError, match="Nothing is stored"):
            store.get(scope, everything[number - 1])


def test_any_string_is_safe_as_a_ref_or_handle(store):
    store.put("a", {ref(1): "text"})
    for wrong in ["", "../index.sqlite", ref(1) + "\n", "\0", "\udc80", "x" * 10**6, "' OR 1=1 --", ref(2)]:
        with pytest.raises(RecallError) as error:
            store.get(None, wrong)
        assert len(str(error.value)) < 200
        assert (store.plan(None, wrong), store.successors(wrong)) == (None, [])
        assert store.search(None, [wrong], "text", 5) == []
    with pytest.raises(StoreError):
        store.put("a", {"../outside": "text"})


def test_search_covers_the_given_pieces_only(store):
    store.put("a", {ref(1): "one\nthe needle\n", ref(2): "another needle"})
    assert store.search("a", [ref(1)], "needle", 5) == [Hit(ref(1), 1, 2, "one\nthe needle")]
    store.erase("a")
    assert store.search("a", [ref(1)], "needle", 5) == []


def test_the_first_plan_filed_for_a_history_stands(store):
    first = plan(1, b"same")
    assert store.file_plan(first, []) == first
    assert store.file_plan(plan(2, b"same"), []) == first


def test_the_last_key_and_its_highest_revision_win(store):
    for row in [plan(1, b"late", revision=1), plan(2, b"late"), plan(3, b"early", revision=5)]:
        store.file_plan(row, [])
    filler = [b"%d" % number for number in range(2000)]
    assert store.find_plan([b"early", b"late", b"next"]).handle == ref(1)
    assert store.find_plan([b"early", *filler, b"late", *filler]).handle == ref(1)
    assert store.find_plan([b"early", *filler]).handle == ref(3)
    assert store.find_plan(filler) is store.find_plan([]) is None


def test_plans_by_handle_recency_and_parent(store):
    assert store.plan(None, None) is None
    for row in [plan(1), plan(2, parent=ref(1)), plan(3, parent=ref(1))]:
        store.file_plan(row, [])
    assert store.plan("a", ref(2)) == plan(2, parent=ref(1))
    assert store.plan(None, None) == plan(3, parent=ref(1))
    assert store.successors(ref(1)) == [plan(2, parent=ref(1)), plan(3, parent=ref(1))]
    assert store.successors(ref(3)) == []


def test_a_claim_has_one_holder_until_released_or_lapsed(store, location, clock):
    other = open_store(location, clock=clock)
    assert store.claim(b"key", 60)
    assert not store.claim(b"key", 60)
    other.release(b"key")
    assert not other.claim(b"key", 60)
    store.release(b"key")
    assert other.claim(b"key", 60)
    clock.now += 61
    assert store.claim(b"key", 60)


def test_a_state_replaces_the_one_before(store):
    states = [StateRow("a", b"1", None, b"one"), StateRow("a", b"2", b"1", b"two"), StateRow("a", b"3", b"2", b"three")]
    store.note(states[:1], [])
    store.note(states[1:], [])
    assert store.find_state([b"1", b"2"]) is None
    assert store.find_state([b"1", b"2", b"3", b"4"]) == states[2]
    store.note([again := StateRow("a", b"3", b"3", b"again")], [])
    assert store.find_state([b"3"]) == again


def test_the_journal_is_filtered_and_in_order(store):
    rows = [CallRow("a", "x", 1.5, b"1"), CallRow("b", "y", 2.0, b"2"), CallRow("a", "z", 3.0, b"3")]
    store.note([], rows[::-1])
    assert store.calls(None) == rows
    assert store.calls("a") == [rows[0], rows[2]]
    assert store.calls(None, since=2) == rows[1:]
    assert store.calls(None, conversation="y") == [rows[1]]


def test_threads_share_one_store(store):
    def work(number):
        store.put("a", {ref(number): str(number)})
        return store.get("a", ref(number)), store.file_plan(plan(number, b"same"), [ref(number)]).handle

    with ThreadPoolExecutor(12) as pool:
        texts, handles = zip(*pool.map(work, range(48)), strict=True)
    assert texts == tuple(map(str, range(48)))
    assert len(set(handles)) == 1


def test_a_closed_store_opens_again(store):
    store.put("a", {ref(1): "text"})
    store.close()
    assert store.get("a", ref(1)) == "text"


@pytest.mark.parametrize("location", ["", "mysql://user:hunter2@db/x", "postgresql://user:hunter2@[::1/x"])
def test_a_wrong_location_is_named_without_its_password(location):
    with pytest.raises(SettingsError, match="store") as error:
        open_store(location)
    assert "hunter2" not in str(error.value)


def test_constructing_touches_nothing(tmp_path):
    store = open_store(tmp_path / "store")
    assert store.folder == tmp_path / "store" / "text"
    assert store.generation() is None
    assert os.listdir(tmp_path) == []


def test_a_claim_outlasts_its_lease_only_while_its_holder_renews_it(store, location, clock, monkeypatch):
    monkeypatch.setattr(claims, "LEASE", 0.04)
    other = open_store(location, clock=clock)
    assert store.claim(b"key", 3600)
    clock.now += 100
    for _ in range(3_000):
        with other._backend.session("read") as db:
            if db.rows("SELECT until FROM claims")[0][0] > clock.now:
                break
        time.sleep(0.01)
    assert not other.claim(b"key", 1)
    store.close()
    time.sleep(0.05)
    clock.now += 1
    assert other.claim(b"key", 1)
    other.close()
