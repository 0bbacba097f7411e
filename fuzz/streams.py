"""However a stream is cut into chunks, it is relayed byte for byte and gives the same events, none of which raises."""

import json
from contextlib import suppress
from random import Random

from ebbtide import dialects
from ebbtide.dialects import sse
from ebbtide.dialects.failures import error_in, refusal
from fuzz.dialects import conversation
from fuzz.mutation import lines
from tests.fakes.errors import overflow_error
from tests.fakes.provider import WIRES


def _framed(events: list) -> bytes:
    return b"".join(sse.frame("message", event) for event in events)


def seeds() -> list[bytes]:
    """Each stream as bytes, and as JSON Lines of its events, which are mutated as JSON."""
    streams = []
    for name, wire in WIRES.items():
        request, response = conversation(name)
        request["stream_options"] = {"include_usage": True}
        for events in wire.events(request, response), wire.error_events(request, overflow_error(name, 9, 8, 1).body):
            streams.append([event for _, event in events][-3:])
    framed = [_framed(stream).replace(b"\n", end) for stream in streams for end in (b"\n", b"\r\n", b"\r")]
    return [*map(lines, streams), *framed]


def _events(data: bytes, random: Random | None) -> list[dict]:
    splitter, frames, start = sse.Splitter(), [], 0
    while start < len(data):
        size = random.choice((1, 1, 2, 3, 200)) if random else len(data)
        frames += sse.frames(splitter.feed(data[start : start + size]))
        start += size
    frames.append(splitter.rest())
    assert b"".join(frames) == data, "the stream was changed"
    return list(filter(None, map(sse.payload, frames)))


def check(data: bytes) -> None:
    with suppress(ValueError, RecursionError):
        data = _framed([json.loads(line) for line in data.splitlines()])
    events = _events(data, None)
    assert repr(_events(data, Random(len(data)))) == repr(events), "the events depend on where the chunks end"
    for dialect in dialects.DIALECTS.values():
        seen: dict = {}
        for event in events:
            dialect.absorb(seen, event)
        if error_in(seen):
            refusal(seen)
        else:
            dialect.usage(seen)
