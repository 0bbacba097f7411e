"""Counting: anchor on what the server last reported, and estimate only the change."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct, structs

from ebbtide.core.conversation import History
from ebbtide.core.events import Usage

PRIOR = 2_000.0
MEMORY = 0.95
_kind = attrgetter("kind")


class Meter(Struct, frozen=True, gc=False):
    """Turns a view's weight into tokens. `tokens` was reported for a view of `weight`."""

    tokens: float = 0
    weight: float = 0
    grown_tokens: float = PRIOR
    grown_weight: float = PRIOR
    forgets: bool = False
    """The provider stops counting thinking once its turn is over."""
    turn: int = 0
    """The message before which `tokens` counts no thinking, if the provider forgets."""

    @classmethod
    def starting(cls, ratio: float, forgets: bool) -> "Meter":
        return cls(0, 0, PRIOR * ratio, PRIOR, forgets)

    @property
    def ratio(self) -> float:
        """Tokens for each unit of new weight."""
        return self.grown_tokens / self.grown_weight

    def expect(self, weight: float) -> int:
        if weight < self.weight:
            return max(0, round(self.tokens * weight / self.weight))
        return round(self.tokens + (weight - self.weight) * self.grown_tokens / self.grown_weight)

    def believes(self, weight: float, usage: Usage) -> bool:
        """Usage that is far too low means that the server dropped part of the prompt.

        What was reported before is surer than what is estimated, and so is given less slack.
        """
        expected = self.expect(weight)
        return usage.prompt >= 0.4 * expected + 0.2 * min(expected, self.tokens)

    def observe(self, weight: float, usage: Usage, extends: bool) -> "Meter":
        """Anchor on a report. `extends` says that the view only grew since the last anchor."""
        tokens, grown = usage.prompt - self.tokens, weight - self.weight
        grown_tokens, grown_weight = self.grown_tokens, self.grown_weight
        if extends and grown > 0 and 0.3 < tokens / grown < 3:
            grown_tokens, grown_weight = grown_tokens * MEMORY + tokens, grown_weight * MEMORY + grown
        return Meter(usage.prompt, weight, grown_tokens, grown_weight, self.forgets, self.turn)

    def overflowed(self, weight: float, tokens: int) -> "Meter":
        """Anchor on the size that an overflow error gave."""
        return structs.replace(self, tokens=tokens, weight=weight)

    def unanchored(self) -> "Meter":
        """What carries over to another conversation with the same model."""
        return Meter.starting(self.ratio, self.forgets)

    def following(self, history: History, seen: int, cut: int, unthought: Sequence[tuple[int, int]]) -> "Meter":
        """Discount the thinking of the turns that have ended since the first `seen` messages.

        The view begins at `cut`, and holds no thinking in the ranges `unthought`.
        """
        messages = history.messages
        for turn in range(len(messages) - 1, max(seen - 1, self.turn), -1) if self.forgets else ():
            if messages[turn].role == "user" and "result" not in map(_kind, messages[turn].parts):
                lapsed = sum(
                    part.weight
                    for (index, _), part in history.parts(max(self.turn, cut), turn)
                    if part.kind == "thinking" and not any(start <= index < end for start, end in unthought)
                )
                # Thinking that came after the anchor is not in `tokens`, but `expect` will add it.
                return structs.replace(self, tokens=self.tokens - lapsed * self.ratio, turn=turn)
        return self
