"""Recent conversations in memory, so that a call costs only a comparison and its new messages.

This is a cache. All that it holds can be rebuilt from the history and the store.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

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
from ebbtide.runtime import footprint
from ebbtide.runtime.snapshot import Snapshot

MANY_TRACKS = 512
"""Small conversations are quick to read again, so past this many the cache keeps only one for each megabyte."""
REMEMBERED = 16_384
"""For this many conversations, cached or not, the cache knows when they last called."""
PATIENCE = 2
"""A track gives way to one that calls this many times as often."""
LINGERING = 4_000_000
"""After dropping this many bytes, the cache asks that they be let go elsewhere too."""
MOST_RESERVED, FADING = 1 / 3, 0.998
"""The share of the cap that may be left for calls in flight, and how much of that outlasts each turn."""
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
        self._ledger_lock = threading.Lock()
        self._unmeasured: list[Any] = []
        """The snapshot's copies of the last messages."""
        self._message_bytes = 0
        self._measured: tuple[Plan, Snapshot | None, int] = NO_PLAN, None, 0
        """The size of what changes only with the plan or the envelope."""

    def size(self) -> int:
        """About how many bytes it holds. Only what is new is measured."""
        if copies := self._unmeasured:
            self._message_bytes += sum(map(footprint.of_message, self.history.messages[-len(copies) :], copies))
            copies.clear()
        plan, fields, size = self._measured
        if plan is not self.plan or fields is not self.fields:
            size = footprint.of_values([self.plan, self.unsaved, self.fields])
            with self._ledger_lock:
                size += footprint.of_lines(self._ledger) if self._ledger else 0
            self._measured = self.plan, self.fields, size
        size += footprint.of_ledger(self._ledger) if self._ledger else 0
        return footprint.TRACK + self._message_bytes + size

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
        with self._ledger_lock:
            if self._ledger is None or self._ledger.toolbox.meaning != toolbox.meaning:
                self._ledger = Ledger(toolbox, self.situation.folder)
            return self._ledger.advance(self.history)

    def read_ahead(self, tokens: float) -> None:
        """While the model answers, on another thread: do the reading that a coming fold would make a call wait for."""
        if self._ledger or ((watch := self.watch) and tokens > watch.budgets.limit / 2):
            self.ledger()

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
            self._unmeasured.append(copy)


def read(dialect: Dialect, raw: Any, index: int, is_plain: bool = False) -> Message:
    try:
        return dialect.read(raw if is_plain else dialect.plain(raw))
    except EbbtideError as error:
        raise type(error)(f"message {index}: {error}") from None
    except MALFORMED as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause if isinstance(error, KeyError | ValueError) else f"a field has the wrong type ({cause})"
        raise InvalidRequestError(f"message {index} is not in the {dialect.name} format: {cause}") from None


class _Entry(Struct, gc=False):
    place: tuple[str, int]
    """The scope and the length."""
    tip: bytes
    """The digest of the last message."""
    size: int
    turn: int
    borrowed: bool = False
    """A thread is comparing it with a request."""


class Tracks:
    """A track is taken out while a call works on it, so no two threads ever share one.

    Calls in flight keep alive tracks that are not cached, so part of the cap is left for those. The latest one is
    beyond the cap, so a lone conversation is cached whatever its size.
    """

    def __init__(self, megabytes: float, let_go: Callable[[], object]) -> None:
        self._most_bytes, self._most_tracks = megabytes * 1e6, max(MANY_TRACKS, megabytes)
        self._latest: Track | None = None
        """The likeliest to be wanted next. It is indexed only when another takes its place."""
        self._idle: OrderedDict[Track, _Entry] = OrderedDict()
        self._by_place: dict[tuple[str, int], dict[bytes, list[Track]]] = {}
        self._turn = 0
        """The cache's clock: how often it has turned from one conversation to another."""
        self._turns: OrderedDict[str, int] = OrderedDict()
        self._size = self._dropped = 0
        self._uncached: WeakKeyDictionary[Track, int] = WeakKeyDictionary()
        """The sizes of the tracks that are being read, or were dropped but are still in use."""
        self._reserved = 0.0
        self._let_go = let_go
        self._lock = threading.Lock()

    def take(self, scope: str, dialect: Dialect, messages: list[Any]) -> Track:
        """The track that these messages extend, or a new one. It has yet to read the new messages."""
        if len(messages) > MAX_MESSAGES:
            raise too_many(len(messages), "messages", MAX_MESSAGES)
        with self._lock:
            latest, self._latest = self._latest, None
        if latest:
            if latest.scope == scope and latest.dialect is dialect and latest.follows(messages):
                return latest
            with self._lock:
                self._index(latest)
        for length in range(len(messages), max(0, len(messages) - LOOKBACK), -1) if self._idle else ():
            if tips := self._by_place.get((scope, length)):
                for track in tips.get(read(dialect, messages[length - 1], length - 1).digest(), [])[::-1]:
                    if track.dialect is dialect and self._take_if_followed(track, messages):
                        return track
        track = Track(scope, dialect)
        with self._lock:
            self._uncached[track] = self._size // (len(self._idle) or 1)
        return track

    def _take_if_followed(self, track: Track, messages: list[Any]) -> bool:
        """Another conversation that only ends alike keeps its place in the queue."""
        with self._lock:
            entry = self._idle.get(track)
            if entry is None or entry.borrowed:
                return False
            entry.borrowed = True
        try:
            follows = track.follows(messages)
            with self._lock:
                return follows and self._remove(track)
        finally:
            entry.borrowed = False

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
        self._uncached.pop(track, None)
        if not history.messages:
            return
        size = track.size()
        if size <= self._most_bytes and self._make_room(size, self._absence(track)):
            place, tip = (track.scope, len(history)), history.messages[-1].digest()
            self._idle[track] = _Entry(place, tip, size, self._turn)
            self._by_place.setdefault(place, {}).setdefault(tip, []).append(track)
            self._size += size
        else:
            self._drop(track, size)
        if self._dropped > LINGERING:
            self._dropped = 0
            self._let_go()

    def _absence(self, track: Track) -> int:
        """Note this conversation's turn, and return how long ago its last one was: 0 if it is new."""
        self._turn += 1
        if track.running is None:
            return 0
        last = self._turns.pop(track.running.conversation, self._turn)
        self._turns[track.running.conversation] = self._turn
        if len(self._turns) > REMEMBERED:
            self._turns.popitem(last=False)
        return self._turn - last

    def _make_room(self, size: int, absence: int) -> bool:
        """Drop the longest unused, unless they will be back before the newcomer.

        When more conversations take turns than fit, the longest unused is the very next to call.
        """
        room = self._most_bytes - self._reserve(size)
        while self._idle and (self._size + size > room or len(self._idle) >= self._most_tracks):
            oldest, entry = next(iter(self._idle.items()))
            if self._size <= room and self._turn - entry.turn <= PATIENCE * absence:
                return False
            self._remove(oldest)
            self._drop(oldest, entry.size)
        return True

    def _reserve(self, size: int) -> float:
        """About the most that calls in flight have lately held outside the cache while it was full."""
        self._reserved *= FADING
        if self._size + size > self._most_bytes - self._reserved:
            held = sum(self._uncached.values()) - LINGERING
            self._reserved = min(max(self._reserved, held), self._most_bytes * MOST_RESERVED)
        return self._reserved

    def _drop(self, track: Track, size: int) -> None:
        self._uncached[track] = size
        self._dropped += size

    def _remove(self, track: Track) -> bool:
        if (entry := self._idle.pop(track, None)) is None:
            return False
        self._size -= entry.size
        tips = self._by_place[entry.place]
        tips[entry.tip].remove(track)
        if not tips[entry.tip]:
            del tips[entry.tip]
        if not tips:
            del self._by_place[entry.place]
        return True
