"""A LangGraph thread's state, in Chat form."""

import json

from msgspec import Struct, field

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record
from ebbtide.replay.logs.turns import Input, Reply, Turn, assemble

_HIDDEN = "A thread's state usually omits the system prompt."
_ROLES = {"human": "user", "system": "system", "tool": "tool", "ai": "assistant"}


class _ToolCall(Struct):
    name: str
    args: Json
    id: str | None = None


class _Extras(Struct):
    reasoning_content: str | None = None
    model_name: str | None = None


class _Cache(Struct):
    cache_read: int | None = None
    cache_creation: int | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_token_details: _Cache = field(default_factory=_Cache)


class _Message(Struct):
    type: str
    content: str | list[str | Json] = ""
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    additional_kwargs: _Extras = field(default_factory=_Extras)
    response_metadata: _Extras = field(default_factory=_Extras)
    usage_metadata: _Usage | None = None


class _Values(Struct):
    messages: list[_Message]


class _Thread(Struct):
    values: _Values


def recognises(record: Record) -> bool:
    return isinstance(values := record.get("values"), dict) and "messages" in values


def read(records: list[Record]) -> list[Recording]:
    threads = (record.read_as(_Thread).values.messages for record in records if recognises(record))
    return [
        assemble("LangGraph", "chat", [_turn(m) for m in messages if m.type in _ROLES], notes=(_HIDDEN,))
        for messages in threads
    ]


def _turn(message: _Message) -> Turn:
    entry: Json = {"role": _ROLES[message.type], "content": _content(message)}
    if message.type != "ai":
        return Input([entry | {"tool_call_id": message.tool_call_id} if message.type == "tool" else entry])
    if reasoning := message.additional_kwargs.reasoning_content:
        entry["reasoning_content"] = reasoning
    for call in message.tool_calls or ():
        function = {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)}
        entry.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
    usage = None
    if used := message.usage_metadata:
        cache = used.input_token_details
        usage = Usage(used.input_tokens, cache.cache_read or 0, cache.cache_creation or 0, used.output_tokens)
    return Reply([entry], None, message.response_metadata.model_name, usage)


def _content(message: _Message) -> str | list[Json]:
    if isinstance(message.content, str):
        return message.content
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in message.content]
    accepted = ("text", "image_url") if message.type == "human" else ("text",)
    return [block for block in blocks if block.get("type") in accepted] or ""
