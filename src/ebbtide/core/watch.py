"""When to act. This runs before every call, so it looks only at what is new."""

from bisect import bisect_left
from math import sqrt
from typing import Literal

from ebbtide.core.conversation import History, Part
from ebbtide.core.plan import Plan
from ebbtide.core.reach import reached
from ebbtide.core.situation import Situation
from ebbtide.core.tally import Tally
from ebbtide.levels.reread import is_stub

Trigger = Literal["manual", "asked", "overflow", "size", "limit", "orphan", "idle", "cold", "cost", "thinking", "tight"]

LEAST_GAIN = 0.35
"""A warm rewrite must free this share of what it keeps, so that rewrites stay rare at any price."""
LEAST_COLD_GAIN = 0.1
SHORT = 32_000
"""A conversation this short may end before a rewrite has paid, so its warm cache is left alone."""
FORGETTING = 1.8
"""A fold also costs whatever the agent then misses, so it must pay for its rewrite this many times over."""
LEAST_CARRY, CARRIED = 2000, 0.2
"""What a fold is expected to add to the carry-over: a fixed weight, and a share of what it folds."""


class Watch:
    """Watches one history under one plan.

    Whether a fold pays is worked out from the history and the plan alone, so every process comes to the same answer.
    """

    __slots__ = ("_rent", "_seen", "basis", "budgets", "early", "notable", "plan", "settled", "situation", "tally")

    def __init__(self, history: History, plan: Plan, situation: Situation) -> None:
        self.plan, self.situation = plan, situation
        self.basis = situation.basis(plan)
        self.budgets = situation.budgets(plan)
        self.tally = Tally(history, plan)
        policy = situation.policy
        self.early = policy.early and policy.collapse and bool(self.basis.way) and not plan.held
        self.notable = plan.unsettled or bool(plan.pieces and plan.basis.way != self.basis.way)
        """Something needs the ladder's attention, whatever the size of the view."""
        self._rent = 0.0
        self._seen = max(plan.cut, plan.rewritten_at)
        self.advance(history)

    def advance(self, history: History) -> None:
        self.tally.advance(history)
        messages, batch = history.messages, 0
        for index in range(self._seen, len(messages)):
            message = messages[index]
            if message.role == "assistant":
                batch = 0
                if self.early and index and messages[index - 1].role != "assistant":
                    self._rent += max(0.0, self._prospect(history, index)[0])
            if index >= self.plan.length:
                for position, part in enumerate(message.parts):
                    if part.kind == "result":
                        batch += len(part.text)
                        self.notable |= self._remarkable(part, history.calls.get((index, position)))
                    elif part.kind == "text" and message.role == "user":
                        batch += len(part.text)
        self._seen = len(messages)
        self.settled = self.plan.length == len(messages)
        """This very history has been decided on."""
        self.notable |= batch > self.budgets.spill_chars and self.situation.policy.spill and bool(self.basis.way)

    def _remarkable(self, result: Part, called: tuple[int, Part] | None) -> bool:
        if called is None:
            return False
        index, call = called
        plan, situation = self.plan, self.situation
        if situation.toolbox.own.get(call.tool) in ("snip", "compact") or (index < plan.length and plan.hides(index)):
            return True
        return bool(plan.pieces) and (is_stub(result) or reached(result, call, situation.folder) is plan.paths_failed)

    def _prospect(self, history: History, length: int) -> tuple[float, float]:
        """What a fold of the first `length` messages would free, and what it would keep."""
        tally, rounds = self.tally, history.rounds
        count = bisect_left(rounds, length)
        if not count:
            return 0, 0
        sums, cut = tally.sums, tally.cut
        weight = sums[length - cut]
        newest = weight - sums[max(0, rounds[count - 1] - cut)]
        tail = weight - sums[max(0, rounds[max(0, count - self.situation.policy.tail_rounds)] - cut)]
        tail = max(newest, min(tail, self.budgets.tail + newest))
        folded = weight - tail - sums[0]
        kept = tail + max(sums[0], min(self.budgets.carry, sums[0] + LEAST_CARRY + folded * CARRIED))
        return weight - kept, kept

    def due(self, history: History, tokens: int, idle: float) -> Trigger | None:
        """Why the view should be rewritten now, if it should. `idle` is the time since the last call."""
        situation, tally = self.situation, self.tally
        policy = situation.policy
        if tally.media and (
            tally.media > situation.envelope.max_media or tally.media_bytes > situation.envelope.max_bytes
        ):
            return "size"
        if policy.collapse_at is None or not policy.collapse:
            if tokens > self.budgets.limit:
                return "limit"
        elif tokens > self.budgets.usable * policy.collapse_at and (
            tokens > self.budgets.usable * (policy.collapse_forced_at or 0) or not history.mid_turn()
        ):
            return "limit"
        if self.settled:
            return None
        if policy.clear_after_idle is not None and idle > policy.clear_after_idle and self.basis.way:
            return "idle"
        if not self.early:
            return None
        prices = situation.model.prices
        if idle > prices.cache_seconds:
            gain, kept = self._prospect(history, len(history.messages))
            return "cold" if gain > kept * LEAST_COLD_GAIN > 0 else None
        if not self._rent or history.sums[-1] < SHORT:
            return None
        gain, kept = self._prospect(history, len(history.messages))
        if gain <= kept * LEAST_GAIN:
            return None
        return "cost" if self._rent + gain >= self._price(kept, tokens) else None

    def _price(self, kept: float, tokens: int) -> float:
        """What a rewrite costs, as weight read from the cache."""
        prices = self.situation.model.prices
        dearer = prices.factor(tokens)
        return FORGETTING * (prices.write - prices.read) * (kept - self.tally.stable) / max(prices.read * dearer, 1e-9)

    def headroom(self, history: History, length: int, tokens: int) -> int:
        """About how many more tokens until a rewrite is due, if the cache stays warm and the pace stays the same."""
        most = max(0, self.budgets.limit - tokens)
        if not (self.early and (rounds := bisect_left(history.rounds, length))):
            return most
        gain, kept = self._prospect(history, length)
        growth = max(1.0, history.sums[length] / rounds) * (1 - CARRIED)
        unpaid = max(0.0, self._price(kept, tokens) - self._rent - max(0.0, gain))
        due_at = max(sqrt(max(0.0, gain) ** 2 + 2 * growth * unpaid), kept * LEAST_GAIN)
        return min(
            most, round(max(0.0, (due_at - gain) / (1 - CARRIED), SHORT - history.sums[length]) * self.plan.density)
        )
