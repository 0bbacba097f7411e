"""Branch summaries: what was tried on a branch that is being left crosses to the one that goes on."""

from collections.abc import Generator

from ebbtide.carry import words
from ebbtide.carry.ledger import Ledger
from ebbtide.carry.scene import Scene
from ebbtide.carry.trail import trail
from ebbtide.core.conversation import History
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Failure, Reply, Summarise
from ebbtide.core.plan import Gap, Plan
from ebbtide.core.text import fence, shorten
from ebbtide.levels import autocompact

MOST_WEIGHT = 3_000


def carry_across(
    draft: Draft, left: History, left_plan: Plan, ledger: Ledger, instructions: str, can_summarise: bool
) -> Generator[Summarise, Reply | Failure, None]:
    history = draft.history
    fork = sum(ours == theirs for ours, theirs in zip(history.keys, left.keys, strict=False)) - 1
    if fork == len(left):
        return
    refs = (draft.keep_span(fork, len(left), left),)
    if any(gap.refs == refs for gap in draft.plan.gaps):
        return
    budget = min(MOST_WEIGHT, draft.budgets.room * 0.1)
    ledger.advance(left, fork)
    scene = Scene(left, ledger, draft.policy, len(left), frozenset(), None)
    earlier = [gap for gap in left_plan.gaps if gap.start == gap.end and gap not in draft.plan.gaps]
    changed = {path for gap in earlier for path in gap.changed} | {f.path for f in ledger.files.all if f.changed}
    read = ({path for gap in earlier for path in gap.read} | {f.path for f in ledger.files.all if f.read}) - changed

    summary: str | Failure = ""
    if can_summarise:
        extra = f"This is a branch that is being left for another: say what was tried and learned. {instructions}"
        summary = yield from autocompact.summarise_span(draft, left, fork, len(left), extra, int(budget))
    written = isinstance(summary, str) and bool(summary)
    listed = "\n".join(
        f"{name}: {', '.join(sorted(paths))}" for name, paths in (("changed", changed), ("read", read)) if paths
    )
    sections = (
        "[ebbtide] Another branch of this conversation was tried and left. This is background, not a request.",
        fence("summary", shorten(summary, budget), by="a model") if isinstance(summary, str) and summary else "",
        words.record(scene, fork, budget * 0.3, budget),
        "" if written else trail(scene, budget * 0.7, budget),
        listed and fence("files", shorten(listed, budget)),
    )
    at = _place(draft, fork)
    gap = Gap(at, at, "\n".join(filter(None, sections)), refs, tuple(sorted(read)), tuple(sorted(changed)))
    gaps = tuple(sorted((*draft.plan.gaps, gap), key=lambda gap: (gap.start, gap.end)))
    outcome = "degraded" if can_summarise and not written else "done"
    draft.commit("autocompact" if written else "collapse", "a branch was left", (at, at), refs, outcome, gaps=gaps)  # type: ignore[arg-type]


def _place(draft: Draft, fork: int) -> int:
    """The first place from the fork on where a user-role note breaks no rule."""
    history, messages = draft.history, draft.history.messages
    for index in range(max(fork, draft.plan.cut), len(messages) + 1):
        if index and messages[index - 1].role == "system":
            continue
        if any(gap.start < index < gap.end for gap in draft.plan.gaps):
            continue
        if index == len(messages):
            if not any(part.kind == "call" for part in messages[-1].parts):
                return index
        elif index in history.rounds or (
            messages[index].role == "user" and all(part.kind != "result" for part in messages[index].parts)
        ):
            return index
    return history.rounds[-1] if history.rounds else 0
