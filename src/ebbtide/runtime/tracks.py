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
        self.history, self.snapshot, self.tip = History(scope), Snapshot(dialect.watched), b""
        self.size = 0.0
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
            message = read(dialect, copy, index, snapshot.plain)
            self.tip = message.digest()
            history.append(message, self.tip)


def read(dialect: Dialect, raw: Any, index: int, is_plain: bool = False) -> Message:
    try:
        return dialect.read(raw if is_plain else dialect.plain(raw))
    except EbbtideError as error:
        raise type(error)(f"message {index}: {error}") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause if isinstance(error, KeyError | ValueError) else f"a field has the wrong type ({cause})"
        raise InvalidRequestError(f"message {index} is not in the {dialect.name} format: {cause}") from None


class Tracks:
    """A track is taken out while a call works on it, so no two threads ever share one."""

    def __init__(self) -> None:
        self._idle: OrderedDict[Track, None] = OrderedDict()
        self._by_tip: dict[tuple[str, int, bytes], list[Track]] = {}
        self._size = 0.0
        self._lock = threading.Lock()

    def take(self, scope: str, dialect: Dialect, messages: list[Any]) -> Track:
        """The track that these messages extend, or a new one. It has yet to read the new messages."""
        if len(messages) > MAX_MESSAGES:
            raise too_many(len(messages), "messages", MAX_MESSAGES)
        with self._lock:
            newest = next(reversed(self._idle), None)
        track = newest if newest and self._claim(newest, scope, dialect, messages) else None
        for index in range(len(messages) - 1, max(-1, len(messages) - LOOKBACK), -1) if newest and not track else ():
            tip = scope, index + 1, read(dialect, messages[index], index).digest()
            candidates = tuple(self._by_tip.get(tip, ()))[::-1]
            if track := next((found for found in candidates if self._claim(found, scope, dialect, messages)), None):
                break
        return track or Track(scope, dialect)

    def _claim(self, track: Track, scope: str, dialect: Dialect, messages: list[Any]) -> bool:
        if track.scope != scope or track.dialect is not dialect or len(track.history.messages) > len(messages):
            return False
        with self._lock:
            if track not in self._idle:
                return False
            self._remove(track)
        if track.follows(messages):
            return True
        self.give_back(track)
        return False

    def give_back(self, track: Track) -> None:
        history = track.history
        track.size = history.sums[-1] + history.media_bytes / 4 + 200 * len(history.messages)
        with self._lock:
            self._idle[track] = None
            self._by_tip.setdefault((track.scope, len(history.messages), track.tip), []).append(track)
            self._size += track.size
            while len(self._idle) > MAX_TRACKS or (self._size > MAX_WEIGHT and len(self._idle) > 1):
                self._remove(next(iter(self._idle)))

    def forget(self, scope: str) -> None:
        with self._lock:
            for track in [track for track in self._idle if track.scope == scope]:
                self._remove(track)

    def _remove(self, track: Track) -> None:
        del self._idle[track]
        self._size -= track.size
        tip = track.scope, len(track.history.messages), track.tip
        self._by_tip[tip].remove(track)
        if not self._by_tip[tip]:
            del self._by_tip[tip]
