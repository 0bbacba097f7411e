"""Trae agent's trajectories, in which each call lists only the messages that are new."""

from datetime import datetime

from msgspec import Struct

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record, seconds
from ebbtide.replay.logs.turns import Input, Reply, Turn, assemble, text_blocks


class _Result(Struct):
    call_id: str
    success: bool = True
    result: str | None = None
    error: str | None = None


class _Message(Struct):
    role: str
    content: str | None = None
    tool_result: _Result | None = None


class _ToolCall(Struct):
    call_id: str
    name: str
    arguments: Json


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Response(Struct):
    content: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    tool_calls: list[_ToolCall] | None = None


class _Interaction(Struct):
    input_messages: list[_Message]
    response: _Response
    timestamp: datetime | None = None


class _Trajectory(Struct):
    llm_interactions: list[_Interaction]


def recognises(record: Record) -> bool:
    return record.get("llm_interactions") is not None


def read(records: list[Record]) -> list[Recording]:
    return [_recording(record.read_as(_Trajectory)) for record in records if recognises(record)]


def _recording(trajectory: _Trajectory) -> Recording:
    system: list[Json] = []
    turns: list[Turn] = []
    for step in trajectory.llm_interactions:
        for message in step.input_messages:
            if result := message.tool_result:
                text = "\n".join(filter(None, (result.result, result.error)))
                block = {"type": "tool_result", "tool_use_id": result.call_id, "content": text}
                turns.append(Input([block if result.success else block | {"is_error": True}]))
            elif message.role == "system" and message.content:
                system += text_blocks(message.content)
            elif message.role == "user":
                turns.append(Input(text_blocks(message.content or "")))
        reply = step.response
        calls = [
            {"type": "tool_use", "id": call.call_id, "name": call.name, "input": call.arguments}
            for call in reply.tool_calls or ()
        ]
        turns.append(
            Reply(text_blocks(reply.content or "") + calls, seconds(step.timestamp), reply.model, _usage(reply))
        )
    return assemble("Trae", "anthropic", turns, head={"system": system} if system else {})


def _usage(response: _Response) -> Usage | None:
    if (usage := response.usage) is None:
        return None
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    # The names are Anthropic's, but other providers count cached tokens inside the input.
    prompt = usage.input_tokens + (read + written if "claude" in (response.model or "") else 0)
    return Usage(prompt, read, written, usage.output_tokens, usage.reasoning_tokens or 0)
