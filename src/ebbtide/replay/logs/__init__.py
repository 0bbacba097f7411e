"""Readers of agents' logs. Each gives recordings: whole histories, as requests that the provider would accept."""

from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from ebbtide.errors import InvalidRequestError
from ebbtide.replay.logs import claude_code, codex, langgraph, pi, plain, trae, trajectories
from ebbtide.replay.logs.recording import Call, Compaction, Recording, Usage
from ebbtide.replay.logs.records import Record, load

__all__ = ["Call", "Compaction", "Recording", "Usage", "read"]


class _Reader(Protocol):
    def recognises(self, record: Record) -> bool: ...

    def read(self, records: list[Record]) -> list[Recording]: ...


_READERS: tuple[_Reader, ...] = (claude_code, codex, pi, trae, langgraph, trajectories, plain)
_FORMATS = (
    "a request, a list of messages, or a log of Claude Code, Codex, Pi, Trae, LangGraph, mini-swe-agent or tau-bench"
)


def read(path: Path) -> list[Recording]:
    """The conversations in a file, the main one first. Each has at least one call."""
    try:
        return _recordings(load(path))
    except InvalidRequestError as error:
        raise type(error)(f"{path}: {error}") from None


def _recordings(records: list[Record]) -> list[Recording]:
    reader = next((reader for reader in _READERS if any(map(reader.recognises, records))), None)
    if reader is None:
        raise InvalidRequestError(f"not a conversation: expected {_FORMATS}")
    recordings = [recording for recording in reader.read(records) if recording.calls]
    if not recordings:
        raise InvalidRequestError("the conversation has no model call")
    return [
        replace(recording, part=f"conversation {number}") if number > 1 and not recording.part else recording
        for number, recording in enumerate(recordings, 1)
    ]
