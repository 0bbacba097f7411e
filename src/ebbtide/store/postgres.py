"""The shared store: everything in one PostgreSQL schema, so that any replica can serve any call."""

import os
import re
import secrets
import selectors
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ebbtide.errors import SettingsError, StoreError
from ebbtide.store.backend import FORMAT, READS, SCHEMA, Mode, Session, batches, check_format

_PATIENCE = 2.0
_PATIENCE_FOR_BULK = 60.0
_SLOWEST_LINK = 1e6
"""Bytes a second: a transfer gets this much more time."""
_SLOW_FAILURE = 0.25
_CONNECTIONS = 8

# Writers take turns, as in the local store, so a clean-up never removes what another replica is just promising.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s';
SET LOCAL lock_timeout = '60s'; SELECT pg_advisory_xact_lock(28536094810596453)"""
_OWN_TABLES = """
CREATE TABLE marker (format INTEGER NOT NULL, secret BYTEA NOT NULL);
CREATE TABLE texts (ref TEXT PRIMARY KEY, body BYTEA NOT NULL);
ALTER TABLE texts ALTER body SET STORAGE EXTERNAL;
ALTER TABLE plans ALTER body SET STORAGE EXTERNAL
"""
_TABLE = re.compile(r"\b(FROM|INTO|UPDATE|TABLE|ON) (totals|pieces|plans|states|calls|claims|marker|texts)\b")


@cache
def _translate(statement: str) -> bytes:
    """Names are qualified, since a pooler may not keep a search path and the database may have its own `plans`."""
    return _TABLE.sub(r"\1 ebbtide.\2", statement).replace("IN ?", "= ANY(?)").replace("?", "%s").encode()


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """A frozen server or a dropped route sends no error, so every wait has a deadline on this side."""

    patience = _PATIENCE

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.patience)


class PostgresSession:
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return self._connection.execute(_translate(statement), values, binary=True).fetchall()

    def change(self, statement: str, *values: object) -> int:
        return self._connection.execute(_translate(statement), values).rowcount

    def change_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) == 1:
            self.change(statement, *rows[0])
        elif rows:
            self._connection.cursor().executemany(_translate(statement), rows)

    def read_texts(self, refs: Sequence[str]) -> dict[str, bytes]:
        if not refs:
            return {}
        self._connection.patience = _PATIENCE_FOR_BULK / 4
        return dict(self.rows("SELECT ref, body FROM texts WHERE ref IN ?", list(refs)))

    def write_texts(self, texts: Mapping[str, bytes]) -> None:
        self._connection.patience += sum(map(len, texts.values())) / _SLOWEST_LINK
        insert = "INSERT INTO texts VALUES (?, ?) ON CONFLICT (ref) DO UPDATE SET body = excluded.body"
        self.change_each(insert, list(texts.items()))

    def drop_texts(self, refs: Sequence[str]) -> None:
        for batch in batches(refs):
            self.change("DELETE FROM texts WHERE ref IN ?", batch)

    def drop_strays(self) -> None:
        """A text and its row are written in one transaction, so there are none."""


class PostgresBackend:
    _outage: str | None

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = {"connect_timeout": int(_PATIENCE), **conninfo_to_dict(url)}
        except (psycopg.Error, ValueError):
            # libpq's own message would quote the password.
            raise SettingsError("store is not a valid URL: postgresql://user:password@host:port/database") from None
        self._place = "postgresql://{host}:{port}/{dbname}".format_map(
            {"host": "", "port": 5432, "dbname": ""} | self._options
        )
        self._secret = secrets.token_bytes(32)
        self._opened = False
        self._start_afresh()

    @property
    def folder(self) -> None:
        return None

    def secret(self) -> bytes:
        if not self._opened:
            with self.session("read"):
                pass
        return self._secret

    def generation(self) -> None:
        return None

    def advance_generation(self) -> None:
        """Other replicas can only learn of a new plan by asking."""

    def has_died(self, process: int) -> bool:
        return False

    def shrink(self) -> None:
        """Autovacuum does this."""

    def close(self) -> None:
        self._outage = None
        _close_all(self._idle, self._process)

    @contextmanager
    def session(self, mode: Mode) -> Iterator[Session]:
        if self._process != os.getpid():
            self._start_afresh()
        with self._turns:
            if outage := self._outage:
                raise StoreError(outage)
            started = time.monotonic()
            try:
                with self._connected(mode) as connection:
                    yield PostgresSession(connection)
            except psycopg.Error as error:
                cause = str(error).partition("\n")[0].rstrip(".") or "no answer in time"
                message = f"The store at {self._place} failed: {cause}."
                _close_all(self._idle, self._process)
                if time.monotonic() - started > _SLOW_FAILURE:
                    self._fail_fast(message)
                raise StoreError(message) from error

    @contextmanager
    def _connected(self, mode: Mode) -> Iterator[_Connection]:
        connection = self._idle_connection() or self._connect(create=mode != "amend" or not self._opened)
        connection.patience = _PATIENCE_FOR_BULK if mode in ("clean", "export") else _PATIENCE
        writes = mode not in READS
        try:
            if writes:
                connection.execute(_BEGIN, prepare=False)
            yield connection
            if writes:
                connection.commit()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    def _idle_connection(self) -> _Connection | None:
        """A server that has shut down has said so, which makes an idle socket readable."""
        with suppress(IndexError):
            while connection := self._idle.pop():
                with _Selector() as selector:
                    selector.register(connection.fileno(), selectors.EVENT_READ)
                    if not selector.select(0):
                        return connection
                connection.close()
        return None

    def _connect(self, create: bool) -> _Connection:
        connection = _Connection.connect(autocommit=True, **self._options)
        try:
            db = PostgresSession(connection)
            if not _exists(db):
                if not create:
                    raise StoreError(f"The store at {self._place} was deleted.")
                self._create(connection, db)
            [(found,)] = db.rows("SELECT format FROM marker")
            check_format(found, self._place)
            [(self._secret,)] = db.rows("SELECT secret FROM marker")
        except BaseException:
            connection.close()
            raise
        self._opened = True
        return connection

    def _create(self, connection: _Connection, db: PostgresSession) -> None:
        connection.patience = _PATIENCE_FOR_BULK / 4
        connection.execute(_BEGIN, prepare=False)
        if not _exists(db):
            if not db.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'ebbtide'"):
                db.change("CREATE SCHEMA ebbtide")
            tables = SCHEMA.format(bytes="BYTEA", serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
            connection.execute(_translate(f"{tables}; {_OWN_TABLES}"))
            db.change("INSERT INTO marker VALUES (?, ?)", FORMAT, self._secret)
        connection.commit()

    def _fail_fast(self, message: str) -> None:
        """One call has waited in vain. The next ones do not wait, until a thread finds the server answering."""
        first, self._outage = self._outage is None, message
        if first:
            threading.Thread(target=_watch, args=[weakref.ref(self)], name="ebbtide-postgres", daemon=True).start()

    def _has_recovered(self) -> bool:
        try:
            if self._outage:
                self._connect(create=False).close()
        except psycopg.Error:
            return False
        except StoreError:
            pass
        self._outage = None
        return True

    def _start_afresh(self) -> None:
        """After a fork the connections are the parent's: the child may neither use nor close them."""
        self._idle: list[_Connection] = []
        weakref.finalize(self, _close_all, self._idle, os.getpid())
        self._process = os.getpid()
        self._turns = threading.Semaphore(_CONNECTIONS)
        self._outage = None


_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def _exists(db: PostgresSession) -> bool:
    return bool(db.rows("SELECT 1 FROM pg_tables WHERE schemaname = 'ebbtide' AND tablename = 'marker'"))


def _watch(reference: "weakref.ref[PostgresBackend]") -> None:
    while (backend := reference()) and not backend._has_recovered():
        del backend
        time.sleep(0.5)


def _close_all(connections: list[_Connection], owner: int) -> None:
    with suppress(IndexError):
        while os.getpid() == owner:
            connections.pop().close()
