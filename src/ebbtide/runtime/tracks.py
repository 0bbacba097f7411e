"""Recent conversations in memory, so that a call costs only a comparison and its new messages.

This is a cache. All that it holds can be rebuilt from the history and the store.
"""

import threading
from collections import OrderedDict
from typing import Any

from msgspec import Struct

from ebbtide.carry.ledger import Ledger
from ebbtide.core.conversation import History, Message
from ebbtide.core.limits import MAX_MESSAGES, too_many
from ebbtide.core.meter import Meter
from ebbtide.core.plan import Plan
from ebbtide.core.situation import Situation
from ebbtide.core.watch import Watch
from ebbtide.dialects import Dialect
from ebbtide.dialects.shape import MALFORMED
from ebbtide.errors import EbbtideError, InvalidRequestError
from ebbtide.runtime.snapshot import Snapshot

MAX_TRACKS = 512
MAX_WEIGHT = 100_000_000
"""About 300 MB of text."""
LOOKBACK = 400
"""A known history is looked for among this many of the last messages."""

NO_PLAN = Plan()


class Running(Struct, frozen=True, gc=False):
    """The state after a call. It is inherited along the ancestry, like a plan."""

    conversation: str = ""
    model: str = ""
    length: int = 0
    time: float = 0
    meter: Meter = Meter()
    epoch: tuple[int, bytes] = (-1, b"")
    """The last rewrite and the envelope at the meter's anchor. While they stay, views only grow."""


class Track:
    def __init__(self, scope: str, dialect: Dialect) -> None:
        self.scope, self.dialect = scope, dialect
        self.history, self.snapshot = History(scope), Snapshot(dialect.watched)
        self.plan = self.filed = NO_PLAN
        """The plan in force, and the last one that is known to be in the store."""
        self.unsaved: dict[str, str] = {}
        self.stored = True
        self.generation: object | None = None
        self.running: Running | None = None
        self.noted: bytes | None = None
        """The key under which its running state is in the store."""
        self.last_call = (0, 0.0)
        self.fields: Snapshot | None = None
        self.context: object = None
        self.situation: Situation
        self.adorned = False
        self.watch: Watch | None = None
        self.layout: tuple[object, list[Any]] | None = None
        self._ledger: Ledger | None = None

    def use(self, plan: Plan) -> None:
        self.plan, self.watch, self.layout = plan, None, None

    def watching(self) -> Watch:
        if self.watch is None:
            self.watch = Watch(self.history, self.plan, self.situation)
        else:
            self.watch.advance(self.history)
        return self.watch

    def ledger(self) -> Ledger:
        toolbox = self.situation.toolbox
        if self._ledger is None or self._ledger.toolbox.meaning != toolbox.meaning:
            self._ledger = Ledger(toolbox, self.situation.folder)
        return self._ledger.advance(self.history)

    def follows(self, messages: list[Any]) -> bool:
        """Whether these messages extend this history. If so, take in how their form has changed."""
        history = self.history
        if len(messages) < len(history.messages):
            return False
        for index in self.snapshot.changed(messages):
            message, known = read(self.dialect, messages[index], index), history.messages[index]
            if message.role != known.role or message.parts != known.parts:
                return False
            self.snapshot.replace(index, messages[index])
            history.remark(index, message.markers)
            if index < self.plan.length:
                self.layout = None
        return True

    def extend(self, messages: list[Any]) -> None:
        history, snapshot, dialect = self.history, self.snapshot, self.dialect
        for index in range(len(history.messages), len(messages)):
            copy = snapshot.append(messages[index])
            history.append(read(dialect, copy, index, snapshot.plain))


def read(dialect: Dialect, raw: Any, index: int, is_plain: bool = False) -> Message:
    try:
        return dialect.read(raw if is_plain else dialect.plain(raw))
    except EbbtideError as error:
        raise type(error)(f"message {index}: {error}") from None
    except MALFORMED as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause if isinstance(error, KeyError | ValueError) else f"a field has the wrong type ({cause})"
        raise InvalidRequestError(f"message {index} is not in the {dialect.name} format: {cause}") from None


Tip = tuple[str, int, bytes]
"""A scope, a length, and the digest of the last message."""


class Tracks:
    """A track is taken out while a call works on it, so no two threads ever share one."""

    def __init__(self) -> None:
        self._latest: Track | None = None
        """The likeliest to be wanted next. It is indexed only when another takes its place."""
        self._idle: OrderedDict[Track, tuple[Tip, float]] = OrderedDict()
        self._by_tip: dict[Tip, list[Track]] = {}
        self._size = 0.0
        self._lock = threading.Lock()

    def take(self, scope: str, dialect: Dialect, messages: list[Any]) -> Track:
        """The track that these messages extend, or a new one. It has yet to read the new messages."""
        if len(messages) > MAX_MESSAGES:
            raise too_many(len(messages), "messages", MAX_MESSAGES)
        with self._lock:
            latest, self._latest = self._latest, None
        if latest and self._fits(latest, scope, dialect, messages):
            return latest
        for index in range(len(messages) - 1, max(-1, len(messages) - LOOKBACK), -1) if self._idle else ():
            tip = scope, index + 1, read(dialect, messages[index], index).digest()
            for track in tuple(self._by_tip.get(tip, ()))[::-1]:
                with self._lock:
                    taken = self._remove(track)
                if taken and self._fits(track, scope, dialect, messages):
                    return track
        return Track(scope, dialect)

    def _fits(self, track: Track, scope: str, dialect: Dialect, messages: list[Any]) -> bool:
        """If it does not, it is put back."""
        if track.scope == scope and track.dialect is dialect and track.follows(messages):
            return True
        with self._lock:
            self._index(track)
        return False

    def give_back(self, track: Track) -> None:
        with self._lock:
            if self._latest:
                self._index(self._latest)
            self._latest = track

    def forget(self, scope: str) -> None:
        with self._lock:
            if self._latest and self._latest.scope == scope:
                self._latest = None
            for track in [track for track in self._idle if track.scope == scope]:
                self._remove(track)

    def _index(self, track: Track) -> None:
        history = track.history
        if not history.messages:
            return
        tip = track.scope, len(history), history.messages[-1].digest()
        size = history.sums[-1] + history.media_bytes / 4 + 200 * len(history)
        self._idle[track] = tip, size
        self._by_tip.setdefault(tip, []).append(track)
        self._size += size
        while len(self._idle) >= MAX_TRACKS or (self._size > MAX_WEIGHT and len(self._idle) > 1):
            self._remove(next(iter(self._idle)))

    def _remove(self, track: Track) -> bool:
        if track not in self._idle:
            return False
        tip, size = self._idle.pop(track)
        self._size -= size
        self._by_tip[tip].remove(track)
        if not self._by_tip[tip]:
            del self._by_tip[tip]
        return True
