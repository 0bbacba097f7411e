"""What a person can do to a plan: pin, carry a branch across, undo, correct."""

import os
from collections.abc import Callable

from msgspec import structs

from ebbtide.carry.ledger import Ledger
from ebbtide.core import archive, identity
from ebbtide.core.conversation import History
from ebbtide.core.draft import Draft
from ebbtide.core.plan import Gap, Pin, Plan
from ebbtide.errors import InvalidRequestError, RecallError
from ebbtide.levels import branch
from ebbtide.runtime import filing
from ebbtide.runtime.asking import Asker
from ebbtide.runtime.drivers import Steps
from ebbtide.runtime.tracks import NO_PLAN, Track
from ebbtide.store.base import PlanRow, Store

Amend = Callable[[Draft, Track, Asker | None], Steps[None]]


def pinning(text: str | None, index: int | None, pinned: bool) -> Amend:
    if (text is None) == (index is None) or (text is not None and not text.strip()):
        raise InvalidRequestError("give either some text or a message's number")

    def amend(draft: Draft, _: Track, __: Asker | None) -> Steps[None]:
        pin = Pin(text) if text is not None else _message_pin(draft.history, index or 0)
        plan = draft.plan
        if (pin in plan.pins) != pinned:
            draft.change(pins=(*plan.pins, pin) if pinned else tuple(other for other in plan.pins if other != pin))
            messages = draft.history.messages
            covered = [
                e for e in plan.edits if e.index == pin.index or pin.text in messages[e.index].parts[e.position].text
            ]
            if pinned and covered:
                draft.change(edits=tuple(edit for edit in plan.edits if edit not in covered))
                draft.rewrite_from(covered[0].index)
            if pinned and (gaps := [gap for gap in plan.gaps if gap.start <= pin.index < gap.end]):
                draft.change(gaps=tuple(gap for gap in plan.gaps if gap not in gaps))
                draft.rewrite_from(gaps[0].start)
            if plan.fold and pin.index < plan.cut:
                draft.rewrite_from(0)
        yield from ()

    return amend


def _message_pin(history: History, index: int) -> Pin:
    if not -len(history) <= index < len(history):
        raise InvalidRequestError(f"there is no message {index}: the history has {len(history)}")
    index %= len(history)
    entries = archive.entries(history, index, index + 1, lambda _, part: archive.body(part), thinking=False)
    return Pin("".join(entries).rstrip("\n"), index)


def branching(left: History, left_plan: Plan, instructions: str) -> Amend:
    def amend(draft: Draft, track: Track, asker: Asker | None) -> Steps[None]:
        ledger = Ledger(draft.situation.toolbox, draft.situation.folder)
        steps = branch.carry_across(draft, left, left_plan, ledger, instructions, asker is not None)
        try:
            ask = next(steps)
            while asker:
                ask = steps.send((yield from asker.ask(ask)))
        except StopIteration:
            return

    return amend


def newest(store: Store, scope: str | None, handle: str | None) -> PlanRow:
    """The latest plan that descends from this one; with no handle, the latest of all."""
    row = store.plan(scope, handle)
    if row is None:
        raise RecallError(f"no plan has the handle {handle!r}" if handle else "nothing has been compacted yet")
    while later := store.successor(row.handle):
        row = later
    return row


def undo(store: Store, row: PlanRow) -> Plan:
    """File a plan that takes back the last fold or summary."""
    plan = filing.decode(row)
    if plan.fold is None:
        raise RecallError("this conversation has no fold or summary to undo")
    maker = store.plan(row.scope, plan.fold.handle)
    parent = store.plan(row.scope, maker.parent) if maker and maker.parent else None
    before = filing.decode(parent) if parent else NO_PLAN
    edits = {(e.index, e.position): e for e in (*(e for e in plan.edits if e.level == "spill"), *before.edits)}
    gaps: dict[Gap, None] = dict.fromkeys(sorted((*before.gaps, *plan.gaps), key=lambda gap: (gap.start, gap.end)))
    edited = tuple(edits[address] for address in sorted(edits))
    return _revise(store, row, structs.replace(plan, fold=before.fold, edits=edited, gaps=tuple(gaps), held=True))


def correct(store: Store, row: PlanRow, text: str) -> Plan:
    """File a plan whose summary is this text."""
    plan = filing.decode(row)
    if plan.fold is None or not plan.fold.summary:
        raise RecallError("this conversation has no summary to correct")
    if not text.strip():
        raise InvalidRequestError("a summary cannot be empty; undo it instead")
    return _revise(store, row, structs.replace(plan, fold=structs.replace(plan.fold, summary=text)))


def _revise(store: Store, row: PlanRow, plan: Plan) -> Plan:
    handle = identity.name(os.urandom(10))
    revised = structs.replace(plan, handle=handle, parent=row.handle, revision=row.revision + 1, unsettled=True)
    return filing.file(store, row.scope, row.key, revised, {})
