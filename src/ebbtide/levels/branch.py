"""Branch summaries: what was tried on a branch that is being left crosses to the one that goes on."""

from collections.abc import Generator, Iterable

from ebbtide.carry import words
from ebbtide.carry.ledger import Ledger
from ebbtide.carry.scene import Scene
from ebbtide.carry.trail import trail
from ebbtide.core import notices
from ebbtide.core.conversation import History
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Failure, Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.plan import Gap, Plan
from ebbtide.core.text import fence, shorten
from ebbtide.levels import autocompact

MOST_WEIGHT = 3_000
OPENING = "[ebbtide] Another branch of this conversation was tried and left. This is background, not a request."


def carry_across(
    draft: Draft, left: History, left_plan: Plan, ledger: Ledger, instructions: str, can_summarise: bool
) -> Generator[Summarise, Reply | Failure, None]:
    fork = sum(ours == theirs for ours, theirs in zip(draft.history.keys, left.keys, strict=False)) - 1
    if fork == len(left):
        return
    ref = draft.keep_span(fork, len(left), left)
    if any(ref in gap.refs for gap in draft.plan.gaps):
        return
    budget = min(MOST_WEIGHT, draft.budgets.room * 0.1)
    ledger.advance(left, fork)
    scene = Scene(left, ledger, draft.policy, len(left), frozenset(), None)

    outgrown = _outgrown(_notes(draft.plan), budget)
    earlier = [*outgrown, *(gap for gap in _notes(left_plan) if gap not in draft.plan.gaps)]
    changed = {path for gap in earlier for path in gap.changed} | {f.path for f in ledger.files.all if f.changed}
    read = ({path for gap in earlier for path in gap.read} | {f.path for f in ledger.files.all if f.read}) - changed
    draft.adopt(piece for piece in left_plan.pieces if piece.kind == "other" and "branch" in piece.label)
    retold = "\n\n".join(notices.gap_text(draft.plan, gap) for gap in earlier)
    refs = (ref, draft.keep(retold, "other", "notes on earlier branches", fork, fork)) if earlier else (ref,)

    summary: str | Failure = ""
    if can_summarise:
        extra = f"This is a branch that is being left for another: say what was tried and learned. {instructions}"
        summary = yield from autocompact.summarise_span(draft, left, fork, len(left), extra, int(budget))
    written = summary if isinstance(summary, str) else ""
    listed = "\n".join(
        f"{name}: {', '.join(sorted(paths))}" for name, paths in (("changed", changed), ("read", read)) if paths
    )
    sections = (
        OPENING,
        written and fence("summary", shorten(written, budget), by="a model"),
        words.record(scene, fork, budget * 0.3, budget),
        "" if written else trail(scene, budget * 0.7, budget),
        listed and fence("files", shorten(listed, budget / 2), note="on all the branches left" if earlier else ""),
    )
    at = place(draft, fork)
    note = Gap(at, at, "\n".join(filter(None, sections)), refs, tuple(sorted(read)), tuple(sorted(changed)))
    first = min(gap.start for gap in (note, *outgrown))
    draft.commit(
        "autocompact" if written else "collapse",
        "a branch was left",
        (0 if first < draft.plan.cut else first, at),
        refs,
        "degraded" if can_summarise and not written else "done",
        gaps=in_order((*(gap for gap in draft.plan.gaps if gap not in outgrown), note)),
    )


def _notes(plan: Plan) -> list[Gap]:
    return [gap for gap in plan.gaps if gap.text.startswith(OPENING)]


def _outgrown(notes: list[Gap], budget: float) -> list[Gap]:
    """No fold removes a note, so all but the newest few give way to the next one."""
    for count in range(len(notes), 0, -1):
        if (budget := budget - weigh(notes[count - 1].text)) < 0:
            return notes[:count]
    return []


def in_order(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    return tuple(sorted(gaps, key=lambda gap: (gap.start, gap.end)))


def place(draft: Draft, start: int) -> int:
    """The first place from `start` on where a user-role note breaks no rule."""
    history, messages = draft.history, draft.history.messages
    for index in range(max(start, draft.plan.cut), len(messages) + 1):
        if index and messages[index - 1].role == "system":
            continue
        if any(gap.start < index < gap.end for gap in draft.plan.gaps):
            continue
        if index == len(messages):
            kinds = [part.kind for _, part in history.parts(max(history.rounds, default=0))]
            if kinds.count("call") <= kinds.count("result"):
                return index
        elif index in history.rounds or (
            messages[index].role == "user" and all(part.kind != "result" for part in messages[index].parts)
        ):
            return index
    return history.rounds[-1] if history.rounds else 0
