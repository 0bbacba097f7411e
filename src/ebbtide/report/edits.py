"""For each edit: why it was made, what left the view, and what the model saw in its place."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ebbtide.core import notices
from ebbtide.core.events import Event
from ebbtide.core.plan import Plan
from ebbtide.core.text import ends
from ebbtide.errors import RecallError
from ebbtide.replay.billing import Line
from ebbtide.runtime import filing
from ebbtide.store.base import Store

STORY_CHARS = 4_000_000
"""The text that one conversation's edits share, so that a page stays quick to open."""
LEAST_CHARS, MOST_CHARS = 400, 200_000
_GONE = "It is no longer in the store."


class Passage(Struct, frozen=True):
    label: str
    text: str


class Edit(Struct, frozen=True):
    call: int
    level: str
    outcome: str
    reason: str
    before: int
    after: int
    left: list[Passage]
    saw: list[Passage]


def edits(lines: Sequence[Line], store: Store, scope: str | None, chars: int = STORY_CHARS) -> list[Edit]:
    events = [(call, event) for call, line in enumerate(lines) for event in line.entry.events]
    each = min(MOST_CHARS, max(LEAST_CHARS, chars // (2 * len(events) or 1)))
    found, plan = [], Plan()
    for call, event in events:
        if plan.handle != event.handle:
            row = store.plan(scope, event.handle)
            plan = filing.decode(row) if row else Plan()
        labels = {piece.ref: piece.label for piece in plan.pieces if piece.ref in event.refs}
        left = [Passage(labels.get(ref, ref), _stored(store, scope, ref)) for ref in event.refs]
        saw = list(_stand_ins(event, plan)) if plan.handle else [Passage("the plan", _GONE)]
        sizes = event.tokens_before, event.tokens_after
        found.append(Edit(call, event.level, event.outcome, event.reason, *sizes, _cut(left, each), _cut(saw, each)))
    return found


def _stored(store: Store, scope: str | None, ref: str) -> str:
    try:
        return store.get(scope, ref)
    except RecallError:
        return _GONE


def _stand_ins(event: Event, plan: Plan) -> Iterator[Passage]:
    start, end = event.messages
    if event.outcome == "failed":
        return
    own = [edit for edit in plan.edits if edit.handle == event.handle and edit.level == event.level]
    gaps = [gap for gap in plan.gaps if not set(gap.refs).isdisjoint(event.refs)]
    shown = [Passage(f"in #{e.index}", notices.edit_text(plan, e)) for e in own if start <= e.index < end]
    shown += [Passage(f"for #{gap.start}-#{gap.end - 1}", notices.gap_text(plan, gap)) for gap in gaps]
    if not shown and plan.fold and plan.fold.handle == event.handle:
        shown = [Passage("the carry-over", "\n\n".join(block.text for part in notices.preface(plan) for block in part))]
    yield from shown


def _cut(passages: list[Passage], chars: int) -> list[Passage]:
    """Fit passages into this many characters, by showing the ends of the long ones."""
    shown = passages[: max(1, chars // LEAST_CHARS)]
    cut = []
    for position, passage in enumerate(shown):
        text, share = passage.text, max(LEAST_CHARS, chars // (len(shown) - position))
        if len(text) > share:
            first, last = ends(text, share * 2 // 3, share // 3)
            text = f"{first}\n\n[… this page leaves out {len(text) - len(first) - len(last):,} characters …]\n\n{last}"
        chars -= len(text)
        cut.append(Passage(f"{passage.label} ({len(passage.text):,} characters)", text))
    if more := len(passages) - len(shown):
        cut.append(Passage(f"{more:,} more", "This page leaves them out, to stay small."))
    return cut
