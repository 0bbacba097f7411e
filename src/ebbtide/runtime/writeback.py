"""What no call should wait for is done a moment later: running state and the journal go to the store in batches."""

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
        self._states: dict[Track, Running] = {}
        self._calls: deque[Callable[[], CallRow]] = deque(maxlen=MAX_WAITING)
        self._timer: threading.Timer | None = None
        self._flushing = threading.Lock()

    def state(self, track: Track, running: Running) -> None:
        """It is written with the next call's row."""
        self._states[track] = running

    def call(self, row: Callable[[], CallRow]) -> None:
        self._calls.append(row)
        if self._timer is None:
            self._timer = timer = threading.Timer(DELAY, self.flush)
            timer.daemon = True
            timer.start()

    def waiting(self, keys: list[bytes]) -> Running | None:
        """The newest state along these keys that is not yet written."""
        found = [
            state
            for track, state in self._states.copy().items()
            if state.length < len(keys) and keys[state.length] == track.history.keys[state.length]
        ]
        return max(found, key=lambda state: state.length, default=None)

    def flush(self) -> None:
        with self._flushing:
            if timer := self._timer:
                timer.cancel()
            self._timer = None
            states, returning = [], []
            for track in list(self._states):
                running = self._states.pop(track)
                key = track.history.keys[running.length]
                replaces = None if track.noted == key else track.noted
                states.append(StateRow(track.scope, key, replaces, msgspec.json.encode(running)))
                if track.noted:  # so it is cached, and not read afresh for each call
                    returning.append((track, running))
                track.noted = key
            calls = [self._calls.popleft()() for _ in range(len(self._calls))]
            try:
                if states or calls:
                    self._store.note(states, calls)
            except StoreError as error:
                log.debug("running state was not saved: %s", error)
            for track, running in returning:
                track.read_ahead(running.meter.tokens)
