"""Server-sent events, cut at their boundaries so that they can be read and still be relayed byte for byte."""

import json
import re
from typing import Any

from ebbtide.dialects.plain import decode

MAX_EVENT_BYTES = 64 * 2**20

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r)(?>\r\n|\n|\r)")
_PLAIN_BLANK_LINE = re.compile(rb"\n\n")  # ten times as quick to find
_LONGEST_BLANK_LINE = 4


class Splitter:
    """Takes a stream in chunks of any size and gives whole frames. Frames plus `rest()` are the stream."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._pending = bytearray()
        self._limit = limit

    def feed(self, chunk: bytes) -> list[bytes]:
        pending, frames, start = self._pending, [], 0
        unsearched = max(0, len(pending) - _LONGEST_BLANK_LINE + 1)
        pending += chunk
        blank_line = _PLAIN_BLANK_LINE if pending.find(b"\r", unsearched) < 0 else _BLANK_LINE
        for match in blank_line.finditer(pending, unsearched):
            frames.append(bytes(pending[start : match.end()]))
            start = match.end()
        del pending[:start]
        if len(pending) > self._limit:
            frames.append(self.rest())
        return frames

    def rest(self) -> bytes:
        rest = bytes(self._pending)
        self._pending.clear()
        return rest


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
