"""The plan: an immutable set of edits over a history that is never changed. It is stored as JSON."""

import json
from typing import Literal

import msgspec
from msgspec import Struct

from ebbtide.core.estimate import weigh
from ebbtide.core.events import Level
from ebbtide.core.meter import Meter


class Way(Struct, frozen=True, omit_defaults=True):
    """How this request can get back what left the view: by tools of these names, else by files in this folder."""

    recall: str = ""
    search: str = ""
    folder: str = ""

    def __bool__(self) -> bool:
        return bool(self.recall or self.folder)


class Basis(Struct, frozen=True, omit_defaults=True):
    """What a plan was made for."""

    envelope: bytes = b""
    model: str = ""
    window: int = 0
    way: Way = Way()


class Piece(Struct, frozen=True, array_like=True):
    """Something in the store: a span of messages, or one part of the message `start`."""

    ref: str
    kind: Literal["span", "part", "other"]
    label: str
    start: int
    end: int


class Edit(Struct, frozen=True, omit_defaults=True):
    """One part's stand-in: `before`, a notice, and `after`."""

    index: int
    position: int
    level: Level
    notice: str
    refs: tuple[str, ...]
    handle: str
    before: str = ""
    after: str = ""


class Block(Struct, frozen=True, array_like=True):
    text: str
    weight: float

    @classmethod
    def of(cls, text: str) -> "Block":
        return cls(text, weigh(text) + 4)


class Gap(Struct, frozen=True, omit_defaults=True):
    """Messages in mid-conversation that a note replaces. A branch summary replaces none: `start` is `end`."""

    start: int
    end: int
    text: str
    refs: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()


class Fold(Struct, frozen=True, omit_defaults=True):
    """What stands for the first `end` messages, from stable to changing so that the next fold rewrites less."""

    end: int
    handle: str
    made_at: int
    """The length of the history."""
    boundary: str = ""
    summary: str = ""
    summarised: int = 0
    """How many messages the summary covers."""
    records: tuple[Block, ...] = ()
    current: tuple[Block, ...] = ()
    recorded: float = 0
    """Weight of the records written since the last summary."""
    whole_files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Model-written notes on spans."""
    hook_output: str = ""
    media: tuple[tuple[int, int], ...] = ()
    """Folded parts whose images stay in view."""


class Pin(Struct, frozen=True, omit_defaults=True):
    text: str
    index: int = -1


class Plan(Struct, frozen=True, omit_defaults=True):
    handle: str = ""
    parent: str = ""
    length: int = 0
    """Of the history at the moment of the decision."""
    revision: int = 0
    basis: Basis = Basis()

    fold: Fold | None = None
    gaps: tuple[Gap, ...] = ()
    edits: tuple[Edit, ...] = ()
    unthought: tuple[tuple[int, int], ...] = ()
    """Ranges of messages whose thinking is dropped."""
    pieces: tuple[Piece, ...] = ()
    """All that has left the view along this ancestry."""
    pins: tuple[Pin, ...] = ()

    meter: Meter = Meter()
    density: float = 1.0
    """Tokens for each unit of weight."""
    rewritten_at: int = 0
    widened: float = 0
    """Tokens added to the budget because the agent went back for what was folded."""
    failures: int = 0
    """Summaries that failed in a row, with the basis's model."""
    learned_window: int = 0
    counts_output: bool = False
    paths_failed: bool = False
    held: bool = False
    """A person undid a fold, so the next one waits for the limit."""
    unsettled: bool = False
    """It was filed without the history at hand, and the thinking that it invalidates is yet to be dropped."""

    @property
    def cut(self) -> int:
        return self.fold.end if self.fold else 0

    def hides(self, index: int) -> bool:
        """Whether a fold or a gap stands for this message."""
        return index < self.cut or bool(self.gaps and any(gap.start <= index < gap.end for gap in self.gaps))

    def drops_thinking(self, index: int) -> bool:
        return any(start <= index < end for start, end in self.unthought)

    def encode(self) -> bytes:
        try:
            return msgspec.json.encode(self)
        except UnicodeEncodeError:  # msgspec refuses lone surrogates, in both directions
            return b" " + json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def decode(cls, body: bytes) -> "Plan":
        if body.startswith(b" "):
            return msgspec.convert(json.loads(body), cls)
        return msgspec.json.decode(body, type=cls)
