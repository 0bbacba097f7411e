"""The recent tail: where a fold stops, and how the rounds after that are brought within their budget."""

from ebbtide.core.draft import Draft
from ebbtide.levels import microcompact, snip, spill


def newest_round(draft: Draft) -> int:
    rounds = draft.history.rounds
    return max(draft.plan.cut, rounds[-1] if rounds else 0)


def first_cut(draft: Draft, rounds: int, tail: float, shrinks: bool) -> int:
    """The earliest of the last `rounds` rounds from which the tail can be brought within its budget."""
    newest, gaps = newest_round(draft), draft.plan.gaps
    cuts = [
        index
        for index in draft.history.rounds[-rounds:]
        if index >= draft.plan.cut and not any(gap.start < index < gap.end for gap in gaps)
    ]
    over = {cut: draft.tally.since(cut) - draft.tally.since(newest) - tail for cut in cuts}
    for cut in cuts:
        if over[cut] <= 0 or (shrinks and over[cut] <= _shrinkable(draft, cut, newest)):
            return cut
    return newest


def _shrinkable(draft: Draft, start: int, end: int) -> float:
    if not draft.policy.spill:
        return microcompact.could_free(draft, start) if draft.policy.microcompact else 0
    return spill.could_free(draft, start, end)


def trim_tail(draft: Draft, cut: int, tail: float, reason: str, shrinks: bool) -> int:
    """Bring the rounds between the cut and the newest within their budget, and return where they then begin."""
    newest = newest_round(draft)

    def excess() -> float:
        return draft.tally.since(cut) - draft.tally.since(newest) - tail

    if shrinks and excess() > 0:
        if draft.policy.snip:
            snip.snip(draft, cut)
        if draft.policy.microcompact and excess() > 0:
            microcompact.microcompact(draft, cut, reason, excess())
        if draft.policy.spill and excess() > 0:
            spill.squeeze(draft, cut, newest, excess(), reason, repeatable_only=True)
    if excess() <= tail * 0.1:
        return cut
    return max(cut, first_cut(draft, draft.policy.tail_rounds, tail, shrinks=False))
