import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress

import pytest

from ebbtide.errors import NewerStoreError, RecallError, StoreError
from ebbtide.store import open_store
from ebbtide.store.base import CallRow
from tests.store.helpers import finish, holds, on_a_small_disk, plan, ref, set_mode, start


@pytest.fixture
def location(tmp_path):
    return tmp_path / "a store?#%"


def snapshot(root):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [root, *root.rglob("*")]}


def test_pieces_are_plain_files_and_everything_is_owner_only(store, location):
    store.put("a", {ref(1): "plain\ntext"})
    assert (store.folder / f"{ref(1)}.txt").read_bytes() == b"plain\ntext"
    assert {path.stat().st_mode & 0o077 for path in [location, *location.rglob("*")]} == {0}


def test_the_generation_moves_with_plans_only(store, location):
    other = open_store(location)
    store.secret()
    seen = [store.generation()]
    other.put("a", {ref(1): "text"})
    assert store.generation() == seen[0] is not None
    for change in [
        lambda: other.file_plan(plan(1), []),
        lambda: other.file_plan(plan(2), []),
        lambda: other.erase("a"),
    ]:
        change()
        seen.append(store.generation())
    assert len(set(seen)) == 4


@pytest.mark.parametrize("damage", [b"", b"the tex", b"the test", None])
def test_a_damaged_piece_is_never_served_and_storing_it_again_repairs_it(store, damage):
    store.put("a", {ref(1): "the text"})
    path = store.folder / f"{ref(1)}.txt"
    path.unlink() if damage is None else path.write_bytes(damage)
    with pytest.raises(RecallError, match="damaged"):
        store.get("a", ref(1))
    assert store.search("a", [ref(1)], "the", 5) == []
    store.put("a", {ref(1): "the text"})
    assert store.get("a", ref(1)) == "the text"


def test_a_damaged_plan_is_reported_and_makes_way(store, location):
    store.file_plan(plan(1), [])
    with closing(sqlite3.connect(location / "index.sqlite")) as index, index:
        index.execute("UPDATE plans SET body = x'00'")
    with pytest.raises(StoreError, match="damaged"):
        store.find_plan([b"key1"])
    assert store.file_plan(plan(1), []) == plan(1)


def test_a_newer_store_is_refused_untouched(store, location):
    store.put("a", {ref(1): "text"})
    store.close()
    (location / "ebbtide.json").write_text(json.dumps({"format": 2}))
    before = snapshot(location)
    for use in [store.secret, store.collect, lambda: store.put("a", {ref(2): "new"}), lambda: store.erase("a")]:
        with pytest.raises(NewerStoreError, match="format 2"):
            use()
    assert snapshot(location) == before


def test_a_deleted_store_comes_back_for_content_but_not_for_the_journal(store, location):
    store.put("a", {ref(1): "text"})
    secret, generation = store.secret(), store.generation()
    shutil.rmtree(location)
    assert store.generation() != generation
    with pytest.raises(StoreError, match="deleted"):
        store.note([], [CallRow("a", "c", 1, b"")])
    assert not location.exists()
    store.put("a", {ref(2): "new"})
    other = open_store(location)
    assert (holds(other, 1), holds(other, 2), other.secret()) == (False, True, secret)


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
@pytest.mark.parametrize("pattern", ["*", "index.sqlite", "*-wal", "*-shm", "ebbtide.json"])
def test_a_truncated_store_serves_nothing_wrong_and_heals(store, location, pattern, kept, running):
    def fill():
        for number in range(10):
            store.put("a", {ref(number): f"text {number}"})
            store.file_plan(plan(number, body=b"%d" % number * 5000), [ref(number)])

    fill()
    store.close()
    store.file_plan(plan(99), [])
    if not running:
        store.close()
    for path in location.rglob(pattern):
        if path.is_file():
            os.truncate(path, int(path.stat().st_size * kept))
    for number in range(10):
        with suppress(StoreError, RecallError):
            assert store.get("a", ref(number)) == f"text {number}"
        with suppress(StoreError):
            assert store.plan("a", ref(number)) in (None, plan(number, body=b"%d" % number * 5000))
    with suppress(StoreError):
        fill()
    fill()
    other = open_store(location)
    assert all(holds(other, number) and other.plan("a", ref(number)) for number in range(10))


def test_a_failed_open_is_tried_again(store, location):
    location.write_text("a file is in the way")
    with pytest.raises(StoreError, match="a store"):
        store.secret()
    location.unlink()
    assert store.secret()


def test_a_folder_with_someone_elses_text_is_refused(store, location):
    (location / "text").mkdir(parents=True)
    for name in ["notes.md", "chapteronedraft1.txt"]:
        (location / "text" / name).write_text("mine")
    with pytest.raises(StoreError, match="not an ebbtide store"):
        store.collect()
    assert len(os.listdir(location / "text")) == 2


def test_the_claim_of_a_dead_process_is_free(location):
    store = open_store(location)
    with start("claim_and_wait", location) as holder:
        assert holder.stdout.readline() == "True\n"
        assert not store.claim(b"key", 60)
        holder.kill()
    assert store.claim(b"key", 60)


def test_a_read_only_store_is_read_and_is_written_again_once_it_can_be():
    with tempfile.TemporaryDirectory() as name:
        store = open_store(name)
        store.put("a", {ref(1): "kept"})
        store.close()
        set_mode(name, 0o500)
        read, refused, written = finish(start("read_only", name))
    assert (read, written) == ("kept", "None")
    assert "cannot be written" in refused


def test_a_full_disk_refuses_writes_keeps_reading_and_recovers(tmp_path):
    *attempts, last = finish(start("full_disk", tmp_path, wrapper=on_a_small_disk(tmp_path)))
    assert ["cannot be written" in line or line for line in attempts] == [True, True, "kept"] * 2
    assert last == f"room again {ref(1)}.txt {ref(2)}.txt"
