"""The `Store`, written once over a backend's SQL sessions."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import zstandard

from ebbtide.errors import RecallError, StoreError
from ebbtide.store import housekeeping
from ebbtide.store.backend import Backend, IndexLostError, Session, batches, decode, encode
from ebbtide.store.base import CallRow, Hit, PlanRow, Removed, StateRow
from ebbtide.store.cache import TextCache
from ebbtide.store.claims import Claims
from ebbtide.store.housekeeping import ROW_BYTES, Limits

log = logging.getLogger("ebbtide")

_is_ref = re.compile("[a-z0-9]{16}").fullmatch
_PLAN = "SELECT scope, key, revision, handle, parent, body, checksum FROM plans"


class SqlStore:
    def __init__(self, backend: Backend, limits: Limits, clock: Callable[[], float]) -> None:
        self._backend = backend
        self._limits = limits
        self._clock = clock
        self._searched = TextCache()
        self._claims = Claims(backend, clock)

    @property
    def folder(self) -> Path | None:
        return self._backend.folder

    def secret(self) -> bytes:
        return self._backend.secret()

    def generation(self) -> object | None:
        """It also moves with time, so that a plan in use is looked up, and thereby renewed, before it expires."""
        filed = self._backend.generation()
        return filed and (filed, self._clock() // self._limits.renewal)

    def put(self, scope: str, pieces: Mapping[str, str]) -> None:
        if not all(map(_is_ref, pieces)):
            raise StoreError("A ref must be 16 characters of a-z and 0-9.")
        texts = {ref: encode(text) for ref, text in pieces.items()}
        if (size := sum(map(len, texts.values()))) > self._limits.largest_write:
            raise StoreError(f"{size:,} bytes at once are too many for a store capped at {self._limits.max_bytes:,}.")
        now = self._clock()
        with self._backend.session("write") as db:
            present = _intact(db, _checksums(db, None, list(texts)))
            new = {ref: data for ref, data in texts.items() if ref not in present}
            db.write_texts(new)
            db.change_each(
                "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT (ref) DO UPDATE "
                "SET size = excluded.size, checksum = excluded.checksum, touched = excluded.touched",
                [(ref, encode(scope), len(data) + ROW_BYTES, crc32(data), now) for ref, data in new.items()],
            )
            for refs in batches(list(present)):
                db.change("UPDATE pieces SET touched = ? WHERE ref IN ?", now, refs)
            due = housekeeping.book(db, self._limits, sum(len(data) + ROW_BYTES for data in new.values()), now)
        self._keep_house(due, list(texts))

    def get(self, scope: str | None, ref: str) -> str:
        if _is_ref(ref):
            with self._backend.session("read") as db:
                if checksums := _checksums(db, scope, [ref]):
                    if texts := _intact(db, checksums):
                        return decode(texts[ref])
                    raise RecallError(f"The stored text of {ref} is damaged or was deleted.")
        raise RecallError(f"Nothing is stored under {ref[:40]!r}: the ref is wrong, or its content has expired.")

    def search(self, scope: str | None, refs: Sequence[str], query: str, limit: int) -> list[Hit]:
        from ebbtide.store.search import search

        with self._backend.session("read") as db:
            checksums = _checksums(db, scope, list(filter(_is_ref, refs)))
            texts = self._searched.find(checksums)
            texts |= _intact(db, {ref: checksum for ref, checksum in checksums.items() if ref not in texts})
        for ref in checksums.keys() - texts.keys():
            log.warning("The stored text of %s is damaged or was deleted, and is left out of the search.", ref)
        self._searched.keep(texts, checksums)
        return search({ref: texts[ref] for ref in refs if ref in texts}, query, limit)

    def file_plan(self, row: PlanRow, refs: Collection[str]) -> PlanRow:
        now, listed = self._clock(), " ".join(refs)
        # Each plan repeats much of the one before, so a long conversation's plans can outweigh its content.
        body = zstandard.compress(row.body, 1)
        size = len(body) + len(listed) + ROW_BYTES
        with self._backend.session("write") as db:
            filed = db.change(
                "INSERT INTO plans (scope, key, revision, handle, parent, size, checksum, touched, refs, body) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key, revision) DO NOTHING",
                *(encode(row.scope), row.key, row.revision, row.handle, row.parent),
                *(size, crc32(body), now, listed, body),
            )
            if filed:
                _refer(db, list(refs), now)
                due = housekeeping.book(db, self._limits, size, now)
        if not filed:
            return self._one_plan("key = ? AND revision = ?", row.key, row.revision) or self.file_plan(row, refs)
        self._backend.advance_generation()
        self._keep_house(due, list(refs))
        return row

    def find_plan(self, keys: Sequence[bytes]) -> PlanRow | None:
        # That no plan is left is an answer, on which the caller stores its content again.
        with suppress(IndexLostError):
            if found := self._last(keys, "SELECT key, id, touched FROM plans WHERE key IN ? ORDER BY revision"):
                _, plan_id, touched = found
                if self._clock() - touched > self._limits.renewal:
                    self._renew(plan_id)
                return self._one_plan("id = ?", plan_id)
        return None

    def plan(self, scope: str | None, handle: str | None) -> PlanRow | None:
        if handle is not None and not _is_ref(handle):
            return None
        condition, values = _matching(scope=None if scope is None else encode(scope), handle=handle)
        return self._one_plan(condition, *values)

    def successors(self, handle: str) -> list[PlanRow]:
        with self._backend.session("read") as db:
            rows = db.rows(f"{_PLAN} WHERE parent = ? ORDER BY id", handle) if _is_ref(handle) else []
        return [self._checked(row) for row in rows]

    def claim(self, key: bytes, seconds: float) -> bool:
        return self._claims.claim(key, seconds)

    def release(self, key: bytes) -> None:
        self._claims.release(key)

    def note(self, states: Sequence[StateRow], calls: Sequence[CallRow]) -> None:
        now = self._clock()
        latest: dict[bytes, StateRow | None] = {}
        for state in states:
            if state.replaces is not None:
                latest[state.replaces] = None
            latest[state.key] = state
        kept = [latest[key] for key in sorted(latest)]
        with self._backend.session("amend") as db:
            for keys in batches([key for key, state in latest.items() if state is None]):
                db.change("DELETE FROM states WHERE key IN ?", keys)
            db.change_each(
                "INSERT INTO states VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET size = excluded.size, "
                "touched = excluded.touched, replaces = excluded.replaces, body = excluded.body",
                [(s.key, encode(s.scope), len(s.body) + ROW_BYTES, now, s.replaces, s.body) for s in kept if s],
            )
            db.change_each(
                "INSERT INTO calls (scope, conversation, time, size, touched, body) VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (encode(c.scope), encode(c.conversation), c.time, len(c.body) + ROW_BYTES, now, c.body)
                    for c in calls
                ],
            )
            added = sum(len(s.body) + ROW_BYTES for s in kept if s) + sum(len(c.body) + ROW_BYTES for c in calls)
            due = housekeeping.book(db, self._limits, added, now)
        self._keep_house(due)

    def find_state(self, keys: Sequence[bytes]) -> StateRow | None:
        found = self._last(keys, "SELECT key, scope, replaces, body FROM states WHERE key IN ?")
        return None if found is None else StateRow(decode(found[1]), found[0], found[2], found[3])

    def calls(self, scope: str | None, since: float = 0, conversation: str | None = None) -> list[CallRow]:
        condition, values = _matching(
            scope=None if scope is None else encode(scope),
            conversation=None if conversation is None else encode(conversation),
        )
        select = f"SELECT scope, conversation, time, body FROM calls WHERE {condition} AND time >= ? ORDER BY time, id"
        with self._backend.session("export") as db:
            rows = db.rows(select, *values, since)
        return [CallRow(decode(row[0]), decode(row[1]), row[2], row[3]) for row in rows]

    def collect(self, spare: Sequence[str] = ()) -> Removed:
        with self._backend.session("clean") as db:
            removed = housekeeping.collect(db, self._limits, self._clock(), spare)
        return self._after(removed)

    def erase(self, scope: str) -> Removed:
        with self._backend.session("clean") as db:
            removed = housekeeping.erase(db, encode(scope))
        return self._after(removed)

    def close(self) -> None:
        self._claims.close()
        self._backend.close()

    def _after(self, removed: Removed) -> Removed:
        if removed.plans:
            self._backend.advance_generation()
        if removed.bytes:
            self._searched.clear()
            self._backend.shrink()
        return removed

    def _keep_house(self, due: bool, spare: Sequence[str] = ()) -> None:
        """The write before this one stands, so a failure here is not its failure."""
        if due:
            try:
                self.collect(spare)
            except StoreError as error:
                log.warning("The store could not be cleaned up. %s", error)

    def _renew(self, plan_id: int) -> None:
        """Retention counts from the last use: a conversation that is taken up again keeps its content."""
        now = self._clock()
        with suppress(StoreError), self._backend.session("amend") as db:
            db.change("UPDATE plans SET touched = ? WHERE id = ?", now, plan_id)
            for (refs,) in db.rows("SELECT refs FROM plans WHERE id = ?", plan_id):
                _refer(db, refs.split(), now)

    def _last(self, keys: Sequence[bytes], select: str) -> tuple[Any, ...] | None:
        """The last row selected for the last of `keys` that has any. A row starts with its key."""
        with self._backend.session("read") as db:
            for batch in batches(keys[::-1]):
                if found := {row[0]: row for row in db.rows(select, batch)}:
                    return next(found[key] for key in batch if key in found)
        return None

    def _one_plan(self, condition: str, *values: object) -> PlanRow | None:
        with self._backend.session("read") as db:
            rows = db.rows(f"{_PLAN} WHERE id = (SELECT MAX(id) FROM plans WHERE {condition})", *values)
        return self._checked(rows[0]) if rows else None

    def _checked(self, row: tuple[Any, ...]) -> PlanRow:
        scope, key, revision, handle, parent, body, checksum = row
        if crc32(body) == checksum:
            return PlanRow(decode(scope), key, revision, handle, parent, zstandard.decompress(body))
        with self._backend.session("amend") as db:
            db.change("DELETE FROM plans WHERE key = ? AND revision = ?", key, revision)
        raise StoreError(f"The stored plan {handle} was damaged, and has been removed.")


def _matching(**columns: object) -> tuple[str, list[object]]:
    """A condition on the columns whose value is not None."""
    given = {column: value for column, value in columns.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "1 = 1", list(given.values())


def _checksums(db: Session, scope: str | None, refs: Sequence[str]) -> dict[str, int]:
    condition, values = _matching(scope=None if scope is None else encode(scope))
    select = f"SELECT ref, checksum FROM pieces WHERE {condition} AND ref IN ?"
    return {ref: checksum for batch in batches(refs) for ref, checksum in db.rows(select, *values, batch)}


def _intact(db: Session, checksums: Mapping[str, int]) -> dict[str, bytes]:
    return {ref: data for ref, data in db.read_texts(list(checksums)).items() if crc32(data) == checksums[ref]}


def _refer(db: Session, refs: Sequence[str], now: float) -> None:
    for batch in batches(refs):
        db.change("UPDATE pieces SET referenced = 1, touched = ? WHERE ref IN ?", now, batch)
