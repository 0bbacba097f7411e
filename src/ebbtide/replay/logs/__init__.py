"""Readers of agents' logs. Each gives recordings: whole histories, as requests that the provider would accept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ebbtide.errors import EbbtideError, InvalidRequestError
from ebbtide.replay.logs import claude_code, codex, langgraph, pi, plain, trae, trajectories
from ebbtide.replay.logs.recording import Call, Compaction, Json, Recording
from ebbtide.replay.logs.records import Record, load

__all__ = ["Call", "Compaction", "Recording", "naming", "read", "read_request"]


class Given(NamedTuple):
    """`list_key` is set where the file held only the request's list of messages."""

    request: Json
    form: str | None
    list_key: str


class _Reader(Protocol):
    def recognises(self, record: Record) -> bool: ...

    def read(self, records: list[Record]) -> list[Recording]: ...


_READERS: tuple[_Reader, ...] = (claude_code, codex, pi, trae, langgraph, trajectories, plain)
_FORMATS = (
    "a request, a list of messages, or a log of Claude Code, Codex, Pi, Trae, LangGraph, mini-swe-agent or tau-bench"
)


def read(path: Path) -> list[Recording]:
    """The conversations in a file, the main one first. Each has at least one call."""
    with naming(path):
        return _recordings(load(path))


def read_request(path: Path) -> Given:
    """A request exactly as the file has it, or else the whole of the file's main conversation."""
    with naming(path):
        records = load(path)
        if len(records) == 1 and plain.is_request(records[0]) and not trajectories.recognises(records[0]):
            return Given(records[0].value, None, "")
        recording = _recordings(records)[0]
    return Given(recording.request(), recording.form, recording.list_key * (recording.source == plain.MESSAGE_LIST))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except EbbtideError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InvalidRequestError(f"{path}: {error.strerror or error}") from None


def _reader(records: list[Record]) -> _Reader | None:
    return next((reader for reader in _READERS if any(map(reader.recognises, records))), None)


def _recordings(records: list[Record]) -> list[Recording]:
    if len(records) == 1 and isinstance(records[0].value, list):
        listed = [Record(records[0].line, value) for value in records[0].value]
        records = listed if _reader(listed) in (claude_code, codex, pi) else records
    reader = _reader(records)
    if reader is None:
        raise InvalidRequestError(f"not a conversation: expected {_FORMATS}")
    recordings = [recording for recording in reader.read(records) if recording.calls]
    if not recordings:
        raise InvalidRequestError("the conversation has no model call")
    return [
        replace(recording, part=f"conversation {number}") if number > 1 and not recording.part else recording
        for number, recording in enumerate(recordings, 1)
    ]
