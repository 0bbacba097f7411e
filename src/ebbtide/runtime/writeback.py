"""Running state and the journal go to the store a moment later, in batches, so that no call waits for them."""

import logging
import threading
from collections import deque
from collections.abc import Callable

import msgspec

from ebbtide.errors import StoreError
from ebbtide.runtime.tracks import Running, Track
from ebbtide.store.base import CallRow, StateRow, Store

DELAY = 1.0
MAX_WAITING = 50_000

log = logging.getLogger("ebbtide")


class Writeback:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._states: dict[Track, tuple[bytes, Running]] = {}
        self._calls: deque[Callable[[], CallRow]] = deque(maxlen=MAX_WAITING)
        self._timer: threading.Timer | None = None
        self._flushing = threading.Lock()

    def state(self, track: Track, key: bytes, running: Running) -> None:
        self._states[track] = key, running
        self._schedule()

    def call(self, row: Callable[[], CallRow]) -> None:
        self._calls.append(row)
        self._schedule()

    def waiting(self, keys: list[bytes]) -> Running | None:
        """The newest state along these keys that is not yet written."""
        states = self._states.copy().values()
        found = [state for key, state in states if state.length < len(keys) and keys[state.length] == key]
        return max(found, key=lambda state: state.length, default=None)

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = timer = threading.Timer(DELAY, self.flush)
            timer.daemon = True
            timer.start()

    def flush(self) -> None:
        with self._flushing:
            if timer := self._timer:
                timer.cancel()
            self._timer = None
            states = []
            for track in list(self._states):
                key, running = self._states.pop(track)
                replaces = None if track.noted == key else track.noted
                states.append(StateRow(track.scope, key, replaces, msgspec.json.encode(running)))
                track.noted = key
            calls = [self._calls.popleft()() for _ in range(len(self._calls))]
            try:
                if states or calls:
                    self._store.note(states, calls)
            except StoreError as error:
                log.debug("running state was not saved: %s", error)
