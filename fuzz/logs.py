"""Any file is replayed, or refused with an EbbtideError."""

import gzip
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from ebbtide import EbbtideError
from ebbtide.replay import logs
from ebbtide.report.replayed import Choices, figures, replay_file
from fuzz.dialects import conversation
from fuzz.mutation import LONG, expanded, lines
from tests.fakes import DIALECTS
from tests.replay import samples as s


def _claude_code() -> list:
    log = s.ClaudeLog()
    log.user("Go.")
    log.assistant({"type": "thinking", "thinking": "Hm.", "signature": "sealed"}, id="m")
    log.assistant(s.use("t1"), id="m")
    log.user([s.result("t1", LONG)])
    log.add("system", subtype="compact_boundary", parent=None, logicalParentUuid="u3")
    log.user("So far, so good.", isCompactSummary=True)
    log.assistant(s.text("Done."))
    log.user("Look around.", parent=None, isSidechain=True)
    log.assistant(s.text("Nothing."), isSidechain=True)
    return log.records


def _codex() -> list:
    return [
        {"type": "session_meta", "payload": {"id": "s", "base_instructions": {"text": "Be brief."}}},
        {"type": "turn_context", "payload": {"model": "gpt-5.6"}},
        s.codex_user("Go."),
        s.codex_item(type="reasoning", summary=[], encrypted_content="sealed"),
        s.codex_call("c1"),
        s.codex_output("c1"),
        s.codex_count(100),
        {"type": "compacted", "payload": {"message": LONG, "replacement_history": [s.codex_user("Go.")["payload"]]}},
        s.codex_says("Done."),
        s.codex_count(90),
    ]


def _pi() -> list:
    call = {"type": "toolCall", "id": "t1", "name": "read", "arguments": {"path": "a.py"}}
    entries = [
        s.pi_entry("user", "Go."),
        s.pi_entry("assistant", [{"type": "thinking", "thinking": "Hm.", "thinkingSignature": "sealed"}, call]),
        s.pi_entry("toolResult", [s.text(LONG)], message={"toolCallId": "t1"}),
        {"type": "compaction", "summary": "So far, so good.", "firstKeptEntryId": "1"},
        s.pi_entry("bashExecution", "", message={"command": "ls", "output": "a.py"}),
        s.pi_entry("assistant", [s.text("Done.")]),
    ]
    linked = [entry | {"id": str(n), "parentId": str(n - 1) if n else None} for n, entry in enumerate(entries)]
    return [{"type": "session", "id": "s", "cwd": "/repo", "timestamp": s.stamp(0)}, *linked]


def _others() -> list:
    usage = {"input_tokens": 20, "output_tokens": 2}
    asked = {"content": "On.", "usage": usage, "tool_calls": [{"call_id": "c", "name": "bash", "arguments": {}}]}
    trae = [
        {"input_messages": [{"role": "user", "content": "Go."}], "response": asked, "timestamp": s.stamp(0)},
        {"input_messages": [{"role": "user", "tool_result": {"call_id": "c", "result": LONG}}], "response": {}},
    ]
    langgraph = [
        {"type": "human", "content": ["Go."]},
        {"type": "ai", "tool_calls": [{"id": "c", "name": "bash", "args": {}}], "usage_metadata": usage},
        {"type": "tool", "tool_call_id": "c", "content": LONG},
        {"type": "ai", "content": "Done."},
    ]
    chat = conversation("chat")[0]["messages"]
    extra = {"response": {"model": "gpt-5.6", "created": 1, "usage": {"prompt_tokens": 9}}}
    trajectory = {"trajectory_format": "1", "messages": [message | {"extra": extra} for message in chat]}
    return [{"llm_interactions": trae}, {"values": {"messages": langgraph}}, trajectory, [{"traj": chat}], chat]


def seeds() -> list[bytes]:
    documents = [*_others(), *(conversation(dialect)[0] for dialect in DIALECTS)]
    files = [*map(lines, (_claude_code(), _codex(), _pi())), *(lines([document]) for document in documents)]
    return [*files, gzip.compress(files[0], mtime=0), files[0].decode().encode("utf-16")]


def check(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, suppress(EbbtideError):
        path = Path(folder, "log")
        path.write_bytes(expanded(data) if data.isascii() else data)
        json.dumps(logs.read_request(path).request)
        json.dumps(figures(path, replay_file(path, Choices(window=3_000, edit_chars=1_000))), allow_nan=False)
