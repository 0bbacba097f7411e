"""What the engine asks of a store. Plans, states and calls are opaque bytes here."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class PlanRow(Struct, frozen=True):
    """One plan. `key` hashes the scope and the history; among plans of one key the highest `revision` counts."""

    scope: str
    key: bytes
    revision: int
    handle: str
    parent: str
    body: bytes


class StateRow(Struct, frozen=True):
    """Running state as of the history `key`. It makes the state filed under `replaces` unnecessary."""

    scope: str
    key: bytes
    replaces: bytes | None
    body: bytes


class CallRow(Struct, frozen=True):
    """One line of the journal of calls. `time` is in seconds since the epoch."""

    scope: str
    conversation: str
    time: float
    body: bytes


class Hit(Struct, frozen=True):
    """A passage that matches a search. Lines count from 1, end at "\\n" only, and the range is inclusive."""

    ref: str
    first_line: int
    last_line: int
    excerpt: str


class Removed(Struct, frozen=True):
    """What a clean-up took out."""

    pieces: int = 0
    plans: int = 0
    calls: int = 0
    bytes: int = 0


class Store(Protocol):
    """Safe to share between threads and processes. Every failure is a `StoreError`.

    Where `scope` may be None, None is the store's owner, who sees every scope.
    """

    @property
    def folder(self) -> Path | None:
        """The absolute folder in which each piece is the file `<ref>.txt`; None if the store is not local."""

    def secret(self) -> bytes:
        """The store's own random key, for refs that cannot be guessed."""

    def put(self, scope: str, pieces: Mapping[str, str]) -> None:
        """Keep each text under its ref, exactly, lone surrogates included. A ref that is present is only refreshed."""

    def get(self, scope: str | None, ref: str) -> str:
        """The text, or `RecallError` if the ref is unknown, foreign, evicted or damaged."""

    def search(self, scope: str | None, refs: Sequence[str], query: str, limit: int) -> list[Hit]:
        """The best passages of these pieces and no others. `refs` is oldest first."""

    def file_plan(self, row: PlanRow, refs: Collection[str]) -> PlanRow:
        """File a plan that points to `refs`, unless its key and revision are taken. Return the one on file."""

    def find_plan(self, keys: Sequence[bytes]) -> PlanRow | None:
        """The highest revision under the last of `keys` that has any plan."""

    def plan(self, scope: str | None, handle: str | None) -> PlanRow | None:
        """The plan with this handle, or with None the one filed most recently."""

    def successors(self, handle: str) -> list[PlanRow]:
        """The plans whose `parent` is this handle, oldest first."""

    def generation(self) -> object | None:
        """A value that changes whenever any process files or removes a plan; None if only asking can tell.

        It is read before every model call, so it must take about a microsecond, and never raise.
        """

    def claim(self, key: bytes, seconds: float) -> bool:
        """Take the sole right to decide on this history, until `release`, the holder's death, or for `seconds`."""

    def release(self, key: bytes) -> None: ...

    def note(self, states: Sequence[StateRow], calls: Sequence[CallRow]) -> None:
        """Write running state and journal lines in one batch. This never re-creates a store that was deleted."""

    def find_state(self, keys: Sequence[bytes]) -> StateRow | None:
        """The state under the last of `keys` that has one."""

    def calls(self, scope: str | None, since: float = 0, conversation: str | None = None) -> list[CallRow]:
        """Journal lines from `since` on, oldest first."""

    def collect(self) -> Removed:
        """Apply the size cap and the retention period now. Writes also do so by themselves when it is due."""

    def erase(self, scope: str) -> Removed:
        """Remove everything of one tenant."""

    def close(self) -> None: ...
