"""One line for each model call: what it cost, and what was done before it. It holds no conversation text."""

from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from ebbtide.core import notices
from ebbtide.core.conversation import History
from ebbtide.core.events import Event, Usage
from ebbtide.core.plan import Plan
from ebbtide.core.prices import Prices
from ebbtide.core.text import encodable
from ebbtide.runtime import catalogue
from ebbtide.runtime.filling import Filling
from ebbtide.runtime.tracks import Track
from ebbtide.runtime.view import Ticket
from ebbtide.store.base import CallRow


class Entry(Struct, frozen=True, omit_defaults=True, kw_only=True):
    model: str
    prices: Prices
    window: int
    limit: int
    ceiling: int
    tokens: int
    """The expected size of the view."""
    weight: float
    full_weight: float
    """With no compaction."""
    fill: Mapping[str, int]
    """The view's weight by kind."""
    headroom: int | None = None
    """About how many more tokens bring on a rewrite, if that comes before the limit."""
    handle: str = ""
    unchanged: float | None = None
    """After a rewrite, the weight of the opening that the cache still holds."""
    usage: Usage | None = None
    summaries: tuple[Usage, ...] = ()
    summary_prices: Prices | None = None
    events: tuple[Event, ...] = ()
    went_back: bool = False
    """The call only reads what the agent fetched because it had left the view."""
    way_back: bool = True
    window_assumed: bool = False
    shadow: bool = False
    """The whole history was sent, and `usage` is of that."""


_decode = msgspec.json.Decoder(Entry).decode
_fillings: WeakKeyDictionary[Track, Filling] = WeakKeyDictionary()


def entries(rows: Iterable[CallRow]) -> dict[str, list[tuple[float, Entry]]]:
    """Each conversation's calls with their times. A damaged line is left out."""
    conversations: dict[str, list[tuple[float, Entry]]] = {}
    for line in rows:
        try:
            entry = _decode(line.body)
        except ValueError:
            continue
        conversations.setdefault(line.conversation, []).append((line.time, entry))
    return conversations


def row(ticket: Ticket, tokens: int, events: tuple[Event, ...], usage: Usage | None, conversation: str) -> CallRow:
    """Runs later, on another thread. The ticket's history may have grown, but its first `length` messages stand."""
    track, watch, length = ticket.track, ticket.watch, ticket.length
    plan, situation = watch.plan, watch.situation
    envelope, summary_model = situation.envelope, situation.policy.summary_model
    filling = earlier = _fillings.get(track)
    if filling is None or filling.plan is not plan or filling.length > length:
        filling = _fillings[track] = Filling(plan, watch.tally)
    rewritten = plan.rewritten_at == length or (earlier is not None and earlier.plan.rewritten_at != plan.rewritten_at)
    headroom = watch.headroom(track.history, length, tokens)
    entry = Entry(
        model=encodable(envelope.model),
        prices=situation.prices,
        window=watch.budgets.window,
        limit=watch.budgets.limit,
        ceiling=watch.budgets.ceiling,
        tokens=tokens,
        weight=round(ticket.weight, 1),
        full_weight=round(envelope.weight + _whole(track.history, length) if plan.handle else ticket.weight, 1),
        fill=filling.advance(track.history, watch.tally, length).within(envelope),
        headroom=headroom if headroom < watch.budgets.limit - tokens else None,
        handle=plan.handle,
        unchanged=envelope.weight + (_kept(earlier.plan, plan) if earlier else 0) if rewritten else None,
        usage=usage,
        summaries=ticket.summaries,
        summary_prices=catalogue.lookup(summary_model).prices if summary_model and ticket.summaries else None,
        events=events,
        went_back=bool(plan.pieces) and _went_back(ticket),
        way_back=bool(watch.basis.way),
        window_assumed=situation.assumed,
        shadow=ticket.options.purpose == "shadow",
    )
    return CallRow(track.scope, conversation, ticket.time, msgspec.json.encode(entry))


def _whole(history: History, length: int) -> float:
    """A provider ignores all that precedes its own checkpoint."""
    checkpoints = (i for i in reversed(history.lasting) if i < length and history.messages[i].lasting == "checkpoint")
    return history.sums[length] - history.sums[next(checkpoints, 0)]


def _kept(before: Plan, after: Plan) -> float:
    """A cache entry ends with the stable part of the preface, and serves for as long as all of that stands."""
    old, new = notices.preface(before)[0], notices.preface(after)[0]
    return sum(block.weight for block in old) if new[: len(old)] == old else 0


def _went_back(ticket: Ticket) -> bool:
    history, situation = ticket.track.history, ticket.watch.situation
    newest = history.parts(ticket.length - 1, ticket.length)
    calls = [history.call_for(address) for address, part in newest if part.kind == "result"]
    return bool(calls) and all(situation.toolbox.goes_back(call, situation.folder) for call in calls)
