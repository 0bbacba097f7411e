"""A store of each format that was ever released opens whole."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from ebbtide import Compactor
from ebbtide.core import identity
from ebbtide.core.plan import Plan
from ebbtide.runtime.journal import Entry
from ebbtide.runtime.tracks import Running
from ebbtide.store.backend import FORMAT
from tests.fakes import FakeProvider
from tests.store.helpers import Clock


def holds(read, written):
    """Whether all that was written was read. A decoder skips a field that it no longer knows."""
    if isinstance(written, dict):
        return all(key in read and holds(read[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(read) >= len(written) and all(map(holds, read, written))
    return read == written


def is_read_whole(body, kind):
    return holds(json.loads(msgspec.json.encode(msgspec.json.decode(body, type=kind))), json.loads(body))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_committed_store_opens_whole(tmp_path, version):
    fixture = Path(__file__).with_name(f"version-{version}")
    expected = json.loads((fixture / "conversation.json").read_bytes())
    shutil.copytree(fixture / "store", tmp_path / "store")
    with Compactor(store=tmp_path / "store", window=16_000, policy="late", clock=Clock()) as compactor:
        store, handle = compactor.store, expected["handle"]
        texts = {path.stem: path.read_bytes().decode() for path in (fixture / "store" / "text").iterdir()}
        plans = list(filter(None, (store.plan("acme", ref) for ref in texts)))
        calls = store.calls("acme")
        assert len(plans) >= 8 and all(is_read_whole(row.body, Plan) for row in plans)
        assert len(calls) == expected["calls"] and all(is_read_whole(row.body, Entry) for row in calls)
        for ref, text in texts.items():
            assert compactor.recall(ref, scope="acme") == text
            assert ref == identity.ref(store.secret(), "acme", text) or ref in {row.handle for row in plans}

        view = compactor.prepare(expected["request"], scope="acme")
        assert (view.handle, view.events) == (handle, ())
        assert is_read_whole(store.find_state(view.ticket.track.history.keys).body, Running)
        seen = FakeProvider().read(view.request).text
        for kept in "Never touch 数据.db.", "The gist.", "snipped", "A pinned note.", "first 0: line 3", "aside 1":
            assert kept in seen
        assert compactor.search(handle, "large 0: line 150 ", scope="acme")[0].excerpt.count("line 150 ") == 1
        assert "first 1: line 3" in compactor.recall(handle, message=4, scope="acme")
        compactor.undo(handle, scope="acme")
        assert "The gist." not in str(compactor.prepare(expected["request"], scope="acme").request)
