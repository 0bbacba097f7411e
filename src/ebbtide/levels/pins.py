"""Pins: text that stays in every later view of a conversation."""

from msgspec import structs

from ebbtide.core import archive
from ebbtide.core.draft import Draft
from ebbtide.core.plan import Gap, Pin, Plan
from ebbtide.core.text import fence
from ebbtide.errors import InvalidRequestError
from ebbtide.levels import branch

IN_A_NOTE = -2
"""The index of a pinned text that is in no message in view. A note of its own shows it, and notes outlive folds."""


def pin(draft: Draft, target: str | int) -> None:
    """Pin a text, or the message with this number."""
    wanted, plan = _pin_of(draft, target), draft.plan
    if any(other.text == wanted.text for other in plan.pins):
        return
    draft.change(pins=(*plan.pins, wanted))
    if wanted.index == IN_A_NOTE:
        at = branch.place(draft, len(draft.history))
        draft.change(gaps=branch.in_order((*plan.gaps, Gap(at, at, _note(wanted)))))
        if at < draft.history.unsent():
            draft.rewrite_from(at)
    elif wanted.index < plan.cut:
        draft.rewrite_from(0)
    else:
        freed = uncovered(draft.plan)
        if starts := [e.index for e in set(plan.edits) - set(freed.edits)] + [
            gap.start for gap in set(plan.gaps) - set(freed.gaps)
        ]:
            draft.change(edits=freed.edits, gaps=freed.gaps)
            draft.rewrite_from(min(starts))


def unpin(draft: Draft, target: str | int) -> None:
    text, plan = _pin_of(draft, target).text, draft.plan
    found = next((other for other in plan.pins if other.text == text), None)
    if found is None:
        raise InvalidRequestError("that text is not pinned" if text == target else f"message {target} is not pinned")
    notes = [gap for gap in plan.gaps if gap.text == _note(found)]
    draft.change(
        pins=tuple(other for other in plan.pins if other is not found),
        gaps=tuple(gap for gap in plan.gaps if gap not in notes),
    )
    if (start := notes[0].start if notes else found.index) < plan.cut:
        draft.rewrite_from(0)
    elif notes:
        draft.rewrite_from(start)


def uncovered(plan: Plan) -> Plan:
    """The plan without the stand-ins and snips that hide a pinned message."""
    pinned = {each.index for each in plan.pins}
    return structs.replace(
        plan,
        edits=tuple(edit for edit in plan.edits if edit.index not in pinned),
        gaps=tuple(gap for gap in plan.gaps if not any(gap.start <= index < gap.end for index in pinned)),
    )


def inherited(plan: Plan, lost: Plan) -> Plan:
    """The plan with the pins of one that is no longer in the store."""
    texts = {_note(each) for each in (*plan.pins, *lost.pins)}
    gaps = [*(gap for gap in plan.gaps if gap.text not in texts), *(gap for gap in lost.gaps if gap.text in texts)]
    return uncovered(structs.replace(plan, pins=lost.pins, gaps=branch.in_order(gaps)))


def _pin_of(draft: Draft, target: str | int) -> Pin:
    history = draft.history
    if isinstance(target, str):
        holders = (
            address[0]
            for address, part in draft.in_view(0)
            if part.kind in ("text", "result") and target in part.text and not draft.edit_at(address)
        )
        return Pin(target, next(holders, IN_A_NOTE))
    if not -len(history) <= target < len(history):
        raise InvalidRequestError(f"there is no message {target}: the history has {len(history)}")
    index = target % len(history)
    entries = archive.entries(history, index, index + 1, lambda _, part: archive.body(part), thinking=False)
    return Pin("".join(entries).rstrip("\n"), index)


def _note(pinned: Pin) -> str:
    return fence("pinned", pinned.text)
