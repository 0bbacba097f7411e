"""What a model charges, and how much it takes."""

from msgspec import Struct


class Prices(Struct, frozen=True, omit_defaults=True):
    """Prices as multiples of an uncached input token. The defaults are those assumed for an unknown model."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5.0
    cache_seconds: float = 300
    long_from: int = 0
    """Prompts over this many tokens cost `long_factor` times as much; 0 if there is no such step."""
    long_factor: float = 1.0
    dollars: float | None = None
    """For a million uncached input tokens."""

    def factor(self, prompt_tokens: int) -> float:
        """By how much a prompt's length raises the price of its input."""
        return self.long_factor if 0 < self.long_from < prompt_tokens else 1.0


class Model(Struct, frozen=True):
    """`window` is 0 where it is unknown."""

    window: int = 0
    max_output: int = 0
    counts_output: bool = False
    """The server counts the requested output against the window."""
    prices: Prices = Prices()
