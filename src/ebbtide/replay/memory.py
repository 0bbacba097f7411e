"""A store in memory, so that a replay leaves no copy of the conversation on disk and comes out the same every time."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ebbtide.store.backend import SCHEMA, Mode, Session
from ebbtide.store.base import Store
from ebbtide.store.folder import Folder
from ebbtide.store.housekeeping import Limits
from ebbtide.store.local import LocalSession
from ebbtide.store.sql import SqlStore

_FOLDER = "/ebbtide-store"
"""What notices name. Nothing there is ever opened."""


def memory_store() -> Store:
    return SqlStore(_Backend(), Limits(1 << 60, 1e12), time.time)


class _Session(LocalSession):
    def __init__(self, connection: sqlite3.Connection, files: Folder) -> None:
        super().__init__(connection, files)
        self._texts: dict[str, bytes] = {}

    def read_texts(self, refs: Sequence[str]) -> dict[str, bytes]:
        return {ref: self._texts[ref] for ref in refs if ref in self._texts}

    def write_texts(self, texts: Mapping[str, bytes]) -> None:
        self._texts.update(texts)

    def drop_texts(self, refs: Sequence[str]) -> None:
        for ref in refs:
            self._texts.pop(ref, None)

    def drop_strays(self) -> None:
        """Texts and their rows are written together, so there are none."""


class _Backend:
    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._connection.executescript(SCHEMA.format(bytes="BLOB", serial="INTEGER PRIMARY KEY"))
        self._files = Folder(_FOLDER)
        self._session = _Session(self._connection, self._files)
        self._lock = threading.RLock()
        self._generation = 0

    @property
    def folder(self) -> Path:
        return self._files.texts

    def secret(self) -> bytes:
        return b"replay"

    @contextmanager
    def session(self, mode: Mode) -> Iterator[Session]:
        with self._lock:
            yield self._session

    def generation(self) -> object:
        return self._generation

    def advance_generation(self) -> None:
        self._generation += 1

    def has_died(self, process: int) -> bool:
        return False

    def shrink(self) -> None:
        self._connection.execute("VACUUM")

    def close(self) -> None:
        self._connection.close()
