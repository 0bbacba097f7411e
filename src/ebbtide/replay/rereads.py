"""What the agent would have had to read again, because its next action rests on something that left the view."""

from ebbtide.core import archive, notices
from ebbtide.core.conversation import History
from ebbtide.core.plan import Plan
from ebbtide.core.prices import Prices
from ebbtide.replay.billing import Bill, through_cache
from ebbtide.replay.tape import Tape

CALL_TOKENS = 100
"""What the model writes to ask for something."""


class Rereads:
    """Bills one run. A re-read is a call of its own, and what it fetches is carried until the next rewrite."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._plan, self._stand_ins = Plan(), ""
        self._hidden: set[tuple[int, int]] = set()
        self._fetched: dict[str, float] = {}
        self.count = 0

    def charge(self, number: int, plan: Plan, prompt: int, warm: bool, prices: Prices) -> float:
        if plan is not self._plan:
            self._follow(plan)
        if not plan.pieces:
            return 0
        carried = round(sum(self._fetched.values()) * self._tape.ratio)
        cost = carried * (prices.read if warm else prices.write)
        missing = {
            need.path: need.weight
            for need in self._tape.needs[number]
            if self._fetched.get(need.path, 0) < need.weight
            if not all(self._in_view(text, self._tape.history, self._tape.starts[number]) for text in need.texts)
        }
        if missing:
            self._fetched |= missing
            self.count += 1
            held, fetched = prompt + carried, round(sum(missing.values()) * self._tape.ratio)
            usage = through_cache(held + CALL_TOKENS + fetched, held, CALL_TOKENS, prices)
            cost += Bill.of(usage, prices).total
        return cost

    def _follow(self, plan: Plan) -> None:
        if plan.cut != self._plan.cut:
            self._fetched = {}
        blocks = [block.text for part in notices.preface(plan) for block in part]
        edits = [notices.edit_text(plan, edit) for edit in plan.edits]
        self._plan, self._stand_ins = plan, "\n".join([*blocks, *edits, *(gap.text for gap in plan.gaps)])
        self._hidden = {(edit.index, edit.position) for edit in plan.edits}

    def _in_view(self, text: str, history: History, length: int) -> bool:
        for index in range(length - 1, self._plan.cut - 1, -1):
            if not self._plan.hides(index):
                for position, part in enumerate(history.messages[index].parts):
                    if (index, position) not in self._hidden and text in archive.body(part):
                        return True
        return text in self._stand_ins
