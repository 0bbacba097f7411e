"""What a conversation's calls cost, and what they would have cost with no compaction.

Replays and live conversations are billed alike, from the journal. Amounts are input-token equivalents: what an
uncached input token of the call's model costs is 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from msgspec import Struct, structs

from ebbtide.core.events import Usage
from ebbtide.core.prices import Prices
from ebbtide.runtime.journal import Entry

UNCOMPACTED = "no compaction"
EARLIER = "earlier edits"
"""Stands for a level where the journal no longer has the edits behind a saving."""


class Bill(Struct, frozen=True, gc=False):
    cache_reads: float = 0
    cache_writes: float = 0
    uncached: float = 0
    summaries: float = 0
    rereads: float = 0
    output: float = 0

    @property
    def total(self) -> float:
        return self.cache_reads + self.cache_writes + self.uncached + self.summaries + self.rereads + self.output

    def times(self, factor: float) -> "Bill":
        return Bill(*(amount * factor for amount in structs.astuple(self)))

    @classmethod
    def added(cls, bills: Iterable["Bill"]) -> "Bill":
        return cls(*map(sum, zip(*map(structs.astuple, bills), strict=True)))

    @classmethod
    def of(cls, usage: Usage, prices: Prices) -> "Bill":
        factor = prices.factor(usage.prompt)
        return cls(
            cache_reads=usage.cached * prices.read * factor,
            cache_writes=usage.written * prices.write * factor,
            uncached=max(0, usage.prompt - usage.cached - usage.written) * factor,
            output=usage.output * prices.output,
        )


class Charge(Struct, frozen=True, gc=False):
    """One call. `tokens` is the size of its prompt, if that is known; `rate` is dollars for a million equivalents."""

    tokens: int | None
    bill: Bill
    rate: float | None


class Run(Struct, frozen=True, dict=True):
    """One way of sending a conversation."""

    name: str
    charges: Sequence[Charge]

    @cached_property
    def _by_rate(self) -> dict[float | None, Bill]:
        bills: dict[float | None, list[Bill]] = {}
        for charge in self.charges:
            bills.setdefault(charge.rate, []).append(charge.bill)
        return {rate: Bill.added(some) for rate, some in bills.items()}

    @property
    def bill(self) -> Bill:
        return Bill.added(self._by_rate.values())

    @property
    def dollars(self) -> Bill | None:
        """None if a model has no known price."""
        priced = [bill.times(rate / 1e6) for rate, bill in self._by_rate.items() if rate is not None]
        return Bill.added(priced) if len(priced) == len(self._by_rate) else None

    @property
    def peak_tokens(self) -> int:
        return max((charge.tokens or 0 for charge in self.charges), default=0)

    @classmethod
    def joined(cls, runs: Sequence["Run"]) -> "Run":
        return cls(runs[0].name, list(chain.from_iterable(run.charges for run in runs)))


class Line(Struct, frozen=True):
    """One call, with and without compaction. `saved` is their difference, by the level that it is owed to."""

    time: float
    entry: Entry
    ours: Charge
    uncompacted: Charge
    saved: Mapping[str, float]


def through_cache(prompt: int, cached: float, output: int, prices: Prices) -> Usage:
    """The usage of a prompt of which the cache holds this much, and takes the rest."""
    cached = max(0, min(prompt, round(cached)))
    return Usage(prompt, cached, prompt - cached if prices.write > 1 else 0, output)


class Simulated(Struct, frozen=True, gc=False):
    """What a replay supplies for a call, whose usage then gives only sizes."""

    warm: bool
    """The cache still holds the call before."""
    shared: int = 0
    """The opening tokens that it holds in any case, from other conversations."""
    rereads: float = 0
    whole: int = 0
    """The size of the prompt with no compaction."""


def account(calls: Iterable[tuple[float, Entry]], simulated: Sequence[Simulated] = ()) -> list[Line]:
    """Bill one conversation. Reported usage stands as it is."""
    lines: list[Line] = []
    freed: dict[str, float] = {}
    before: _Pair | None = None
    for number, (time, entry) in enumerate(calls):
        if before and before.entry.model != entry.model:
            before = None
        supplied = simulated[number] if simulated else None
        before = pair = _pair(time, entry, before, supplied)
        ours, whole = Bill.of(pair.ours, entry.prices), Bill.of(pair.whole, entry.prices)
        if entry.went_back and not entry.shadow:
            ours, whole = Bill(rereads=ours.total), Bill()
        rereads = ours.rereads + (supplied.rereads if supplied else 0)
        ours = structs.replace(ours, summaries=_summaries(entry), rereads=rereads)
        rate = entry.prices.dollars
        saved = _by_level(entry, whole.total - ours.total, ours.summaries, freed)
        lines.append(
            Line(time, entry, Charge(pair.ours.prompt, ours, rate), Charge(pair.whole.prompt, whole, rate), saved)
        )
    return lines


class _Pair(Struct, frozen=True):
    """The usage of the view and of the whole history. At most one of them was sent; the rest is worked out."""

    time: float
    entry: Entry
    ours: Usage
    whole: Usage
    caches: bool
    """The provider has been seen to cache."""


def _pair(time: float, entry: Entry, before: _Pair | None, simulated: Simulated | None) -> _Pair:
    prices, reported = entry.prices, entry.usage
    ours, whole = (reported.prompt, simulated.whole) if simulated and reported else _sizes(entry, before)
    warm = before is not None and time - before.time <= prices.cache_seconds
    held_ours, held_whole = (before.ours.prompt, before.whole.prompt) if before else (0, 0)
    if entry.unchanged is not None:
        held_ours = min(held_ours, round(entry.unchanged * ours / entry.weight))
    if simulated or reported is None:
        cache, output = simulated or Simulated(warm), reported.output if reported else 0
        return _Pair(
            time,
            entry,
            through_cache(ours, max(cache.shared, held_ours * cache.warm), output, prices),
            through_cache(whole, max(cache.shared, held_whole * cache.warm), output, prices),
            caches=True,
        )
    caches = bool(reported.cached or reported.written or (before and before.caches))
    if entry.shadow:
        cached = _shared_luck(reported, held_whole, held_ours, ours)
        cached = cached if entry.unchanged is None else min(cached, held_ours or reported.cached)
        return _Pair(time, entry, _beside(reported, ours, cached), reported, caches)
    if entry.unchanged is None:
        cached = _shared_luck(reported, held_ours, held_whole, whole)
    else:
        cached = held_whole if warm and caches else reported.cached
    return _Pair(time, entry, reported, _beside(reported, whole, cached), caches)


def _shared_luck(sent: Usage, held_of_sent: int, held: int, size: int) -> int:
    """The cached part of a prompt that was not sent. A miss that no rewrite explains is a miss for both."""
    if sent.cached * 2 < min(held_of_sent or sent.prompt, sent.prompt):
        return sent.cached
    return sent.cached + (held - held_of_sent if held_of_sent else size - sent.prompt)


def _beside(sent: Usage, size: int, cached: int) -> Usage:
    """The usage of a prompt that was not sent, from a provider that writes to its cache as it did for `sent`."""
    cached, uncached = max(0, min(size, cached)), sent.prompt - sent.cached - sent.written
    return Usage(size, cached, max(0, size - cached - uncached) if sent.written else 0, sent.output)


def _sizes(entry: Entry, before: _Pair | None) -> tuple[int, int]:
    """The view's tokens and the whole history's. Between edits, the one that was not sent grows as the other does."""
    if entry.shadow and entry.usage:
        whole = entry.usage.prompt
        if entry.weight == entry.full_weight:
            return whole, whole
        if before and before.entry.handle == entry.handle:
            return max(1, before.ours.prompt + whole - before.whole.prompt), whole
        return round(whole * entry.weight / entry.full_weight), whole
    ours = entry.usage.prompt if entry.usage else entry.tokens
    if entry.weight == entry.full_weight:
        return ours, ours
    if before is None:
        return ours, round(ours * entry.full_weight / entry.weight)
    if entry.went_back:
        return ours, before.whole.prompt
    if before.entry.handle == entry.handle:
        return ours, max(1, before.whole.prompt + ours - before.ours.prompt)
    return ours, max(
        1, before.whole.prompt + round((entry.full_weight - before.entry.full_weight) * ours / entry.weight)
    )


def _summaries(entry: Entry) -> float:
    prices = entry.summary_prices or entry.prices
    exchange = prices.dollars / entry.prices.dollars if prices.dollars and entry.prices.dollars else 1.0
    return sum(Bill.of(usage, prices).total for usage in entry.summaries) * exchange


def _by_level(entry: Entry, saving: float, summaries: float, freed: dict[str, float]) -> dict[str, float]:
    """An edit pays for its own rewrite. Later savings are shared by the tokens that each level has `freed` so far."""
    now: dict[str, float] = {}
    for event in entry.events:
        if event.outcome != "failed":
            tokens = max(1, event.tokens_before - event.tokens_after)
            now[event.level] = now.get(event.level, 0) + tokens
            freed[event.level] = freed.get(event.level, 0) + tokens
    if not (saving or summaries):
        return {}
    shares = now or freed or {EARLIER: 1}
    scale = (saving + summaries) / sum(shares.values())
    saved = {level: tokens * scale for level, tokens in shares.items()}
    if summaries:
        payer = "autocompact" if any(event.level == "autocompact" for event in entry.events) else "collapse"
        saved[payer] = saved.get(payer, 0) - summaries
    return saved
