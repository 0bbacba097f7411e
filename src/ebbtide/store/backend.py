"""What differs between the stores. `SqlStore` holds all that they share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from ebbtide.errors import NewerStoreError, StoreError

FORMAT = 1

SCHEMA = """
CREATE TABLE totals (used BIGINT NOT NULL, collected DOUBLE PRECISION);
INSERT INTO totals VALUES (0, NULL);
CREATE TABLE pieces (
    ref TEXT PRIMARY KEY, scope {bytes} NOT NULL, size BIGINT NOT NULL, checksum BIGINT NOT NULL,
    touched DOUBLE PRECISION NOT NULL, referenced INTEGER NOT NULL
);
CREATE TABLE plans (
    id {serial}, scope {bytes} NOT NULL, key {bytes} NOT NULL, revision BIGINT NOT NULL, handle TEXT NOT NULL,
    parent TEXT NOT NULL, size BIGINT NOT NULL, checksum BIGINT NOT NULL, touched DOUBLE PRECISION NOT NULL,
    refs TEXT NOT NULL, body {bytes} NOT NULL, UNIQUE (key, revision)
);
CREATE INDEX plans_by_handle ON plans (handle);
CREATE INDEX plans_by_parent ON plans (parent);
CREATE TABLE states (
    key {bytes} PRIMARY KEY, scope {bytes} NOT NULL, size BIGINT NOT NULL, touched DOUBLE PRECISION NOT NULL,
    replaces {bytes}, body {bytes} NOT NULL
);
CREATE TABLE calls (
    id {serial}, scope {bytes} NOT NULL, conversation {bytes} NOT NULL, time DOUBLE PRECISION NOT NULL,
    size BIGINT NOT NULL, touched DOUBLE PRECISION NOT NULL, body {bytes} NOT NULL
);
CREATE INDEX calls_by_conversation ON calls (conversation);
CREATE TABLE claims (key {bytes} PRIMARY KEY, holder TEXT NOT NULL, until DOUBLE PRECISION NOT NULL)
"""

Mode = Literal["read", "export", "write", "amend", "clean"]
"""`export` is a read and `clean` a write that may take long. `amend` writes only to a store that still exists."""

READS = ("read", "export")

T = TypeVar("T")


class IndexLostError(StoreError):
    """The index was damaged, and an empty one takes its place."""


class Session(Protocol):
    """Statements mark each value with `?`, and a list of values with `IN ?`, which must come last."""

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]: ...

    def change(self, statement: str, *values: object) -> int:
        """The number of rows changed."""

    def change_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None: ...

    def read_texts(self, refs: Sequence[str]) -> dict[str, bytes]:
        """Those of the texts that exist, unchecked."""

    def write_texts(self, texts: Mapping[str, bytes]) -> None: ...

    def drop_texts(self, refs: Sequence[str]) -> None: ...

    def drop_strays(self) -> None:
        """Remove texts that the table of pieces does not list."""


class Backend(Protocol):
    @property
    def folder(self) -> Path | None: ...

    def secret(self) -> bytes: ...

    def session(self, mode: Mode) -> AbstractContextManager[Session]:
        """If it writes, one transaction, with no other writer. Whatever fails in it becomes a `StoreError`."""

    def generation(self) -> object | None: ...

    def advance_generation(self) -> None: ...

    def has_died(self, process: int) -> bool:
        """Whether a process that used this store is known to be gone."""

    def shrink(self) -> None:
        """Hand back the space of what was removed."""

    def close(self) -> None: ...


def check_format(found: int, place: str) -> None:
    if found > FORMAT:
        raise NewerStoreError(
            f"The store at {place} has format {found}, and this release reads format {FORMAT}. "
            "Upgrade ebbtide, or use another store."
        )


def batches(items: Sequence[T], size: int = 900) -> Iterator[list[T]]:
    """Lists that are short enough for `IN ?`."""
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def boundary(data: bytes, offset: int) -> int:
    """The start of the character at this offset."""
    while 0 < offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset
