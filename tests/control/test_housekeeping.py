"""Settings, the size cap, retention and erasure, as one long-lived Compactor meets them."""

import pytest

from ebbtide import Compactor, RecallError, SettingsError
from tests.control.helpers import Talk, refs_in, shows
from tests.fakes.host import output_of
from tests.store.helpers import DAY, Clock


def disk_use(folder):
    """Without SQLite's log, which is reused and has a bound of its own."""
    return sum(path.stat().st_size for path in folder.rglob("*") if not path.name.endswith(("-wal", "-shm")))


def test_settings_reach_the_engine_in_their_order(tmp_path, monkeypatch):
    model = Talk(Compactor()).host.request["model"]
    (tmp_path / "config.toml").write_text(
        f'store = "kept"\nwindow = 90000\n[models."{model[:8]}*"]\nwindow = 70000\nspill_chars = 1000\n'
    )
    monkeypatch.setenv("EBBTIDE_CONFIG", str(tmp_path / "config.toml"))
    talk = Talk(Compactor())
    [ref] = refs_in(talk.work("first", 1))
    assert shows((tmp_path / "kept" / "text" / f"{ref}.txt").read_text(), "first 0")
    request = talk.host.request
    windows = [talk.compactor.prepare(asked).window for asked in (request, request | {"model": "another"})]
    monkeypatch.setenv("EBBTIDE_WINDOW", "60000")
    windows += [made.prepare(request).window for made in (Compactor(), Compactor(window=50_000))]
    assert windows == [70_000, 90_000, 60_000, 50_000]
    monkeypatch.setenv("EBBTIDE_WINDOWS", "1")
    with pytest.raises(SettingsError, match=r"EBBTIDE_WINDOWS.*did you mean 'window'"):
        Compactor()


def test_the_tool_table_makes_a_hosts_own_tool_a_way_back(tmp_path, monkeypatch):
    def view():
        talk = Talk(Compactor(store=tmp_path), tools=["run_it"], only=())
        talk.host.say("Go.").history += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "run_it", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "line\n" * 20_000}]},
        ]
        return talk.compactor.prepare(talk.host.request)

    assert not view().changed
    monkeypatch.setenv("EBBTIDE_TOOLS", "run_it=shell")
    assert str(tmp_path / "text") in str(view().request)


def test_failure_mode_30_the_same_output_is_stored_once_and_no_fold_copies_the_history(talk, tmp_path):
    output = "the same output, again and again\n" * 6_000
    for _ in range(10):
        talk.work("same", 10, output=lambda call: output)
        talk.fold()
    texts = [path.read_text() for path in talk.compactor.store.folder.iterdir()]
    assert [text for text in texts if output[:5_000] in text] == [output]
    assert sum(text.count("=== #2 ") for text in texts) == 1
    talk.compactor.close()
    assert disk_use(tmp_path) < len(output) * 100 / 10


def test_failure_mode_30_the_cap_holds_without_a_restart_and_takes_unreferenced_content_first(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_STORE_MEGABYTES", "2")
    clock = Clock()
    talk = Talk(Compactor(store=tmp_path, window=64_000, policy="late", clock=clock))
    [first] = refs_in(talk.work("first", 1, output=lambda call: output_of(call, 2_000)))
    clock.now += 10
    talk.compactor.store.put("", {"a" * 16: "no plan points to this\n" * 20_000})
    clock.now += 1_000
    kept = []
    for number in range(40):
        clock.now += 1
        seen = talk.work(f"large{number}", 1, output=lambda call: output_of(call, 2_000))
        assert f"large{number} 0: line 1000 " in talk.compactor.recall(refs_in(seen)[-1])
        assert disk_use(tmp_path) < 2.2e6
        kept.append(tuple((tmp_path / "text" / f"{ref}.txt").exists() for ref in ("a" * 16, first)))
    assert list(dict.fromkeys(kept)) == [(True, True), (False, True), (False, False)]
    assert "will not help" in talk.tools.run("ebbtide_recall", {"ref": first}) and not talk.provider.rewrites


def test_retention_takes_idle_conversations_and_spares_one_in_use(location, monkeypatch):
    monkeypatch.setenv("EBBTIDE_RETENTION_DAYS", "3")
    clock = Clock()
    with Compactor(store=location, window=64_000, policy="late", clock=clock) as compactor:
        idle, busy = Talk(compactor), Talk(compactor)
        refs = [
            refs_in(talk.work(name, 1, output=lambda call: output_of(call, 2_000)))[0]
            for talk, name in ((idle, "idle"), (busy, "busy"))
        ]
        for _ in range(8):
            clock.now += DAY
            busy.run()
            compactor.flush()
        assert shows(compactor.recall(refs[1]), "busy 0")
        with pytest.raises(RecallError):
            compactor.recall(refs[0])
        idle.compactor.pin(idle.host.request, "Taken up again.")
        assert all(compactor.recall(ref) for ref in refs_in(idle.run()))


def test_erase_leaves_no_trace_of_one_tenant_and_all_of_another(location):
    with Compactor(store=location, window=64_000, policy="late") as compactor, Compactor(store=location) as other:
        gone, kept = Talk(compactor, scope="gone"), Talk(compactor, scope="kept")
        for talk in gone, kept:
            talk.work(f"{talk.scope}-secret", 20, say=f"{talk.scope}-secret")
            talk.summarise(f"{talk.scope}-secret")
        handle = gone.handle
        assert other.search(handle, "secret", scope="gone")
        removed = compactor.erase("gone")
        compactor.flush()
        assert (removed.pieces, removed.plans, removed.calls) == (2, 1, 21)
        for reader in compactor, other:
            with pytest.raises(RecallError):
                reader.search(handle, "secret", scope="gone")
        assert not compactor.store.calls("gone") and compactor.store.plan("gone", None) is None
        assert compactor.search(kept.handle, "secret", scope="kept")
        if folder := compactor.store.folder:
            on_disk = b"".join(path.read_bytes() for path in folder.parent.rglob("*") if path.is_file())
            assert b"gone-secret" not in on_disk and b"kept-secret" in on_disk
        assert shows(gone.run(), "gone-secret 0")
