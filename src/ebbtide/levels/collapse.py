"""Collapse: folds the oldest span into the carry-over. It needs no model."""

from bisect import bisect_left
from typing import Literal

from msgspec import Struct

from ebbtide.carry import assemble
from ebbtide.carry.files import File
from ebbtide.carry.ledger import Ledger, Step
from ebbtide.carry.scene import Reader, Scene
from ebbtide.core import archive
from ebbtide.core.conversation import Address, Part
from ebbtide.core.draft import Draft
from ebbtide.core.estimate import weigh
from ebbtide.core.events import Level
from ebbtide.core.plan import Block, Fold
from ebbtide.core.tally import lasting_weight
from ebbtide.core.text import encodable, fence, shorten

OPENING_WEIGHT, DIRECTIONS_WEIGHT = 90, 110
STEP_WEIGHT = 40
"""What a step adds to the records before they are abridged."""
WIDTH_KEPT = 0.7
"""The share of a widening that outlasts each later fold."""


class Extras(Struct, frozen=True):
    """What a model or a hook adds to a fold."""

    summary: str = ""
    boundary: str = ""
    note: str = ""
    hook_output: str = ""


def collapse(
    draft: Draft,
    ledger: Ledger,
    cut: int,
    goal: float,
    *,
    level: Level,
    reason: str,
    extras: Extras,
    reader: Reader | None,
    outcome: Literal["done", "degraded"] = "done",
) -> None:
    """Fold the messages before `cut`, so that the view's messages weigh at most `goal`."""
    history, plan, earlier = draft.history, draft.plan, draft.plan.fold
    start = plan.cut
    refs = tuple(draft.keep_span(a, b) for a, b in _spans(draft, start, cut))
    draft.change(widened=plan.widened * WIDTH_KEPT + _gone_back_for(draft, ledger))

    hidden = {edit.index for edit in plan.edits} | {i for gap in plan.gaps for i in range(gap.start, gap.end)}
    scene = Scene(history, ledger, draft.policy, cut, frozenset(hidden), reader)
    gaps = tuple(gap for gap in plan.gaps if gap.start >= cut or gap.start == gap.end)
    allowance = goal - OPENING_WEIGHT - DIRECTIONS_WEIGHT * bool(plan.basis.way)
    allowance -= draft.tally.since(cut) + lasting_weight(history, 0, cut)
    allowance -= sum(weigh(pin.text) for pin in plan.pins) + sum(weigh(g.text) for g in gaps if g.start < cut)

    def within(text: str, share: float) -> str:
        nonlocal allowance
        text = shorten(text, allowance * share) if text else ""
        allowance -= weigh(text)
        return text

    recent = _recent(draft, min(draft.budgets.tail, allowance * 0.4), allowance * 0.6) if cut == len(history) else ""
    allowance -= weigh(recent)
    summary = within(extras.summary or (earlier.summary if earlier else ""), 0.6)
    hook_output = within(extras.hook_output or (earlier.hook_output if earlier else ""), 0.4)
    notes = () if extras.summary or not earlier else earlier.notes[-7:]
    notes += (f"#{start}-#{cut - 1}: {extras.note}",) if extras.note else ()
    noted = within("\n".join(notes), 0.2)
    records = assemble.records(scene, earlier, draft.budgets, allowance)
    allowance -= sum(block.weight for block in records)
    body, live, whole = assemble.current(scene, "".join(block.text for block in records), draft.budgets, allowance)
    sections = (
        noted and fence("notes", noted, by="a model"),
        body,
        hook_output and fence("host", hook_output),
        recent,
        live,
    )
    steps = bisect_left(ledger.steps, cut, key=Step.end) - bisect_left(ledger.steps, start, key=Step.end)
    fold = Fold(
        end=cut,
        handle=plan.handle,
        made_at=len(history),
        boundary=extras.boundary or (earlier.boundary if earlier else ""),
        summary=summary,
        summarised=cut if extras.summary else earlier.summarised if earlier else 0,
        records=records,
        current=tuple(Block.of(encodable(section)) for section in sections if section),
        recorded=0 if extras.summary else steps * STEP_WEIGHT + (earlier.recorded if earlier else 0),
        whole_files=whole,
        notes=notes,
        hook_output=hook_output,
        media=_newest_media(draft, allowance) if recent else (),
    )
    edits = tuple(edit for edit in plan.edits if edit.index >= cut)
    draft.commit(level, reason, (start, cut), refs, outcome, fold=fold, edits=edits, gaps=gaps, held=False)


def _spans(draft: Draft, start: int, end: int) -> list[tuple[int, int]]:
    """The range in stretches that are quick to page through, less what a snip has stored already."""
    sums, spans = draft.history.sums, []
    stored = {gap.start: gap.end for gap in draft.plan.gaps if gap.end > gap.start}
    index = start
    while index < end:
        if index in stored or sums[index] - sums[start] > 250_000:
            spans.append((start, index))
            start = index = stored.pop(index, index)
        else:
            index += 1
    return [(a, b) for a, b in (*spans, (start, end)) if a < b]


def _gone_back_for(draft: Draft, ledger: Ledger) -> float:
    """The weight of what the agent has fetched again since the last fold, because it had left the view."""
    base = draft.base
    if base.fold is None:
        return 0
    weight = 0.0
    files: dict[File, None] = {}
    for step in reversed(ledger.steps):
        if step.index < base.fold.made_at:
            break
        if step.kind == "recall":
            weight += step.result.weight
        elif step.kind in ("read", "shell"):
            files.update({file: None for file in step.files if file.read and file.touches[0][0] < base.cut})
    for file in files:
        if file.path not in base.fold.whole_files:
            repeats = file.settle().repeats
            weight += (
                max([chars for at, last, chars in repeats if last < base.cut and at >= base.fold.made_at], default=0)
                / 3
            )
    return weight


def _recent(draft: Draft, budget: float, most: float) -> str:
    """The last rounds as text, for when none can stay as messages. The newest input may take up to `most`."""
    history = draft.history
    newest = min(history.unsent(), len(history) - 1)

    def show(address: Address, part: Part, weight: float) -> str:
        if part.kind == "call" and part.weight > weight:
            return "(long arguments left out)"
        return shorten(draft.shown(address, part) if part.kind != "call" else archive.body(part), weight)

    parts = [(address, part) for address, part in history.parts(newest) if part.kind != "text" or len(history) > 1]
    each = most / max(1, len(parts)) - 20
    entries = list(archive.entries(history, newest, len(history), lambda a, p: show(a, p, each), thinking=False))
    rounds = history.rounds[-draft.policy.tail_rounds :]
    budget = min(budget, most + budget / 2 - sum(map(weigh, entries)))
    older = budget / 3
    for index in range(newest - 1, rounds[0] - 1 if rounds else -1, -1):
        found = list(archive.entries(history, index, index + 1, lambda a, p: show(a, p, older), thinking=False))
        budget -= sum(map(weigh, found))
        if budget < 0:
            break
        entries[:0] = found
    return (
        fence("recent", "".join(entries).rstrip("\n"), note="the latest messages, as text; go on from their end")
        if rounds
        else ""
    )


def _newest_media(draft: Draft, allowance: float) -> tuple[Address, ...]:
    """Images in the newest input, which a quoted tail cannot hold."""
    if not draft.situation.envelope.thinking_opens_turn:
        return ()
    parts = draft.history.parts(draft.history.unsent())
    media = [(address, part) for address, part in parts if part.media and not draft.edit_at(address)]
    return tuple(address for address, _ in media) if sum(part.weight for _, part in media) < allowance / 2 else ()
