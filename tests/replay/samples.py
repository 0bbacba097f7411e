"""Small logs in each format, written as their agents write them."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

TRANSCRIPTS = Path(__file__).parents[3] / "shared" / "transcripts"
needs_transcripts = pytest.mark.skipif(not TRANSCRIPTS.is_dir(), reason=f"no recorded conversations in {TRANSCRIPTS}")
START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
MODEL = "claude-sonnet-4-5"


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def text(words):
    return {"type": "text", "text": words}


def use(id, name="Bash", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments or {"command": "ls"}}


def result(id, content="ok"):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


class ClaudeLog:
    """Each record follows the one before, unless it names a parent."""

    def __init__(self):
        self.records = []

    def add(self, type, parent="previous", **fields):
        number = len(self.records)
        if parent == "previous":
            parent = f"u{number - 1}" if number else None
        record = {"type": type, "uuid": f"u{number}", "parentUuid": parent, "timestamp": stamp(5 * number)}
        self.records.append(record | fields)
        return record["uuid"]

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, block, id=None, prompt=100, output=10, model=MODEL, **fields):
        usage = {"input_tokens": 3, "cache_read_input_tokens": prompt - 3, "output_tokens": output}
        message = {"id": id or f"m{len(self.records)}", "role": "assistant", "model": model, "content": [block]}
        return self.add("assistant", message=message | {"usage": usage if prompt else None}, **fields)


def busy_log(path, rounds=60, opening="Fix the build.", line="step {n}.{k}: compiled module_{n}_{k} without errors"):
    """A Claude Code log with no usage, long enough for several folds."""
    log = ClaudeLog()
    log.user(opening)
    for n in range(rounds):
        log.assistant(use(f"t{n}", command=f"make part{n}"), prompt=0)
        log.user([result(f"t{n}", "\n".join(line.format(n=n, k=k) for k in range(120)))])
    log.assistant(text("Done."), prompt=0)
    return write_lines(path, log.records)


def codex_item(seconds=0, **payload):
    return {"timestamp": stamp(seconds), "type": "response_item", "payload": payload}


def codex_user(words):
    return codex_item(type="message", role="user", content=[{"type": "input_text", "text": words}])


def codex_says(words):
    return codex_item(type="message", role="assistant", content=[{"type": "output_text", "text": words}])


def codex_call(id):
    return codex_item(type="function_call", name="shell", arguments="{}", call_id=id)


def codex_output(id):
    return codex_item(type="function_call_output", call_id=id, output="ok")


def codex_count(prompt, output=5, reasoning=0):
    last = {"input_tokens": prompt, "output_tokens": output, "reasoning_output_tokens": reasoning}
    info = {"last_token_usage": last, "model_context_window": 272_000}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info if prompt else None}}


def pi_entry(role, content, **fields):
    usage = {"input": 1, "cacheRead": 20, "cacheWrite": 9, "output": 4}
    message = {"role": role, "content": content} | ({"model": MODEL, "usage": usage} if role == "assistant" else {})
    return {"type": "message", "timestamp": stamp(0), "message": message | fields.pop("message", {}), **fields}
