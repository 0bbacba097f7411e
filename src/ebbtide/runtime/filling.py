"""What fills a view: its weight by kind, kept up as the history grows."""

from ebbtide.core.conversation import Address, Envelope, History, Part
from ebbtide.core.plan import Plan
from ebbtide.core.tally import Tally
from ebbtide.core.text import encodable

CARRY, RESULTS = "carry-over", "results: "
STAND_IN_WEIGHT = 100


class Filling:
    def __init__(self, plan: Plan, tally: Tally) -> None:
        self.plan, self.length = plan, plan.cut
        self.weights = {CARRY: tally.sums[0]}
        self._edited = {(edit.index, edit.position) for edit in plan.edits}

    def advance(self, history: History, tally: Tally, length: int) -> "Filling":
        """The tally says what each message weighs in view, and its parts share that."""
        weights, sums, cut = self.weights, tally.sums, tally.cut
        for index in range(self.length, length):
            message, weight = history.messages[index], sums[index + 1 - cut] - sums[index - cut]
            if message.lasting == "checkpoint":
                weights.clear()
                weights[CARRY] = sums[index + 1 - cut]
            elif self.plan.hides(index):
                weights[CARRY] += weight
            else:
                shares = [
                    STAND_IN_WEIGHT if (index, position) in self._edited else part.weight
                    for position, part in enumerate(message.parts)
                ]
                scale = weight / (sum(shares) or 1)
                for position, part in enumerate(message.parts):
                    kind = _kind(history, (index, position), part)
                    weights[kind] = weights.get(kind, 0) + shares[position] * scale
        self.length = length
        return self

    def within(self, envelope: Envelope) -> dict[str, int]:
        """The whole prompt. System messages in mid-conversation count with the system prompt."""
        tools = envelope.tools_weight
        weights = {**self.weights, "tools": tools, "system": self.weights.get("system", 0) + envelope.weight - tools}
        return {kind: round(weight) for kind, weight in weights.items() if weight >= 1}


def _kind(history: History, address: Address, part: Part) -> str:
    if part.kind != "result":
        return history.messages[address[0]].role
    call = history.call_for(address)
    return RESULTS + (encodable(call.tool[:80]) if call else "unknown")
