"""Request bodies and bare lists of messages. These are the user's own, so nothing in them is mended."""

from itertools import groupby

from msgspec import Struct

from ebbtide.replay.logs.forms import WRITERS
from ebbtide.replay.logs.recording import Call, Form, Json, Recording
from ebbtide.replay.logs.records import Record
from ebbtide.replay.logs.turns import ASSUMED_GAP, UNKNOWN_MODEL, UNTIMED

REQUEST, MESSAGE_LIST = "request", "message list"


class _Body(Struct):
    model: str | None = None
    messages: list[Json] | None = None
    contents: list[Json] | None = None
    input: list[Json] | str | None = None


def recognises(record: Record) -> bool:
    first = Record(record.line, record.value[0]) if isinstance(record.value, list) and record.value else record
    return is_request(first) or first.get("role") is not None


def read(records: list[Record]) -> list[Recording]:
    if len(records) == 1 and isinstance(records[0].value, list):
        records = [Record(records[0].line, value) for value in records[0].read_as(list[Json])]
    if not any(map(is_request, records)):
        return [_recording(Record(1, {"messages": [record.read_as(Json) for record in records]}), MESSAGE_LIST)]
    return [_recording(record, REQUEST) for record in records if is_request(record)]


def is_request(record: Record) -> bool:
    others = record.get("input") is not None or record.get("contents") is not None
    return record.get("messages") is not None or (others and record.get("type") is None)


def _recording(record: Record, source: str) -> Recording:
    body = record.read_as(_Body)
    given = body.messages if body.messages is not None else body.contents or body.input or []
    history: list[Json] = [{"role": "user", "content": given}] if isinstance(given, str) else given
    head = {key: value for key, value in record.value.items() if key not in ("messages", "input", "contents")}
    form = _form(head, history) if body.messages is not None else "gemini" if body.contents else "responses"
    if source == MESSAGE_LIST and form in WRITERS and (tools := WRITERS[form].tools(history)):
        head["tools"] = tools
    spans, position = [], 0
    for from_model, entries in groupby(history, _from_model):
        start, position = position, position + len(list(entries))
        if from_model and start:
            spans.append((start, position))
    if history and not _from_model(history[-1]):
        spans.append((position, position))
    calls = [Call(*span, n * ASSUMED_GAP, body.model or UNKNOWN_MODEL) for n, span in enumerate(spans, 1)]
    return Recording(source, form, head, history, calls, notes=(UNTIMED,))


def _from_model(entry: Json) -> bool:
    kind = str(entry.get("type"))
    return entry.get("role") in ("assistant", "model") or kind == "reasoning" or kind.endswith("_call")


def _form(head: Json, history: list[Json]) -> Form:
    if history and all("parts" in entry for entry in history):
        return "gemini"
    if any("role" not in entry and "type" in entry for entry in history):
        return "responses"
    if any(entry.get("role") in ("tool", "developer") or "tool_calls" in entry for entry in history):
        return "chat"
    blocks = (block for entry in history if isinstance(entry.get("content"), list) for block in entry["content"])
    kinds = {str(block.get("type")) for block in blocks if isinstance(block, dict)}
    if kinds & {"input_text", "output_text"}:
        return "responses"
    native = "system" in head or kinds & {"tool_use", "thinking", "image"} or "claude" in str(head.get("model"))
    return "anthropic" if native and history[0].get("role") != "system" else "chat"
