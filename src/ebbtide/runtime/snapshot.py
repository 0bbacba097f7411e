"""A copy of the caller's messages that tells, at the speed of `==`, which of them have changed."""

from copy import deepcopy
from itertools import compress, count
from operator import getitem, ne
from typing import Any

from msgspec import Raw

from ebbtide.core.limits import MAX_DEPTH, too_deep
from ebbtide.dialects.plain import ATOMS

RECENT = 8
"""Hosts move cache markers among this many of the last messages, so those are compared one by one."""


class Snapshot:
    """Strings are shared, and containers copied.

    An object is kept by identity, since its own `==` is slow Python, and its attributes are watched beside a copy:
    those named in `watched`, or else all of them.
    """

    __slots__ = ("_copies", "_holders", "_keys", "_owners", "_recent", "_settled", "_stranger", "_watched", "plain")

    def __init__(self, watched: tuple[str, ...] = ()) -> None:
        self._watched = watched
        self._settled: list[Any] = []
        self._recent: list[Any] = []
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._copies: list[Any] = []
        self._owners: list[int] = []
        self._stranger: tuple[int, Any] = 0, None
        """An object that was equal to the one at its index, but not that one."""
        self.plain = True
        """Whether the value copied last was plain JSON."""

    def changed(self, values: list[Any]) -> list[int]:
        """The indexes at which these values differ from the snapshot. There must be no fewer of them."""
        settled, recent = self._settled, self._recent
        start = len(settled)
        end = start + len(recent)
        newest = values[start:end]
        if not (start or self._copies) and newest == recent:
            return []
        # Lending the list its missing end spares a copy of the caller's, which would touch every message.
        settled += values[start:]
        try:
            same = values == settled
        finally:
            del settled[start:]
        changed = [] if same else list(compress(count(), map(ne, values, settled)))
        if newest != recent:
            changed += compress(count(start), map(ne, newest, recent))
        if self._copies:
            live = list(map(getitem, self._holders, self._keys)) if self._watched else self._holders
            if live != self._copies:
                return sorted({*changed, *compress(self._owners, map(ne, live, self._copies))})
        if self._watched and settled and not changed and values[start - 1] is not settled[-1]:
            index, stranger = self._stranger
            if values[index] is not stranger:
                self._stranger = start - 1, values[start - 1]
            elif start - index > RECENT:  # adopting costs as much as a few calls by `==`, so they must be here to stay
                self._adopt(values[:end])
        return changed

    def _adopt(self, values: list[Any]) -> None:
        """Follow equal objects, as loaded from a checkpoint, so that later calls compare by identity again."""
        for column in self._settled, self._recent, self._holders, self._keys, self._copies, self._owners:
            column.clear()
        for value in values:
            self.append(value)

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
            for column in self._holders, self._keys, self._copies, self._owners:
                column[:] = compress(column, others)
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
            copy = value.copy()
            for position, item in enumerate(value):
                if type(item) not in ATOMS:
                    copy[position] = self._copy(item, owner, depth + 1)
            return copy
        if kind in ATOMS:
            return value
        self.plain = False
        if kind is Raw:
            return value.copy()
        if (hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields")) and hasattr(value, "__dict__"):
            return self._watch(value, owner, depth)
        if isinstance(value, dict):
            return self._copy(dict(value), owner, depth)
        if isinstance(value, list | tuple):
            items = self._copy(list(value), owner, depth)
            return tuple(items) if isinstance(value, tuple) else items
        return deepcopy(value) if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__struct_fields__") else value

    def _watch(self, value: Any, owner: int, depth: int) -> Any:
        fields = value.__dict__
        places: list[tuple[Any, str | None, Any]]
        if self._watched:
            places = [(fields, key, fields[key]) for key in self._watched if key in fields]
        else:
            places = [(whole, None, whole) for whole in (fields, getattr(value, "__pydantic_extra__", None)) if whole]
        for holder, key, held in places:
            copy = held if type(held) is str else self._copy(held, owner, depth + 1)
            self._holders.append(holder)
            self._keys.append(key)
            self._copies.append(copy)
            self._owners.append(owner)
        return value
