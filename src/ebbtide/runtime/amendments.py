"""What a person can do to a plan: pin, carry a branch across, undo, correct."""

import os
from collections.abc import Callable

from msgspec import structs

from ebbtide.carry.ledger import Ledger
from ebbtide.core import identity
from ebbtide.core.conversation import History
from ebbtide.core.draft import Draft
from ebbtide.core.plan import Fold, Plan
from ebbtide.errors import InvalidRequestError, RecallError, StoreError
from ebbtide.levels import branch, pins
from ebbtide.runtime import filing
from ebbtide.runtime.asking import Asker
from ebbtide.runtime.drivers import Steps
from ebbtide.runtime.tracks import NO_PLAN, Track
from ebbtide.store.base import PlanRow, Store

Amend = Callable[[Draft, Track, Asker | None], Steps[None]]


def pinning(text: str | None, index: int | None, pinned: bool) -> Amend:
    target = index if text is None else text
    if (text is None) == (index is None) or type(target) not in (str, int) or not str(target).strip():
        raise InvalidRequestError("give either some text or a message's number")

    def amend(draft: Draft, _: Track, __: Asker | None) -> Steps[None]:
        assert target is not None
        (pins.pin if pinned else pins.unpin)(draft, target)
        yield from ()

    return amend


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
    """The plan that now stands for the history of this handle; with None, the latest of all."""
    row = store.plan(scope, handle)
    if row is None:
        raise RecallError(
            f"No conversation has the handle {handle[:40]!r}: it is wrong, or has expired."
            if handle
            else "Nothing has been compacted yet."
        )
    return store.find_plan([row.key]) or row


def undo(store: Store, row: PlanRow) -> Plan:
    """Take back this plan's last fold or summary, here and in every later plan that still shows it."""
    fold = filing.decode(row).fold
    if fold is None:
        raise RecallError("This conversation has no fold or summary to undo.")
    maker = store.plan(row.scope, fold.handle)
    parent = store.plan(row.scope, maker.parent) if maker and maker.parent else None
    before = filing.decode(parent) if parent else NO_PLAN

    def unfold(plan: Plan) -> Plan | None:
        if plan.fold is None or plan.fold.handle != fold.handle:
            return None
        earlier = before.fold
        if earlier and _same_summary(earlier, plan.fold):  # it may have been corrected since
            earlier = structs.replace(earlier, summary=plan.fold.summary)
        edits = {(e.index, e.position): e for e in (*(e for e in plan.edits if e.level == "spill"), *before.edits)}
        snipped = (gap for gap in before.gaps if gap.start < gap.end)
        return pins.uncovered(
            structs.replace(
                plan,
                fold=earlier,
                edits=tuple(edits[address] for address in sorted(edits)),
                gaps=branch.in_order(dict.fromkeys((*snipped, *plan.gaps))),
                held=True,
            )
        )

    return _revise(store, row, unfold)


def correct(store: Store, row: PlanRow, text: str) -> Plan:
    """Replace the text of this plan's summary, here and in every later plan that still shows it."""
    fold = filing.decode(row).fold
    if fold is None or not fold.summary:
        raise RecallError("This conversation has no summary to correct.")
    if not isinstance(text, str) or not text.strip():
        raise InvalidRequestError("A summary cannot be empty; undo it instead.")

    def reword(plan: Plan) -> Plan | None:
        if plan.fold is None or not _same_summary(fold, plan.fold):
            return None
        return structs.replace(plan, fold=structs.replace(plan.fold, summary=text))

    return _revise(store, row, reword)


def onward(store: Store, row: PlanRow) -> list[PlanRow]:
    """The plans that stand for this history and for those that went on from it, this one first."""
    while (parent := store.plan(row.scope, row.parent)) and parent.key == row.key:
        row = parent
    family = [row]
    standing: dict[bytes, PlanRow] = {}
    for member in family:
        if member.revision >= standing.get(member.key, member).revision:
            standing[member.key] = member
        family += store.successors(member.handle)
    return list(standing.values())


def _same_summary(one: Fold, other: Fold) -> bool:
    return (one.summarised, one.boundary) == (other.summarised, other.boundary)


def _revise(store: Store, row: PlanRow, change: Callable[[Plan], Plan | None]) -> Plan:
    """File a changed plan over each one that the change concerns. Return the one for this row's own history."""
    revised = []
    for old in onward(store, row):
        if plan := change(filing.decode(old)):
            handle = identity.name(os.urandom(10))
            plan = structs.replace(plan, handle=handle, parent=old.handle, revision=old.revision + 1, unsettled=True)
            revised.append(filing.file(store, old.scope, old.key, plan, {}))
        if (plan and revised[-1] is not plan) or not revised:
            raise StoreError("The conversation was compacted again meanwhile. Look at it, and try again.")
    return revised[0]
