"""The weight of the view that a plan makes of a history, kept up as the history grows."""

from ebbtide.core import notices
from ebbtide.core.conversation import RESULT_FRAME, History, Message, Part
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
        edits = {(edit.index, edit.position): edit for edit in plan.edits}
        hidden: set[int] = set()
        notes: dict[int, float] = {}
        for gap in plan.gaps:
            if gap.start >= self.cut:
                hidden.update(range(gap.start, gap.end))
                weight = weigh(notices.gap_text(plan, gap)) + lasting_weight(history, gap.start, gap.end)
                notes[gap.start] = notes.get(gap.start, 0) + weight
        for index in range(self.cut, plan.length):
            message, weight = history.messages[index], notes.pop(index, 0)
            if index not in hidden:
                thinks = not plan.drops_thinking(index)
                for position, part in enumerate(message.parts):
                    if edit := edits.get((index, position)):
                        weight += weigh(notices.edit_text(plan, edit)) + RESULT_FRAME
                    elif thinks or part.kind != "thinking":
                        weight += part.weight
                        self.media += part.media
                        self.media_bytes += part.media_bytes
            self._add(message, weight)
        self.sums[-1] += sum(notes.values())
        self.advance(history)

    def advance(self, history: History) -> None:
        for message in history.messages[self.cut + len(self.sums) - 1 :]:
            weight = 0.0
            for part in message.parts:
                weight += part.weight
                if part.media:
                    self.media += part.media
                    self.media_bytes += part.media_bytes
            self._add(message, weight)

    def _add(self, message: Message, weight: float) -> None:
        if message.lasting == "checkpoint":  # a provider ignores all that precedes its own
            self._checkpoint = self.cut + len(self.sums) - 1
            self.sums.append(weight)
        else:
            self.sums.append(self.sums[-1] + weight)

    @property
    def weight(self) -> float:
        return self.sums[-1]

    def since(self, index: int) -> float:
        """The weight in view of the messages from `index` on."""
        return self.sums[-1] - (0 if index <= self._checkpoint else self.sums[max(0, index - self.cut)])


def lasting_weight(history: History, start: int, end: int) -> float:
    messages = (history.messages[index] for index in survivors(history, start, end))
    return sum(part.weight for m in messages for part in m.parts if m.role == "system" or _is_opaque(part))


def _is_opaque(part: Part) -> bool:
    return part.kind == "attachment" and part.fixed
