"""A real, throwaway PostgreSQL on loopback, for tests and benchmarks."""

import glob
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

PLACES = ["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin"]
NOT_INSTALLED = "PostgreSQL is not installed (no initdb found), so the PostgreSQL store is not tested"


def find_programs():
    """The folder that holds initdb and postgres, or None."""
    initdb = shutil.which("initdb")
    found = [initdb] if initdb else [path for place in PLACES for path in sorted(glob.glob(f"{place}/initdb"))]
    return Path(found[-1]).resolve().parent if found else None


class Postgres:
    """`with Postgres() as server:` starts it, and removes it at the end."""

    def __init__(self, durable=False):
        self._programs = find_programs()
        if self._programs is None:
            raise RuntimeError(NOT_INSTALLED)
        self._settings = [] if durable else ["-c", "fsync=off"]
        self._numbers = itertools.count()
        self._spare = []
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="ebbtide-postgres-"))
        self._as_owner = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._as_owner |= {"user": "nobody", "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        try:
            options = ["-D", "data", "-U", "ebbtide", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
            subprocess.run([self._programs / "initdb", *options], check=True, capture_output=True, **self._as_owner)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://ebbtide@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"store{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextmanager
    def database(self):
        """Like `new_database`, but quicker: the last one is emptied, under a name that its old users do not know."""
        url = self._spare.pop() if self._spare else self.new_database()
        yield url
        old, new = url.rpartition("/")[2], f"store{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"ALTER DATABASE {old} ALLOW_CONNECTIONS false")
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [old])
            connection.execute(f"ALTER DATABASE {old} RENAME TO {new}; ALTER DATABASE {new} ALLOW_CONNECTIONS true")
        with psycopg.connect(self.url(new)) as connection:
            connection.execute("DROP SCHEMA IF EXISTS ebbtide CASCADE")
        self._spare.append(self.url(new))

    def start(self):
        """Start, or come back on the same port with the same data."""
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._settings]
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", *options], stdout=log, stderr=log, **self._as_owner
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return
            time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def stop(self, crash=False):
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    @contextmanager
    def frozen(self):
        """The server accepts connections and keeps them open, but answers nothing."""
        with psycopg.connect(self.url()) as connection:
            sessions = connection.execute("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")
            processes = [self._process.pid, *(pid for (pid,) in sessions)]
            _signal(processes, signal.SIGSTOP)
            try:
                yield
            finally:
                _signal(processes, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)
