"""What the core asks of the world, and the answers that it is given."""

from typing import Literal

from msgspec import Struct

from ebbtide.core.events import Usage
from ebbtide.core.plan import Plan

SUMMARY_MARK = "[ebbtide summary request]"
"""Opens every instruction to a summariser, so that a summary request never triggers another."""


class Summarise(Struct, frozen=True):
    """Put this to the model: after the conversation as `fork` shows it, or with no conversation."""

    instruction: str
    max_output: int
    fork: Plan | None = None


class Reply(Struct, frozen=True):
    text: str
    stop: Literal["end", "length", "tool", "refusal"] = "end"
    usage: Usage | None = None


class Overflow(Struct, frozen=True):
    """A provider's refusal of a request as too large. The figures are 0 where it gave none."""

    window: int = 0
    tokens: int = 0
    counts_output: bool = False
    in_bytes: bool = False


class Failure(Struct, frozen=True):
    reason: str
    overflow: Overflow | None = None
