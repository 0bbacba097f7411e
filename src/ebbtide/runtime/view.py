"""What `prepare` returns."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct

from ebbtide.core.events import Event, Usage
from ebbtide.core.watch import Watch
from ebbtide.dialects import Dialect
from ebbtide.runtime.tracks import Track

Send = Callable[[Any], Any]
Purpose = Literal["turn", "summary", "count", "shadow"]
"""An ordinary call; a client's own summary request, which is only fitted; a token count, which leaves no trace; or a
call whose whole history is sent, so that its view only shows what would have been done."""


class Options(Struct, frozen=True, gc=False):
    """The settings of one call."""

    scope: str = ""
    dialect: Dialect | None = None
    window: int | None = None
    summarizer: Send | None = None
    purpose: Purpose = "turn"


class Ticket(Struct, frozen=True):
    """What `record` needs to know of a view. It outlives the call, so it holds no request."""

    options: Options
    track: Track
    watch: Watch
    length: int
    weight: float
    """Of the whole prompt."""
    time: float
    summaries: tuple[Usage, ...] = ()
    repairs: tuple[str, ...] = ()
    """The refusals that have been answered on the way to this view."""
    erasures: int = 0
    """How often its scope had been erased."""


class View(Struct, frozen=True):
    """A request that fits."""

    request: Any
    """What to send. It shares untouched messages with the caller's request, and is that object if nothing changed."""
    tokens: int
    """The expected size of its prompt."""
    changed: bool = False
    events: tuple[Event, ...] = ()
    """The edits made for this call. Earlier ones still apply."""
    ticket: Ticket | None = None
    original: Mapping[str, Any] = {}
    """The caller's request."""

    @property
    def handle(self) -> str:
        """Names the plan, for `search`, `undo` and `correct`. Empty while there is none."""
        return self.ticket.watch.plan.handle if self.ticket else ""

    @property
    def window(self) -> int:
        return self.ticket.watch.budgets.window if self.ticket else 0

    @property
    def limit(self) -> int:
        """The size past which room is made, whatever it costs."""
        return self.ticket.watch.budgets.limit if self.ticket else 0

    @property
    def full_tokens(self) -> int:
        """The expected size of the prompt with no compaction."""
        if not (self.ticket and self.changed):
            return self.tokens
        ticket = self.ticket
        whole = ticket.watch.situation.envelope.weight + ticket.track.history.sums[ticket.length]
        return round(self.tokens * whole / ticket.weight)

    def __repr__(self) -> str:
        return f"View(tokens={self.tokens}, changed={self.changed}, events={self.events})"
