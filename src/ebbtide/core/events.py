"""What ebbtide reports."""

from typing import Literal

from msgspec import Struct

Level = Literal["spill", "snip", "microcompact", "collapse", "autocompact"]
LEVELS: tuple[Level, ...] = ("spill", "snip", "microcompact", "collapse", "autocompact")


class Event(Struct, frozen=True, omit_defaults=True):
    """One edit of the view, or one summary that failed."""

    level: Level
    reason: str
    tokens_before: int
    tokens_after: int
    refs: tuple[str, ...] = ()
    """Where what left the view is stored."""
    messages: tuple[int, int] = (0, 0)
    """The range of the history that was touched, end excluded."""
    handle: str = ""
    """The plan that holds the edit."""
    outcome: Literal["done", "degraded", "failed"] = "done"


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """A provider's count for one call. `prompt` includes the cached and written tokens, `output` the reasoning."""

    prompt: int
    cached: int = 0
    written: int = 0
    output: int = 0
    reasoning: int = 0
