"""Server-sent events, cut at their boundaries so that they can be read and still be relayed byte for byte."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ebbtide.dialects.plain import decode

MAX_EVENT_BYTES = 64 * 2**20

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r)(?>\r\n|\n|\r)")
_PLAIN_BLANK_LINE = re.compile(rb"\n\n")  # ten times as quick to find
_LONGEST_BLANK_LINE = 4


class Splitter:
    """Takes a stream in chunks of any size and gives runs of whole frames. Those plus `rest()` are the stream."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._pending = bytearray()
        self._limit = limit

    def feed(self, chunk: bytes) -> bytes:
        pending, end = self._pending, 0
        if not pending and chunk.endswith(b"\n\n"):
            return chunk
        unsearched = max(0, len(pending) - _LONGEST_BLANK_LINE + 1)
        pending += chunk
        for match in _blank_line(pending, unsearched).finditer(pending, unsearched):
            end = match.end()
        if len(pending) - end > self._limit:
            return self.rest()
        whole = bytes(pending[:end])
        del pending[:end]
        return whole

    def rest(self) -> bytes:
        rest = bytes(self._pending)
        self._pending.clear()
        return rest


def _blank_line(data: bytes | bytearray, start: int) -> re.Pattern[bytes]:
    return _PLAIN_BLANK_LINE if data.find(b"\r", start) < 0 else _BLANK_LINE


def frames(run: bytes) -> Iterator[bytes]:
    """Each with its blank line, but for a last one that has none."""
    start = 0
    for match in _blank_line(run, 0).finditer(run):
        yield run[start : match.end()]
        start = match.end()
    if start < len(run):
        yield run[start:]


def json_object(data: bytes) -> dict[str, Any] | None:
    try:
        value = decode(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def payload(frame: bytes) -> dict[str, Any] | None:
    """The JSON object that a frame carries. None for comments, `[DONE]` and whatever is not JSON."""
    lines = frame.removeprefix(b"\xef\xbb\xbf").splitlines()
    return json_object(b"\n".join(line[5:] for line in lines if line.startswith(b"data:")))


def frame(name: str | None, value: Any) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + json.dumps(value).encode() + b"\n\n"
