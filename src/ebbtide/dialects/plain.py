"""Whatever a caller's request holds (dicts, SDK objects, undecoded JSON) as plain JSON."""

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from stringzilla import count_byteset

from ebbtide.core.limits import MAX_DEPTH, too_deep
from ebbtide.errors import InvalidRequestError

MOST_COUNTED = 10**10
ATOMS = frozenset({str, int, float, bool, type(None)})

Json = dict[str, Any]


def plain(value: Any, depth: int = 0) -> Any:
    """A copy made of dicts, lists and atoms."""
    if type(value) in ATOMS:
        return value
    if depth > MAX_DEPTH:
        raise too_deep()
    if type(value) is msgspec.Raw:
        return decode_plain(bytes(value), depth)
    if isinstance(value, (dict, Mapping)):
        return {str(key): item if type(item) in ATOMS else plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [item if type(item) in ATOMS else plain(item, depth + 1) for item in value]
    if hasattr(value, "model_dump"):
        excluded = getattr(value, "__api_exclude__", None)
        return plain(value.model_dump(by_alias=True, exclude_unset=True, exclude=excluded, warnings=False), depth)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        raise InvalidRequestError("a request holds an iterator, which can be read only once: pass a list")
    if not value:  # an SDK's mark for an argument that was not given
        return None
    return plain(msgspec.to_builtins(value, enc_hook=_name), depth + 1)


def _name(value: Any) -> Any:
    for atom in str, int, float:
        if isinstance(value, atom):
            return atom.__str__(value) if atom is str else atom(value)
    return getattr(value, "__name__", None) or str(value)


def decode(text: str | bytes) -> Any:
    try:
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):  # msgspec refuses lone surrogates, which real clients send
            return json.loads(text)
    except RecursionError:
        raise too_deep() from None


def decode_plain(data: bytes, depth: int = 0) -> Any:
    """What is decoded is plain already, so it is walked only if it could be nested too deeply."""
    levels = MAX_DEPTH - depth
    shallow = len(data) < 2 * levels or count_byteset(data, b"{[") < levels
    return decode(data) if shallow else plain(decode(data), depth)


def field(value: Any, name: str) -> Any:
    """One field of a dict or of an SDK's object."""
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def count(value: Any, name: str) -> int:
    number = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return number if type(number) is int and 0 < number < MOST_COUNTED else 0


def essence(value: Any) -> Any:
    """Plain JSON without what is no part of its identity."""
    if isinstance(value, dict):
        return {key: essence(item) for key, item in value.items() if item is not None and key not in _MARKERS}
    return [essence(item) for item in value] if isinstance(value, list) else value


_MARKERS = ("cache_control", "prompt_cache_breakpoint")
