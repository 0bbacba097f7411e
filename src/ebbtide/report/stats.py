"""The net saving of many calls: in all, by model and by level."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ebbtide.core.events import LEVELS
from ebbtide.replay.billing import EARLIER, Line, account
from ebbtide.report.live import lines_of
from ebbtide.report.story import saving, sides
from ebbtide.runtime import journal
from ebbtide.store.base import CallRow, Store


class Total(Struct, frozen=True):
    """Bills are in uncached input tokens. Dollars are None if a model has no known price. Savings may be negative."""

    calls: int
    shadow_calls: int
    bill: int
    uncompacted_bill: int
    saved_tokens: int
    dollars: float | None
    uncompacted_dollars: float | None
    saved_dollars: float | None
    saving: float


class LevelTotal(Struct, frozen=True):
    edits: int
    freed_tokens: int
    saved_tokens: int
    saved_dollars: float | None


class Stats(Struct, frozen=True):
    conversations: int
    total: Total
    by_model: dict[str, Total]
    by_level: dict[str, LevelTotal]


def total(rows: Iterable[CallRow]) -> Total:
    """Of these lines of the journal."""
    return _total([line for calls in journal.entries(rows).values() for line in account(calls)])


def journalled(store: Store, scope: str | None, since: float) -> list[list[Line]]:
    """Each conversation's calls from `since` on. It is billed from its start, where its savings may have begun."""
    names = dict.fromkeys(row.conversation for row in store.calls(scope, since))
    return [[line for line in lines_of(store, scope, name) if line.time >= since] for name in names]


def stats(conversations: Sequence[Sequence[Line]]) -> Stats:
    lines = [line for conversation in conversations for line in conversation]
    models: defaultdict[str, list[Line]] = defaultdict(list)
    for line in lines:
        models[line.entry.model].append(line)
    by_model = {model: _total(models[model]) for model in sorted(models)}
    return Stats(sum(map(bool, conversations)), _total(lines), by_model, _by_level(lines))


def _total(lines: Sequence[Line]) -> Total:
    ours, whole = sides(lines)
    paid, unpaid = ours.dollars, whole.dollars
    return Total(
        calls=len(lines),
        shadow_calls=sum(line.entry.shadow for line in lines),
        bill=(bill := round(ours.bill.total)),
        uncompacted_bill=(uncompacted := round(whole.bill.total)),
        saved_tokens=uncompacted - bill,
        dollars=round(paid.total, 6) if paid else None,
        uncompacted_dollars=round(unpaid.total, 6) if unpaid else None,
        saved_dollars=round(unpaid.total - paid.total, 6) if paid and unpaid else None,
        saving=round(saving(ours, whole), 4),
    )


def _by_level(lines: Sequence[Line]) -> dict[str, LevelTotal]:
    edits: Counter[str] = Counter()
    freed: Counter[str] = Counter()
    tokens: defaultdict[str, float] = defaultdict(float)
    dollars: defaultdict[str, float] = defaultdict(float)
    unpriced = set()
    for line in lines:
        for event in line.entry.events:
            edits[event.level] += event.outcome != "failed"
            freed[event.level] += event.tokens_before - event.tokens_after
        for level, amount in line.saved.items():
            tokens[level] += amount
            dollars[level] += amount * (line.ours.rate or 0) / 1e6
            if line.ours.rate is None:
                unpriced.add(level)
    return {
        level: LevelTotal(
            edits[level], freed[level], round(tokens[level]), None if level in unpriced else round(dollars[level], 6)
        )
        for level in (*LEVELS, EARLIER)
        if level in edits or level in tokens
    }
