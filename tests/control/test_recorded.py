"""Real conversations at a 64K window: all that left the view comes back, by what the last view says alone."""

import json
import re
from pathlib import Path

import pytest

from ebbtide import Compactor
from ebbtide.dialects import DIALECTS
from ebbtide.replay.logs import read
from ebbtide.store import open_store
from ebbtide.tools import Tools
from tests.replay.samples import TRANSCRIPTS, needs_transcripts

CONTENT = {"text", "content", "output", "thinking", "reasoning_content", "input", "action", "data", "image_url"}
SHELL = "bash", "Run a command.", {"type": "object"}


def said(value, inside=False):
    """Every text in these messages, found without ebbtide's dialects. Ids and signatures are no text."""
    if isinstance(value, str) and inside:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from said(item, inside)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "arguments" and isinstance(item, str):
                item = json.loads(item or "{}")
            if key in ("input", "arguments") and isinstance(item, dict):
                yield from (
                    v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, sort_keys=True)
                    for v in item.values()
                )
            else:
                yield from said(item, key in CONTENT)


def by_tool(tools):
    def fetch(ref):
        page, bodies = 1, []
        while page:
            text, failed = tools.attempt("ebbtide_recall", {"ref": ref, "page": page})
            assert not failed, text
            heading, _, body = text.partition("\n")
            bodies.append(body)
            page = (more := re.search(r"page=(\d+)", heading)) and int(more[1])
        return "".join(bodies)

    return r'ebbtide_recall\(ref="(\w{16})"|^(?:\S+/)?(\w{16})(?:\.txt)?\t', fetch


def by_file(folder):
    return rf"({re.escape(str(folder))}/\w{{16}}\.txt)()", lambda path: Path(path).read_bytes().decode()


def follow(view, pointer, fetch):
    """The texts that the view points to, and those that they point to."""
    found, texts = {}, [view]
    for text in texts:
        for name in map("".join, re.findall(pointer, text, re.MULTILINE)):
            if name not in found:
                found[name] = fetch(name)
                texts.append(found[name])
    return {Path(name).stem: text for name, text in found.items()}


@needs_transcripts
@pytest.mark.parametrize(("way", "policy"), [("tool", "default"), ("file", "default"), ("tool", "classic")])
@pytest.mark.parametrize("path", sorted(TRANSCRIPTS.glob("*/*.gz")), ids=lambda path: path.name[:24])
def test_all_that_left_comes_back_byte_for_byte(tmp_path, path, way, policy):
    now, store = [0.0], open_store(tmp_path)
    for recording in read(path):
        events = []
        with Compactor(store=store, window=64_000, policy=policy, clock=lambda: now[0], on_event=events.append) as it:
            tools = Tools(it, recording.form, only=("recall", "search"))
            added = tools.definitions if way == "tool" else [DIALECTS[recording.form].define_tool(*SHELL)]
            offered = [*recording.head.get("tools", ()), *added]
            for call in recording.calls:
                now[0] = call.time
                view = it.prepare(recording.request(call) | {"tools": offered}, dialect=recording.form)
                assert view.tokens <= 64_000
            shown = "\n".join(said(view.request.get("messages") or view.request["input"]))
            reached = follow(shown, *(by_tool(tools) if way == "tool" else by_file(it.store.folder)))
            for ref in {ref for event in events for ref in event.refs}:
                assert reached[ref] == it.recall(ref)
            everything = "\n".join([shown, *reached.values()])
            assert not [text[:200] for text in set(said(recording.history[: call.start])) if text not in everything]
