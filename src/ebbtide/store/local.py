"""The local store: an SQLite index beside plain text files that an agent can grep."""

import logging
import operator
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ebbtide.errors import StoreError
from ebbtide.store.backend import READS, SCHEMA, IndexLostError, Mode, Session
from ebbtide.store.folder import Folder

log = logging.getLogger("ebbtide")

_PATIENCE = 5.0
_DAMAGE = {"SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_CORRUPT_INDEX", "SQLITE_IOERR_SHORT_READ"}
_SHARED_MEMORY_BYTES = 32768
_SETUP = """
PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304; PRAGMA temp_store = MEMORY
"""


class LocalSession:
    def __init__(self, connection: sqlite3.Connection, files: Folder) -> None:
        self._connection = connection
        self._files = files

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return self._execute(statement, values).fetchall()

    def change(self, statement: str, *values: object) -> int:
        return self._execute(statement, values).rowcount

    def change_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)

    def read_texts(self, refs: Sequence[str]) -> dict[str, bytes]:
        return {ref: data for ref in refs if (data := self._files.read(ref)) is not None}

    def write_texts(self, texts: Mapping[str, bytes]) -> None:
        for ref, data in texts.items():
            self._files.write(ref, data)

    def drop_texts(self, refs: Sequence[str]) -> None:
        for ref in refs:
            self._files.drop(ref)

    def drop_strays(self) -> None:
        self._files.keep_only({ref for (ref,) in self.rows("SELECT ref FROM pieces")})

    def _execute(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        if values and isinstance(listed := values[-1], list):
            statement = statement.replace("IN ?", f"IN ({','.join('?' * len(listed))})")
            values = [*values[:-1], *listed]
        return self._connection.execute(statement, values)


class LocalBackend:
    def __init__(self, place: str) -> None:
        self._files = files = Folder(place)
        self.generation, self.advance_generation = files.generation, files.advance_generation
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._disconnect: weakref.finalize[..., LocalBackend] | None = None
        self._inode: int | None = None
        self._sizes: list[int] = []
        _backends.add(self)

    @property
    def folder(self) -> Path:
        return self._files.texts

    def secret(self) -> bytes:
        with self.session("read"):
            return self._files.secret()

    def has_died(self, process: int) -> bool:
        if sys.platform != "win32":
            try:
                os.kill(process, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False

    @contextmanager
    def session(self, mode: Mode) -> Iterator[Session]:
        with self._lock:
            try:
                with self._connected(mode) as connection:
                    yield LocalSession(connection, self._files)
            except (OSError, sqlite3.Error) as error:
                kind = StoreError
                if _is_damage(error):
                    with suppress(OSError):
                        self._discard_index()
                        kind = IndexLostError
                cause = getattr(error, "strerror", None) or error
                verb = "read" if mode in READS else "written"
                raise kind(f"The store at {self._files.root} cannot be {verb}: {cause}.") from error

    def shrink(self) -> None:
        with self._lock, suppress(OSError, sqlite3.Error):
            self._open("amend").executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            if self._disconnect:
                self._disconnect()
            self._connection = None

    @contextmanager
    def _connected(self, mode: Mode) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._open(mode)
        except (OSError, sqlite3.OperationalError):
            if mode not in READS or not os.path.exists(self._files.index):
                raise
            # On a read-only or full disk SQLite cannot make its working files, but the index can still be read.
            with closing(_connect(self._files.index, "immutable=1")) as connection:
                yield connection
            return
        if mode in READS:
            yield connection
        else:
            with _transaction(connection):
                yield connection
            self._sizes = self._measure()

    def _measure(self) -> list[int]:
        return [_identify(self._files.index + suffix)[1] for suffix in ("", "-wal")]

    def _check_shrinkage(self, connection: sqlite3.Connection) -> None:
        """After a truncation SQLite would go on writing from its cache, to be lost later. Make it read the files."""
        before, self._sizes = self._sizes, self._measure()
        if any(map(operator.lt, self._sizes, before)):
            connection.executescript("PRAGMA shrink_memory; PRAGMA wal_checkpoint(PASSIVE)")

    def _open(self, mode: Mode) -> sqlite3.Connection:
        inode, size = _identify(self._files.index)
        if self._connection and inode == self._inode:
            if size:
                _regrow_shared_memory(self._files.index)
                self._check_shrinkage(self._connection)
                return self._connection
            self._discard_index()
        self.close()
        if mode == "amend" and inode is None and self._inode is not None:
            raise StoreError(f"The store at {self._files.root} was deleted.")
        try:
            return self._create()
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            self._discard_index()
            return self._create()

    def _create(self) -> sqlite3.Connection:
        """Connect, and make whatever is missing."""
        files = self._files
        marked = files.read_marker()
        files.create()
        with suppress(FileExistsError):
            os.close(os.open(files.index, os.O_CREAT | os.O_EXCL, 0o600))
        self._inode, _ = _identify(files.index)
        connection = _connect(files.index, "mode=rw")
        try:
            _start_write_ahead_log(connection)
            connection.executescript(_SETUP)
            if not (marked and _has_tables(connection) and files.generation()):
                with _transaction(connection):
                    if not _has_tables(connection):
                        for statement in SCHEMA.format(bytes="BLOB", serial="INTEGER PRIMARY KEY").split(";"):
                            connection.execute(statement)
                    if not files.read_marker():
                        files.write_marker()
                files.advance_generation()
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        self._disconnect = weakref.finalize(self, _close, connection, files.index)
        return connection

    def _discard_index(self) -> None:
        """Plans can be made again from the hosts' histories, so a damaged index is set aside for a new one."""
        index = self._files.index
        if _identify(index)[0] == self._inode:
            log.warning("The index of the store at %s is damaged. Starting a new one.", self._files.root)
            for suffix in ("-wal", "-shm", ""):
                Path(index + suffix).unlink(missing_ok=True)
            self._files.advance_generation()
        self.close()


def _connect(index: str, options: str) -> sqlite3.Connection:
    uri = f"{Path(index).as_uri()}?{options}"
    return sqlite3.connect(uri, _PATIENCE, isolation_level=None, check_same_thread=False, uri=True)


def _close(connection: sqlite3.Connection, index: str) -> None:
    _regrow_shared_memory(index)
    connection.close()


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def _start_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn when several processes switch a new file's journal mode at once."""
    deadline = time.monotonic() + _PATIENCE
    while connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        try:
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'totals'").fetchall())


def _identify(path: str) -> tuple[int | None, int]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None, 0
    return status.st_ino, status.st_size


def _regrow_shared_memory(index: str) -> None:
    """An open connection has this file mapped, so if it was truncated the next query would kill the process."""
    with suppress(OSError):
        if os.stat(f"{index}-shm").st_size < _SHARED_MEMORY_BYTES:
            os.truncate(f"{index}-shm", _SHARED_MEMORY_BYTES)


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", None) in _DAMAGE


_backends: "weakref.WeakSet[LocalBackend]" = weakref.WeakSet()
_held_for_fork: list[LocalBackend] = []


def _before_fork() -> None:
    """An SQLite connection must not cross a fork, even unused."""
    for backend in list(_backends):
        backend._lock.acquire()
        backend.close()
        _held_for_fork.append(backend)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
