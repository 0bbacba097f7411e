"""The ladder: which levels act, in what order, once something is due."""

from collections.abc import Callable, Generator

from msgspec import Struct

from ebbtide.carry.ledger import Ledger
from ebbtide.carry.scene import Reader
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Failure, Reply, Summarise
from ebbtide.core.reach import reached
from ebbtide.core.tail import first_cut, newest_round, trim_tail
from ebbtide.core.tally import lasting_weight
from ebbtide.core.watch import LEAST_COLD_GAIN, LEAST_GAIN, Trigger, Watch
from ebbtide.errors import WindowTooSmallError
from ebbtide.levels import autocompact, eviction, microcompact, reread, snip, spill
from ebbtide.levels.collapse import Extras, collapse

Climb = Generator[Summarise, Reply | Failure, None]

REASONS: dict[Trigger, str] = {
    "manual": "compaction was requested",
    "asked": "the model asked for a fold",
    "overflow": "the provider refused the request as too long",
    "size": "the request holds too many images or bytes",
    "limit": "the view reached the limit",
    "orphan": "a result arrived for a call that was folded",
    "idle": "the conversation was idle, so the cache is cold",
    "cold": "the cache is cold, so a rewrite is free",
    "cost": "carrying the old messages has come to cost more than a rewrite",
    "tight": "the view still did not fit",
    "thinking": "the open turn's thinking cannot be kept",
}
GOAL = 0.7
"""A rewrite leaves the view at most this full, so that the next call does not need another."""
KEPT_ON_REFUSAL = 0.6
"""Raised to the number of refusals: a provider that names no size may be far off, and retries are few."""
NEWEST = 0.75
"""The newest round may fill this much of the room before it is shortened."""
LEAST_FOLD = 700
"""What is set aside for the user's words and the trail, however large the newest round is."""


class Call(Struct, frozen=True, kw_only=True):
    """What the caller of the ladder knows and offers."""

    ledger: Callable[[], Ledger]
    demand: Trigger | None = None
    refusals: int = 0
    idle: float = 0
    fit_only: bool = False
    """The request is itself a summary request."""
    can_summarise: bool = False
    instructions: str = ""
    reader: Reader | None = None
    before_summary: Callable[[str], str] = lambda trigger: ""
    after_summary: Callable[[str], str] = lambda summary: ""


def climb(draft: Draft, call: Call) -> Climb:
    policy = draft.policy
    asked = _take_stock(draft, call)
    if policy.spill and draft.plan.basis.way:
        spill.spill(draft)
    if draft.has_orphan():
        yield from _rewrite(draft, call, "orphan")
    watch = Watch(draft.history, draft.plan, draft.situation)
    watch.settled = draft.base.length == len(draft.history) and bool(draft.base.handle)
    trigger = call.demand or asked or watch.due(draft.history, draft.tokens, call.idle)
    if trigger == "idle":
        if policy.microcompact:
            microcompact.microcompact(draft, 0, REASONS[trigger])
        trigger = watch.due(draft.history, draft.tokens, 0)
    if trigger == "size":
        eviction.evict_media(draft, refused=call.demand == "size")
        freed = draft.events and draft.tokens <= draft.budgets.limit
        trigger = None if freed else "overflow" if call.demand else "limit"
    if call.fit_only and trigger in ("cost", "cold", "asked"):
        trigger = None
    if trigger:
        yield from _rewrite(draft, call, trigger)
    reread.restore(draft)
    if _opens_without_thinking(draft):
        yield from _rewrite(draft, call, "thinking")
    if _could_still_shrink(draft):
        yield from _rewrite(draft, call, "tight")
    _check_fit(draft)


def _take_stock(draft: Draft, call: Call) -> Trigger | None:
    """Act on what has changed since the last plan: the way back, and what the agent has asked for."""
    history, base, toolbox = draft.history, draft.base, draft.situation.toolbox
    trigger: Trigger | None = None
    readable = None
    for address, (_, made) in reversed(history.calls.items()):
        if address[0] < base.length:
            break
        if toolbox.own.get(made.tool) == "compact":
            trigger = "asked"
        elif base.pieces and readable is None:
            readable = reached(history.messages[address[0]].parts[address[1]], made, draft.situation.folder)
    if readable is base.paths_failed:
        draft.change(paths_failed=not readable)
        draft.change(basis=draft.situation.basis(draft.plan))
    if base.pieces and base.basis.way != draft.plan.basis.way:
        draft.redirect()
    if base.unsettled:
        draft.rewrite_from(0)
    if draft.situation.labelled:
        snip.snip_marked(draft, call.ledger())
    return trigger


def _rewrite(draft: Draft, call: Call, trigger: Trigger) -> Climb:
    policy, budgets, reason = draft.policy, draft.budgets, REASONS[trigger]
    goal = budgets.room * GOAL
    if trigger in ("overflow", "tight"):
        goal = min(goal, draft.tally.weight * KEPT_ON_REFUSAL ** max(1, call.refusals))
    elif trigger in ("cost", "cold"):
        goal = min(goal, draft.tally.weight / (1 + (LEAST_GAIN if trigger == "cost" else LEAST_COLD_GAIN)))
    lossless = bool(draft.plan.basis.way)

    most = min(budgets.room * NEWEST, max(budgets.room / 2, budgets.room - LEAST_FOLD))
    newest = _shorten_newest(draft, min(most, goal) if trigger in ("overflow", "tight") else most)
    if trigger in ("limit", "overflow") and draft.events and draft.tally.weight <= goal:
        return
    if trigger == "limit" and not (policy.early and lossless and policy.collapse) and _clearing_suffices(draft, goal):
        return
    level = draft.folding_level()
    if level is None:
        return

    spare = goal * 0.3 if trigger in ("overflow", "tight") else max(goal * 0.3, LEAST_FOLD)
    if trigger != "tight":
        goal = max(goal, min(budgets.room * 0.97, newest + spare))
    quoted = trigger in ("orphan", "thinking", "tight") or newest > goal * 0.9 or _thinking_is_due(draft)
    tail = min(budgets.tail if lossless or policy.tail_tokens else budgets.room * 0.4, (goal - newest) * 0.6)
    rounds = policy.tail_rounds if lossless or policy.tail_rounds == 1 else len(draft.history)
    cut = len(draft.history) if quoted else first_cut(draft, rounds, tail, shrinks=lossless)
    if trigger == "manual" and not quoted and (cut <= draft.plan.cut or not _anything_new(draft, call, cut)):
        cut = max(draft.plan.cut, first_cut(draft, 1, tail, shrinks=False))
    if trigger == "manual" and draft.tokens <= budgets.limit and not _anything_new(draft, call, cut):
        return

    extras = Extras()
    if _summary_is_due(draft, call, trigger):
        if policy.clear_before_summary and policy.microcompact:
            microcompact.microcompact(draft, 0, "old results are cleared before a summary")
        if written := (yield from _summary(draft, call, trigger, cut)):
            extras, level = written, "autocompact"
    elif policy.fold_notes and _may_ask(draft, call) and cut > draft.plan.cut:
        note = yield from autocompact.note(draft, cut)
        extras = Extras(note=note) if isinstance(note, str) else extras
        draft.change(failures=0 if isinstance(note, str) else draft.plan.failures + 1)
    degraded = level == "autocompact" and not extras.summary

    if not quoted:
        cut = trim_tail(draft, cut, tail, reason, shrinks=lossless)
    if cut > draft.plan.cut or extras.summary or draft.tally.weight > goal:
        collapse(
            draft,
            call.ledger(),
            cut,
            goal,
            level=level,
            reason=f"{reason}; folded without a summary" if degraded else reason,
            extras=extras,
            reader=call.reader,
            outcome="degraded" if degraded else "done",
        )
    draft.change(rewritten_at=len(draft.history))


def _shorten_newest(draft: Draft, most: float) -> float:
    """Make the newest round fit, if spilling can. Return its weight."""
    start = newest_round(draft)
    if (weight := draft.tally.since(start)) > most and draft.policy.spill:
        spill.squeeze(draft, start, len(draft.history), weight - most * 0.85, "the newest input does not fit")
    return draft.tally.since(start)


def _clearing_suffices(draft: Draft, goal: float) -> bool:
    """Try the levels that keep every message in its place."""
    policy = draft.policy
    if policy.snip:
        snip.snip(draft, 0)
    excess = draft.tally.weight - goal
    if excess > 0 and policy.microcompact and not (policy.clear_before_summary and policy.autocompact):
        if not draft.folding_level() or microcompact.could_free(draft, 0) >= excess:
            lossless = bool(draft.plan.basis.way)
            microcompact.microcompact(draft, 0, REASONS["limit"], float("inf") if lossless else excess)
    return draft.tally.weight <= goal


def _anything_new(draft: Draft, call: Call, cut: int) -> bool:
    fold = draft.plan.fold
    if fold is None:
        return cut > 0 and draft.tally.weight - draft.tally.since(cut) > 400
    summarises = draft.policy.autocompact and call.can_summarise
    grown = cut > fold.end and fold.made_at < len(draft.history)
    return grown or (summarises and (fold.summarised < fold.end or bool(call.instructions)))


def _may_ask(draft: Draft, call: Call) -> bool:
    return call.can_summarise and not call.fit_only and draft.plan.failures < draft.policy.breaker_failures


def _summary_is_due(draft: Draft, call: Call, trigger: Trigger) -> bool:
    policy, fold = draft.policy, draft.plan.fold
    if not policy.autocompact or trigger in ("overflow", "tight", "orphan", "thinking"):
        return False
    if trigger == "manual":
        return call.can_summarise
    outgrown = fold is not None and fold.recorded > min(policy.record_tokens, 1.5 * draft.budgets.room)
    return _may_ask(draft, call) and not policy.drop_oldest and (outgrown or not policy.collapse)


def _summary(
    draft: Draft, call: Call, trigger: Trigger, cut: int
) -> Generator[Summarise, Reply | Failure, Extras | None]:
    manual = trigger == "manual"
    kind = "manual" if manual else "auto"
    extra = "\n".join(filter(None, (call.instructions, call.before_summary(kind))))
    before = draft.meter.expect(draft.situation.envelope.weight + draft.opening_weight)
    summary = yield from autocompact.summarise(draft, cut, extra, automatic=not manual)
    if isinstance(summary, Failure):
        failures = draft.plan.failures + 1
        opens = "; no more are tried in this conversation" if failures == draft.policy.breaker_failures else ""
        reason = f"the summary failed: {summary.reason}{opens}"
        draft.commit("autocompact", reason, (draft.plan.cut, cut), (), "failed", failures=failures)
        return None
    draft.change(failures=0)
    boundary = f"A summary ({kind}) was written at message #{len(draft.history) - 1}, with {before:,} tokens in view."
    return Extras(summary, boundary, hook_output=call.after_summary(summary))


def _thinking_is_due(draft: Draft) -> bool:
    """With manual thinking a tool loop must open with its thinking, which no rewrite leaves valid."""
    return draft.situation.envelope.thinking_opens_turn and draft.history.mid_turn()


def _opens_without_thinking(draft: Draft) -> bool:
    reply = draft.history.unsent() - 1
    return reply >= draft.plan.cut and draft.plan.drops_thinking(reply) and _thinking_is_due(draft)


def _could_still_shrink(draft: Draft) -> bool:
    """A rewrite aims by estimates, and may miss."""
    if draft.tokens <= draft.budgets.ceiling:
        return False
    fixed = draft.situation.envelope.weight + lasting_weight(draft.history, 0, len(draft.history))
    return draft.meter.expect(fixed) < draft.budgets.limit


def _check_fit(draft: Draft) -> None:
    budgets, envelope = draft.budgets, draft.situation.envelope
    if draft.tokens <= budgets.ceiling:
        return
    density = draft.plan.density
    counted = envelope.max_output if draft.situation.model.counts_output else 0
    fixed = {
        "the system prompt and tools": envelope.weight * density,
        "mid-conversation system messages": lasting_weight(draft.history, 0, len(draft.history)) * density,
        "pinned text": sum(len(pin.text) for pin in draft.plan.pins) / 3,
        "the requested output": counted,
    }
    if draft.tokens + counted > budgets.window and draft.folding_level():
        sizes = ", ".join(f"{name} about {size:,.0f}" for name, size in fixed.items() if size >= 1)
        raise WindowTooSmallError(
            f"a window of {budgets.window:,} tokens is too small: what is never compacted ({sizes or 'notices'}) "
            f"and the shortest view of the messages come to about {draft.tokens + counted:,}"
        )
