"""The size cap, the retention period and erasure, for every store."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ebbtide.store.backend import Session, batches
from ebbtide.store.base import Removed

ROW_BYTES = 200
"""What a row and its index entries are taken to weigh, beyond the body."""

_INTERVAL = 3600
_AWAITING_PLAN = 600
"""A piece is stored before the plan that points to it, so for this many seconds it does not count as unreferenced."""

_KEYS = {"pieces": "ref", "plans": "id", "states": "key", "calls": "id"}
_SHARES = {"calls": 0.1, "states": 0.05, "plans": 0.45}
"""The most of the cap that each may take. Content goes first, so without a bound these would leave it no room."""

Doomed = dict[str, Sequence[tuple[Any, ...]]]
"""By table, the key and size of each row to remove."""


class Limits(Struct, frozen=True):
    max_bytes: int
    max_age: float

    @property
    def target(self) -> float:
        """How full a collection leaves the store: enough room that the next is not soon, yet little to remove."""
        return self.max_bytes - min(self.max_bytes / 10, 32e6)

    @property
    def renewal(self) -> float:
        """The last use of a plan is recorded to within this many seconds."""
        return self.max_age / 100

    @property
    def largest_write(self) -> int:
        """The most content that can be promised room at once."""
        return int(self.target * (1 - sum(_SHARES.values())))


def book(db: Session, limits: Limits, added: int, now: float) -> bool:
    """Add to the running total, and say whether a collection is due."""
    db.change("UPDATE totals SET used = used + ?, collected = COALESCE(collected, ?)", added, now)
    [(used, collected)] = db.rows("SELECT used, collected FROM totals")
    return bool(used > limits.max_bytes or abs(now - collected) >= min(_INTERVAL, limits.max_age))


def collect(db: Session, limits: Limits, now: float, spare: Sequence[str] = ()) -> Removed:
    """Remove what has expired, then, if the store is nearly full, what was used longest ago, but for `spare`."""
    db.drop_strays()
    db.change("DELETE FROM claims WHERE until < ?", now)
    removed = _remove(db, _select(db, "touched < ?", now - limits.max_age))
    sizes = {table: int(db.rows(f"SELECT COALESCE(SUM(size), 0) FROM {table}")[0][0]) for table in _KEYS}
    evicted = _remove(db, _over_cap(db, sizes, limits.target, now, set(spare)))
    db.change("UPDATE totals SET used = ?, collected = ?", sum(sizes.values()) - evicted.bytes, now)
    return Removed(
        removed.pieces + evicted.pieces,
        removed.plans + evicted.plans,
        removed.calls + evicted.calls,
        removed.bytes + evicted.bytes,
    )


def erase(db: Session, scope: bytes) -> Removed:
    db.drop_strays()
    removed = _remove(db, _select(db, "scope = ?", scope))
    db.change("UPDATE totals SET used = used - ?", removed.bytes)
    return removed


def _select(db: Session, condition: str, value: object) -> Doomed:
    return {table: db.rows(f"SELECT {key}, size FROM {table} WHERE {condition}", value) for table, key in _KEYS.items()}


def _over_cap(db: Session, sizes: dict[str, int], target: float, now: float, spare: set[str]) -> Doomed:
    doomed: Doomed = {}
    excess = sum(sizes.values()) - target
    if excess <= 0:
        return doomed
    for table, share in _SHARES.items():
        if (over := sizes[table] - share * target) > 0:
            oldest = db.rows(f"SELECT {_KEYS[table]}, size FROM {table} ORDER BY touched, {_KEYS[table]}")
            doomed[table] = _leading(oldest, over)
            excess -= sum(size for _, size in doomed[table])
    pieces = db.rows(
        "SELECT ref, size FROM pieces ORDER BY (referenced = 1 OR touched > ?), touched", now - _AWAITING_PLAN
    )
    doomed["pieces"] = _leading([row for row in pieces if row[0] not in spare], excess)
    return doomed


def _leading(rows: Sequence[tuple[Any, ...]], needed: float) -> Sequence[tuple[Any, ...]]:
    """The fewest of the first rows that weigh `needed`."""
    for count, (_, size) in enumerate(rows):
        if needed <= 0:
            return rows[:count]
        needed -= size
    return rows


def _remove(db: Session, doomed: Doomed) -> Removed:
    # Texts go first: on a full disk, that makes the room in which to record their removal.
    db.drop_texts([ref for ref, _ in doomed.get("pieces", ())])
    for table, rows in doomed.items():
        for keys in batches([key for key, _ in rows]):
            db.change(f"DELETE FROM {table} WHERE {_KEYS[table]} IN ?", keys)
    pieces, plans, calls = (len(doomed.get(table, ())) for table in ("pieces", "plans", "calls"))
    return Removed(pieces, plans, calls, sum(size for rows in doomed.values() for _, size in rows))
