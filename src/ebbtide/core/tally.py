"""The weight of the view that a plan makes of a history, kept up as the history grows."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from ebbtide.core import notices
from ebbtide.core.conversation import RESULT_FRAME, Address, History, Part
from ebbtide.core.estimate import weigh
from ebbtide.core.plan import Plan


def survivors(history: History, start: int, end: int) -> list[int]:
    """The messages of a removed span that stay: the newest checkpoint, each instruction once, every change of state."""
    lasting: dict[object, int] = {}
    change: tuple[bytes, int] = b"", 0
    for index in history.lasting:
        if start <= index < end:
            message = history.messages[index]
            if message.lasting == "checkpoint":
                lasting[None] = index
            elif all(part.kind == "text" for part in message.parts):
                lasting[message.digest()] = index
            else:  # a tool may be added, removed and added again
                change = change if (digest := message.digest()) == change[0] else (digest, index)
                lasting[change] = index
    return sorted(lasting.values())


class Tally:
    __slots__ = ("_checkpoint", "cut", "media", "media_bytes", "preface", "stable", "sums")

    def __init__(self, history: History, plan: Plan) -> None:
        stable, changing = notices.preface(plan)
        self.cut, self._checkpoint = plan.cut, -1
        self.stable = sum(block.weight for block in stable)
        self.preface = self.stable + sum(block.weight for block in changing)
        self.preface += sum(history.messages[i].parts[p].weight for i, p in plan.fold.media) if plan.fold else 0
        self.sums = [self.preface + lasting_weight(history, 0, self.cut)]
        """sums[n - cut] is the weight of the view of the first n messages."""
        self.media = self.media_bytes = 0
        weights = history.weights[self.cut : plan.length]
        hidden: set[int] = set()
        notes: defaultdict[int, float] = defaultdict(float)
        for gap in plan.gaps:
            if gap.start >= self.cut:
                hidden.update(range(gap.start, gap.end))
                weights[gap.start - self.cut : gap.end - self.cut] = [0.0] * (gap.end - gap.start)
                notes[gap.start] += weigh(notices.gap_text(plan, gap)) + lasting_weight(history, gap.start, gap.end)
        edits = {(edit.index, edit.position): edit for edit in plan.edits}
        for (index, position), edit in edits.items():
            if index >= self.cut and index not in hidden:
                part = history.messages[index].parts[position]
                weights[index - self.cut] += weigh(notices.edit_text(plan, edit)) + RESULT_FRAME - part.weight
        for start, end in plan.unthought:
            for index, position in _between(history.thoughts, max(start, self.cut), min(end, plan.length)):
                if index not in hidden:
                    weights[index - self.cut] -= history.messages[index].parts[position].weight
        for index, weight in notes.items():
            if index < plan.length:
                weights[index - self.cut] += weight
        shown = _between(history.media, self.cut, plan.length)
        self._add(history, weights, [at for at in shown if at not in edits and at[0] not in hidden])
        self.sums[-1] += notes[plan.length]
        self.advance(history)

    def advance(self, history: History) -> None:
        sums = self.sums
        start = self.cut + len(sums) - 1
        if history.lasting or history.media:
            self._add(history, history.weights[start:], _between(history.media, start, len(history)))
        else:
            for weight in history.weights[start:]:
                sums.append(sums[-1] + weight)

    def _add(self, history: History, weights: list[float], media: list[Address]) -> None:
        sums = self.sums
        start = self.cut + len(sums) - 1
        sums[-1:] = accumulate(weights, initial=sums[-1])
        for index in history.lasting[bisect_left(history.lasting, start) :] if history.lasting else ():
            # A provider ignores all that precedes its own checkpoint.
            if index < start + len(weights) and history.messages[index].lasting == "checkpoint":
                self._checkpoint = index
                sums[index - self.cut + 1 :] = accumulate(weights[index - start :])
        for index, position in media:
            part = history.messages[index].parts[position]
            self.media += part.media
            self.media_bytes += part.media_bytes

    @property
    def weight(self) -> float:
        return self.sums[-1]

    def since(self, index: int) -> float:
        """The weight in view of the messages from `index` on."""
        return self.sums[-1] - (0 if index <= self._checkpoint else self.sums[max(0, index - self.cut)])


def _between(addresses: list[Address], start: int, end: int) -> list[Address]:
    return addresses[bisect_left(addresses, (start, 0)) : bisect_left(addresses, (end, 0))]


def lasting_weight(history: History, start: int, end: int) -> float:
    messages = (history.messages[index] for index in survivors(history, start, end))
    return sum(part.weight for m in messages for part in m.parts if m.role == "system" or _is_opaque(part))


def _is_opaque(part: Part) -> bool:
    return part.kind == "attachment" and part.fixed
