"""The cache of conversations: what it counts, what it keeps, and that nothing depends on it."""

import gc
import json
import re
import sys
import threading
import tracemalloc
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.conversations import DIALECTS, Conversation
from ebbtide import Compactor, dialects
from ebbtide.core.limits import MAX_DEPTH
from ebbtide.errors import LimitError, SettingsError
from ebbtide.proxy import parsing
from ebbtide.runtime import tracks, writeback


@pytest.fixture
def capped(tmp_path, monkeypatch):
    made = []

    def capped(megabytes, **options):
        monkeypatch.setenv("EBBTIDE_CACHE_MEGABYTES", str(megabytes))
        made.append(Compactor(store=tmp_path / str(len(made)), **{"window": 10**7} | options))
        return made[-1]

    yield capped
    for compactor in made:
        compactor.close()


class Talk:
    """A conversation of about 0.1 MB in the cache, which tells whether each call found it there."""

    def __init__(self, compactor, name, chars=100_000, in_flight=None):
        self._compactor, self.track, self._in_flight = compactor, lambda: None, in_flight
        self._messages = [{"role": "user", "content": f"{name} {'x' * chars}"}]

    def call(self):
        self._messages += [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Go on."}]
        view = self._compactor.prepare({"model": "any", "messages": list(self._messages)}, dialect="chat")
        self._compactor.record(view, {})
        if self._in_flight is not None:
            self._in_flight.append(view)
        was_cached, self.track = view.ticket.track is self.track(), weakref.ref(view.ticket.track)
        return was_cached


def hits(talks, rounds):
    return [sum(talk.call() for talk in talks) for _ in range(rounds)]


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_track_knows_the_memory_that_it_holds(capped, dialect, raw, folds):
    compactor = capped(100, window=30_000 if folds else 10**7)
    body = json.dumps(Conversation(dialect, 4_000 if folds else 100).grow(60).request).encode()

    def track_in(scope):
        request = parsing.parse(body, dialects.named(dialect).list_key) if raw else json.loads(body)
        return compactor.prepare(request, dialect=dialect, scope=scope).ticket.track

    assert bool(track_in("warm").plan.fold) == folds
    gc.collect()
    tracemalloc.start()
    try:
        size = track_in("measured").size()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert size == pytest.approx(held, rel=0.2)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_a_message_that_outlives_a_fold_does_not_keep_its_request_alive(capped, dialect):
    compactor, talk = capped(100, window=30_000), Conversation(dialect, 4_000).grow(2)
    talk.messages.append({"role": "developer", "content": "Be brief."})
    body = json.dumps(talk.grow(60).request).encode()
    holders = sys.getrefcount(body)
    assert compactor.prepare(parsing.parse(body, dialects.named(dialect).list_key), dialect=dialect).changed
    assert sys.getrefcount(body) == holders


def test_conversations_that_fit_are_always_found(capped):
    compactor = capped(1.2)
    assert hits([Talk(compactor, name) for name in range(10)], 3) == [0, 10, 10]


def test_of_more_conversations_than_fit_as_many_as_fit_are_found(capped):
    compactor = capped(1.2)
    talks = [Talk(compactor, name) for name in range(20)]
    assert all(8 <= found <= 10 for found in hits(talks, 5)[1:])


def test_calls_in_flight_count_against_the_cap(capped, monkeypatch):
    monkeypatch.setattr(tracks, "LINGERING", 200_000)
    compactor, in_flight = capped(2.4), deque(maxlen=6)
    talks = [Talk(compactor, name, in_flight=in_flight) for name in range(50)]
    found, held = [], []
    for talk in talks * 4:
        found.append(talk.call())
        compactor.flush()
        held.append(sum(track.size() for talk in talks if (track := talk.track())))
    assert max(held[100:]) < 2.4e6 + 200_000 + 2 * 120_000  # what may linger, and the last two
    assert sum(found[150:]) >= 15


@pytest.mark.parametrize(("passing", "chars"), [(30, 100_000), (300, 10)])
def test_a_burst_of_passing_conversations_leaves_the_cache_its_size(capped, passing, chars):
    compactor = capped(1.2)
    talks = [Talk(compactor, name) for name in range(9)]
    hits(talks, 2)
    hits([Talk(compactor, f"once {name}", chars) for name in range(passing)], 1)
    assert hits(talks, 4)[-1] == 9


def test_conversations_that_fit_are_all_kept_though_they_were_read_at_once(monkeypatch):
    monkeypatch.setattr(tracks, "LINGERING", 0)
    cache = tracks.Tracks(1.2, lambda: None)
    histories = [[{"role": "user", "content": f"{name} {'x' * 100_000}"}] for name in range(10)]

    def call_at_once(histories):
        taken = [cache.take("", dialects.CHAT, history) for history in histories]
        for track, history in zip(taken, histories, strict=True):
            track.extend(history)
            cache.give_back(track)
        return taken

    first = call_at_once(histories[:2]) + call_at_once(histories[2:])
    assert call_at_once(histories) == first


def test_finished_conversations_give_way_to_new_ones_at_once(capped):
    compactor = capped(1.2)
    hits([Talk(compactor, name) for name in range(10)], 3)
    assert hits([Talk(compactor, name) for name in "abcde"], 3) == [0, 5, 5]


def test_finished_conversations_give_way_to_those_that_were_kept_out(capped):
    compactor = capped(1.2)
    talks = [Talk(compactor, name) for name in range(20)]
    hits(talks, 3)
    assert hits(talks[:5], 5)[-1] == 5


def test_a_conversation_past_the_cap_is_kept_while_alone_and_displaces_none(capped):
    compactor = capped(1.2)
    talks = [Talk(compactor, name) for name in range(5)]
    hits(talks, 1)
    assert hits([Talk(compactor, "huge", 2_000_000)], 2) == [0, 1]
    assert hits(talks, 1) == [5]


def test_small_conversations_are_limited_by_number(capped, monkeypatch):
    monkeypatch.setattr(tracks, "MANY_TRACKS", 4)
    compactor = capped(2)
    talks = [Talk(compactor, name, 10) for name in range(9)]
    hits(talks, 1)
    compactor.flush()
    assert [talk.track() is not None for talk in talks] == [False] * 4 + [True] * 5


def test_rows_that_wait_to_be_written_do_not_hold_on_to_what_was_dropped(capped, monkeypatch):
    monkeypatch.setattr(writeback, "DELAY", 600)
    compactor, freed = capped(0), threading.Event()
    first = Talk(compactor, "first", tracks.LINGERING)
    first.call()
    weakref.finalize(first.track(), freed.set)
    Talk(compactor, "second").call()
    assert freed.wait(30)


def test_views_do_not_depend_on_the_cap(capped):
    def sizes(compactor):
        talks = [Conversation("anthropic", 3_000, seed=seed) for seed in range(3)]
        for _ in range(40):
            for talk in talks:
                view = compactor.prepare(talk.grow().request)
                compactor.record(view, talk.response(view.tokens))
                yield len(view.request["messages"]), [event.level for event in view.events]

    cached = list(sizes(capped(100, window=16_000)))
    assert any(levels for _, levels in cached)
    assert list(sizes(capped(0, window=16_000))) == cached


@pytest.mark.parametrize("ahead", ["between calls", "all the time"])
def test_views_do_not_depend_on_what_was_read_ahead(capped, monkeypatch, ahead):
    monkeypatch.setattr(writeback, "DELAY", 600)

    def play(compactor, between=lambda: None):
        talk, views, read = Conversation("anthropic", 3_000), [], []
        for _ in range(120):
            view = compactor.prepare(talk.grow().request)
            compactor.record(view, talk.response(view.tokens))
            between()
            views.append(re.sub(r"/\S+/text/[a-z]{16}", "", json.dumps(view.request)))
            read.append(len(ledger.steps) if (ledger := view.ticket.track._ledger) else 0)
        return views, read

    plain, unread = play(capped(100, window=24_000))
    compactor, done = capped(100, window=24_000), threading.Event()

    def keep_flushing():
        while ahead == "all the time" and not done.wait(0.0001):
            compactor.flush()

    with ThreadPoolExecutor() as pool:
        flushing = pool.submit(keep_flushing)
        try:
            views, read = play(compactor, compactor.flush) if ahead == "between calls" else play(compactor)
        finally:
            done.set()
        flushing.result()
    assert views == plain
    assert read[2] == 0
    assert ahead == "all the time" or read[-20:] == [*range(101, 121)] != unread[-20:]


def test_an_undecoded_message_cannot_be_nested_past_the_limit(capped):
    nested = "[" * MAX_DEPTH + "[]" + "]" * MAX_DEPTH
    body = f'{{"model": "any", "messages": [{{"role": "user", "content": "Hi.", "extra": {nested}}}]}}'
    with pytest.raises(LimitError, match="nested"):
        capped(1).prepare(parsing.parse(body.encode(), "messages"), dialect="chat")


@pytest.mark.parametrize("value", ["-1", "nan", "much"])
def test_an_impossible_cap_is_refused_by_name(capped, value):
    with pytest.raises(SettingsError, match="cache_megabytes"):
        capped(value)
