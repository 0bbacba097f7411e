"""Counting: anchor on what the server last reported, and estimate only the change."""

from msgspec import Struct

from ebbtide.core.events import Usage

PRIOR = 2_000.0
MEMORY = 0.95


class Meter(Struct, frozen=True, gc=False):
    """Turns a view's weight into tokens. `tokens` was reported for a view of `weight`."""

    tokens: float = 0
    weight: float = 0
    grown_tokens: float = PRIOR
    grown_weight: float = PRIOR

    @property
    def ratio(self) -> float:
        """Tokens for each unit of new weight."""
        return self.grown_tokens / self.grown_weight

    def expect(self, weight: float) -> int:
        if weight < self.weight:
            return round(self.tokens * weight / self.weight)
        return round(self.tokens + (weight - self.weight) * self.grown_tokens / self.grown_weight)

    def believes(self, weight: float, usage: Usage) -> bool:
        """Usage that is far too low means that the server dropped part of the prompt."""
        return usage.prompt >= self.expect(weight) * (0.6 if self.weight else 0.4)

    def observe(self, weight: float, usage: Usage, extends: bool) -> "Meter":
        """Anchor on a report. `extends` says that the view only grew since the last anchor."""
        tokens, grown = usage.prompt - self.tokens, weight - self.weight
        if not (extends and grown > 0 and 0.3 < tokens / grown < 3):
            return Meter(usage.prompt, weight, self.grown_tokens, self.grown_weight)
        return Meter(usage.prompt, weight, self.grown_tokens * MEMORY + tokens, self.grown_weight * MEMORY + grown)

    def overflowed(self, weight: float, tokens: int) -> "Meter":
        """Anchor on the size that an overflow error gave."""
        return Meter(tokens, weight, self.grown_tokens, self.grown_weight)

    def unanchored(self) -> "Meter":
        """What carries over to another conversation with the same model."""
        return Meter(0, 0, PRIOR * self.ratio, PRIOR)
