"""A request's JSON, split into messages without parsing those."""

import json
from typing import Any

import msgspec
from msgspec import Raw
from stringzilla import Str

from ebbtide.proxy.asgi import Refusal

UNSETTLED = 4
"""Clients move their cache markers among this many of the last messages."""

_outline = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None])
_list = msgspec.json.Decoder(list[Raw])


def parse(data: bytes, messages_key: str) -> dict[str, Any]:
    """The body, in which each message is still its bytes."""
    try:
        try:
            body: Any = _outline.decode(data)
        except msgspec.DecodeError:
            # JavaScript clients that cut a string inside an emoji send a lone surrogate, which msgspec refuses.
            body = json.loads(data)
        else:
            for key, value in body.items():
                if type(value) is list and key != messages_key:
                    body[key] = list(map(msgspec.json.decode, value))
    except RecursionError as error:
        raise Refusal(400, "The request body is nested too deeply.") from error
    except ValueError as error:
        raise Refusal(400, f"The request body is not valid JSON: {error}") from error
    if not isinstance(body, dict):
        raise Refusal(400, "The request body must be a JSON object.")
    return body


class Parser:
    """Gives what `parse` gives. Of a body that only adds to the one before it, it reads only the last messages."""

    def __init__(self) -> None:
        self._key = ""
        self._fields: dict[str, Any] = {}
        self._settled: list[Raw] = []
        self._opening = self._ending = memoryview(b"")
        """The last body before its unsettled messages, and after them."""

    def parse(self, data: bytes, messages_key: str) -> dict[str, Any]:
        if messages_key == self._key and (messages := self._continued(data)):
            return self._fields | {messages_key: messages}
        body = parse(data, messages_key)
        messages = body.get(messages_key)
        if type(messages) is list and len(messages) > UNSETTLED and type(messages[0]) is Raw:
            self._key, self._fields, self._settled = messages_key, body | {messages_key: None}, messages[:-UNSETTLED]
            self._opening = memoryview(data)[: _offset(messages[-UNSETTLED], data)]
            self._ending = memoryview(data)[_offset(messages[-1], data) + len(messages[-1]) :]
        return body

    def _continued(self, data: bytes) -> list[Raw] | None:
        start, end = len(self._opening), len(data) - len(self._ending)
        if not (start < end and data.endswith(self._ending) and data.startswith(self._opening)):
            return None
        between = b"".join((b"[", memoryview(data)[start:end], b"]"))
        try:
            last = _list.decode(between)
        except (msgspec.DecodeError, RecursionError):
            return None
        messages = self._settled + last
        if len(last) > UNSETTLED:
            self._settled += map(Raw.copy, last[:-UNSETTLED])  # a Raw keeps alive all that it was cut from
            self._opening = memoryview(data)[: start + _offset(last[-UNSETTLED], between) - 1]
        return messages if last else None


def _offset(message: Raw, data: bytes) -> int:
    """A Raw is a view into the bytes that it was decoded from."""
    return int(Str(memoryview(message)).offset_within(Str(data)))
