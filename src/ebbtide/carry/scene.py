"""What every part of the carry-over is built from."""

from bisect import bisect_left
from collections.abc import Callable

from msgspec import Struct

from ebbtide.carry.ledger import Ledger
from ebbtide.core.conversation import History
from ebbtide.policy import Policy

Reader = Callable[[str], str | None]


class Scene(Struct, frozen=True):
    history: History
    ledger: Ledger
    policy: Policy
    cut: int
    hidden: frozenset[int]
    """Messages after the cut whose results are not in view."""
    reader: Reader | None

    def visible(self, index: int) -> bool:
        return index >= self.cut and index not in self.hidden

    def age(self, index: int) -> int:
        """In rounds."""
        rounds = self.history.rounds
        return len(rounds) - bisect_left(rounds, index)

    def start_of(self, rounds: int) -> int:
        """The index of the message that began the last so many rounds."""
        return self.history.rounds[-rounds] if rounds < len(self.history.rounds) else 0
