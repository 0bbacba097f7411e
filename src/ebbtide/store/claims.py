"""The sole right to decide on one history, so that replicas pay for one summary."""

import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress

from ebbtide.errors import StoreError
from ebbtide.store.backend import Backend

LEASE = 6.0
"""A claim lapses this many seconds after its holder's last sign of life, so a killed replica holds nobody up long."""


class Claims:
    def __init__(self, backend: Backend, clock: Callable[[], float]) -> None:
        self._backend, self._clock = backend, clock
        self._token = secrets.token_hex(8)
        self._released: dict[bytes, threading.Event] = {}

    def claim(self, key: bytes, seconds: float) -> bool:
        now = self._clock()
        with self._backend.session("write") as db:
            for holder, until in db.rows("SELECT holder, until FROM claims WHERE key = ?", key):
                if until > now and not self._backend.has_died(int(holder.split()[0])):
                    return False
                db.change("DELETE FROM claims WHERE key = ?", key)
            db.change("INSERT INTO claims VALUES (?, ?, ?)", key, self._holder, now + min(seconds, LEASE))
        self._stop_renewing(key)
        released = self._released[key] = threading.Event()
        arguments = key, now + seconds, released
        threading.Thread(target=self._renew, args=arguments, name="ebbtide-claim", daemon=True).start()
        return True

    def release(self, key: bytes) -> None:
        self._stop_renewing(key)
        with self._backend.session("amend") as db:
            db.change("DELETE FROM claims WHERE key = ? AND holder = ?", key, self._holder)

    def close(self) -> None:
        for key in list(self._released):
            self._stop_renewing(key)

    @property
    def _holder(self) -> str:
        return f"{os.getpid()} {self._token}"

    def _renew(self, key: bytes, end: float, released: threading.Event) -> None:
        while not released.wait(LEASE / 4) and (now := self._clock()) < end:
            with suppress(StoreError), self._backend.session("amend") as db:
                update = "UPDATE claims SET until = ? WHERE key = ? AND holder = ?"
                db.change(update, min(end, now + LEASE), key, self._holder)

    def _stop_renewing(self, key: bytes) -> None:
        if released := self._released.pop(key, None):
            released.set()
