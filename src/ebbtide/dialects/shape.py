"""Reads JSON of an expected shape, and says in JSON's own terms what is wrong with any other."""

from typing import Any

from ebbtide.dialects.plain import Json

MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
"""What a lens raises on JSON of the wrong shape."""

_KINDS = {
    dict: "an object", list: "a list", str: "a string", int: "a number", float: "a number", bool: "a boolean",
    type(None): "null",
}  # fmt: skip


def string(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise ValueError(f"expected a string, not {_kind(value)}")


def record(value: Any) -> Json:
    if isinstance(value, dict):
        return value
    raise ValueError(f"expected an object, not {_kind(value)}")


def records(holder: Json, key: str) -> list[Json]:
    """A field that, if it is there, is a list of objects."""
    items = holder.get(key)
    if items is None:
        return []
    if not isinstance(items, list):
        raise ValueError(f"{key!r} must be a list, not {_kind(items)}")
    for item in items:
        if not isinstance(item, dict):
            raise ValueError(f"{key!r} holds {_kind(item)} where an object belongs")
    return items


def blocks_in(holder: Json, key: str = "content", text_type: str = "text") -> list[Json]:
    """A field that is a list of blocks, or a string that stands for one."""
    content = holder.get(key)
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    if content is None or isinstance(content, list):
        return records(holder, key)
    raise ValueError(f"{key!r} must be a string or a list, not {_kind(content)}")


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), type(value).__name__)
