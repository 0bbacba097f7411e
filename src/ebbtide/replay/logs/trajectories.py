"""Benchmark runs saved as Chat messages: mini-swe-agent's trajectories and tau-bench's episodes."""

import msgspec
from msgspec import Struct

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record
from ebbtide.replay.logs.turns import Input, Reply, Turn, assemble

_ROLES = ("system", "developer", "user", "assistant", "tool")


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Response(Struct):
    model: str | None = None
    created: float | None = None
    usage: _Usage | None = None


class _Extra(Struct):
    response: _Response | str | None = None


class _Message(Struct, omit_defaults=True):
    role: str
    content: str | list[Json] | None = None
    name: str | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    extra: _Extra | None = None


class _Trajectory(Struct):
    messages: list[_Message]


class _Episode(Struct):
    traj: list[_Message]


def recognises(record: Record) -> bool:
    return bool(record.get("trajectory_format")) or _holds_episodes(record)


def read(records: list[Record]) -> list[Recording]:
    recordings: list[Recording] = []
    for record in filter(recognises, records):
        if _holds_episodes(record):
            for episode in record.read_as(list[_Episode]):
                part = f"episode {len(recordings) + 1}"
                recordings.append(assemble("tau-bench", "chat", _turns(episode.traj), part=part))
        else:
            recordings.append(assemble("mini-swe-agent", "chat", _turns(record.read_as(_Trajectory).messages)))
    return recordings


def _holds_episodes(record: Record) -> bool:
    return isinstance(record.value, list) and any(
        isinstance(item, dict) and "traj" in item for item in record.value[:1]
    )


def _turns(messages: list[_Message]) -> list[Turn]:
    return [_turn(message) for message in messages if message.role in _ROLES]


def _turn(message: _Message) -> Turn:
    fields = msgspec.structs.asdict(message).items()
    entry = {"content": None if message.tool_calls else ""} | {k: v for k, v in fields if v and k != "extra"}
    if message.role != "assistant":
        return Input([entry])
    response = message.extra.response if message.extra else None
    if not isinstance(response, _Response):
        return Reply([entry])
    usage = None
    if used := response.usage:
        sent, received = used.prompt_tokens_details or _Details(), used.completion_tokens_details or _Details()
        cached = sent.cached_tokens or 0, sent.cache_write_tokens or 0
        usage = Usage(used.prompt_tokens, *cached, used.completion_tokens, received.reasoning_tokens or 0)
    return Reply([entry], response.created, response.model, usage)
