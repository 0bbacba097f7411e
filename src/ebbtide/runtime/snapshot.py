"""A copy of the caller's messages that tells, at the speed of `==`, which of them have changed."""

from copy import deepcopy
from itertools import compress, count
from operator import ne
from typing import Any

from msgspec import Raw

from ebbtide.core.limits import MAX_DEPTH, too_deep
from ebbtide.dialects.plain import ATOMS

RECENT = 8
"""Hosts move cache markers among this many of the last messages, so those are compared one by one."""


class Snapshot:
    """Strings are shared, and containers copied.

    An object is kept by identity, since its own `==` is slow Python, and its attribute dict is watched beside a copy.
    """

    __slots__ = ("_copies", "_live", "_owners", "_recent", "_settled", "plain")

    def __init__(self) -> None:
        self._settled: list[Any] = []
        self._recent: list[Any] = []
        self._live: list[dict[str, Any]] = []
        self._copies: list[dict[str, Any]] = []
        self._owners: list[int] = []
        self.plain = True
        """Whether the value copied last was plain JSON."""

    def changed(self, values: list[Any]) -> list[int]:
        """The indexes at which these values differ from the snapshot. There must be no fewer of them."""
        settled, recent = self._settled, self._recent
        start = len(settled)
        end = start + len(recent)
        newest = values[start:end]
        # Lending the list its missing end spares a copy of the caller's, which would touch every message.
        settled += values[start:]
        try:
            same = values == settled
        finally:
            del settled[start:]
        changed = [] if same else list(compress(count(), map(ne, values, settled)))
        if newest != recent:
            changed += compress(count(start), map(ne, newest, recent))
        if self._live != self._copies:
            return sorted({*changed, *compress(self._owners, map(ne, self._live, self._copies))})
        return changed

    def append(self, value: Any) -> Any:
        recent = self._recent
        self.plain = True
        recent.append(copy := self._copy(value, len(self._settled) + len(recent), 0))
        if len(recent) > RECENT:
            self._settled.append(recent.pop(0))
        return copy

    def replace(self, index: int, value: Any) -> None:
        if index in self._owners:
            others = [owner != index for owner in self._owners]
            self._live, self._copies = list(compress(self._live, others)), list(compress(self._copies, others))
            self._owners = list(compress(self._owners, others))
        start = len(self._settled)
        if index < start:
            self._settled[index] = self._copy(value, index, 0)
        else:
            self._recent[index - start] = self._copy(value, index, 0)

    def _copy(self, value: Any, owner: int, depth: int) -> Any:
        kind = type(value)
        if depth > MAX_DEPTH:
            raise too_deep()
        if kind is dict:
            copy = value.copy()
            for key, item in value.items():
                if type(item) not in ATOMS:
                    copy[key] = self._copy(item, owner, depth + 1)
                if type(key) is not str:
                    self.plain = False
            return copy
        if kind is list:
            return [item if type(item) in ATOMS else self._copy(item, owner, depth + 1) for item in value]
        if kind in ATOMS:
            return value
        self.plain = False
        if kind is Raw:
            return value.copy()
        if isinstance(value, dict):
            return self._copy(dict(value), owner, depth)
        if isinstance(value, list | tuple):
            items = self._copy(list(value), owner, depth)
            return tuple(items) if isinstance(value, tuple) else items
        if hasattr(value, "__dict__") and (hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__")):
            for attributes in value.__dict__, getattr(value, "__pydantic_extra__", None):
                if attributes:
                    copy = self._copy(attributes, owner, depth + 1)
                    self._live.append(attributes)
                    self._copies.append(copy)
                    self._owners.append(owner)
            return value
        return deepcopy(value) if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__struct_fields__") else value
