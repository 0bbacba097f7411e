"""A conversation as the core sees it, whatever its wire format."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from ebbtide.core import identity
from ebbtide.core.estimate import weigh
from ebbtide.core.limits import MAX_HISTORY_TOKENS, too_many
from ebbtide.core.reminders import without_reminders

Role = Literal["user", "assistant", "system"]
Address = tuple[int, int]
"""A message's index in the history, and a part's index in that message."""

TEXT_FRAME, CALL_FRAME, RESULT_FRAME = 4, 20, 12
"""Tokens that a provider spends around each kind of part."""
_as_json = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


class Part(Struct, frozen=True, gc=False):
    """One block of a message. `weight` is its estimated size in tokens, before the meter's correction."""

    kind: Literal["text", "call", "result", "thinking", "attachment"]
    weight: float
    text: str = ""
    id: str = ""
    tool: str = ""
    arguments: Mapping[str, Any] = {}
    failed: bool = False
    fixed: bool = False
    """The provider owns its form: it may leave with its round, but is never edited."""
    attached: Any = None
    """What is not text (images, files, unknown blocks), as plain JSON."""
    media: int = 0
    media_bytes: int = 0


class Message(Struct, frozen=True, gc=False):
    """Tool results have the role `user`."""

    role: Role
    parts: tuple[Part, ...]
    lasting: Literal["", "state", "checkpoint"] = ""
    """Protocol state outlives a fold. So does the newest checkpoint: a provider's own compaction of all before it."""
    markers: tuple[Any, ...] = ()
    """Its cache markers, which are no part of its identity."""

    def digest(self, reminders: bool = True) -> bytes:
        bare = str if self.role != "user" else str.rstrip if reminders else without_reminders
        rows = [(p.kind, p.id, p.tool, bare(p.text), p.arguments, p.failed, p.attached) for p in self.parts]
        while len(rows) > 1 and rows[-1][0] == "text" and not rows[-1][3]:
            rows.pop()
        return identity.digest([self.role, *rows])

    def has_reminder(self) -> bool:
        return self.role == "user" and any(without_reminders(part.text) != part.text.rstrip() for part in self.parts)

    def is_reminder(self) -> bool:
        if self.role == "user":
            return all(part.kind == "text" and not without_reminders(part.text) for part in self.parts)
        return self.role == "system"


def text_part(text: str) -> Part:
    return Part("text", weigh(text) + TEXT_FRAME, text)


def call_part(id: str, tool: str, arguments: Mapping[str, Any], fixed: bool = False) -> Part:
    written = [tool, *arguments]
    for value in arguments.values():
        written.append(value if type(value) is str else as_text(value))
    return Part("call", weigh(" ".join(written)) + CALL_FRAME, "", id, tool, arguments, False, fixed)


def result_part(id: str, text: str, failed: bool = False) -> Part:
    return Part("result", weigh(text) + RESULT_FRAME, text, id, failed=failed)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else _as_json(value)


class Envelope(Struct, frozen=True, kw_only=True):
    """What the core needs to know of a request apart from its messages."""

    model: str
    weight: float
    """Of the system prompt and tools."""
    tools_weight: float = 0
    digest: bytes
    tools: Mapping[str, str] = {}
    """Descriptions by name."""
    max_output: int = 0
    cache_seconds: float | None = None
    """The cache lifetime that the request asks for, if it does."""
    needs_markers: bool = False
    """The provider caches only where the request says so."""
    marker: Any = None
    """A marker that applies to the end of the request."""
    marker_slots: int = 0
    """How many markers the messages may hold."""
    binds_thinking: bool = False
    """A rewrite invalidates later thinking, and the provider will not drop it by itself."""
    thinking_opens_turn: bool = False
    max_media: int = 1_500
    max_bytes: int = 500_000_000


class History:
    """An append-only list of messages, with its hash chain, its rounds and its call-result pairs."""

    def __init__(self, scope: str) -> None:
        self.messages: list[Message] = []
        self._keys = [identity.root(scope)]
        self._exact: dict[int, bytes] = {}
        self.weights: list[float] = []
        self.sums = [0.0]
        """sums[n] is the weight of the first n messages."""
        self.rounds: list[int] = []
        """Where a cut may fall: before a reply, with no call and its result on either side."""
        self.calls: dict[Address, tuple[int, Part]] = {}
        """For each result, the index of the message that called, and the call."""
        self.lasting: list[int] = []
        self.marked: dict[int, tuple[Any, ...]] = {}
        self.thoughts: list[Address] = []
        self.media: list[Address] = []
        self.media_bytes = 0
        self._made: dict[str, tuple[int, Part]] = {}
        """The latest call with each id. One that runs in the background gets several results."""
        self._open: set[str] = set()
        """The server's own calls that have no result yet."""

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def keys(self) -> list[bytes]:
        """keys[n] identifies the first n messages, but for reminders in the last, which the host may not keep.

        Most calls need none, so they are made on demand, on any thread.
        """
        keys, exact, messages = self._keys, self._exact, self.messages
        for n in range(len(keys), len(messages) + 1):
            before, message = exact.get(n - 1) or keys[n - 1], messages[n - 1]
            if message.has_reminder():
                exact[n] = identity.link(before, message.digest())
            keys[n : n + 1] = [identity.link(before, message.digest(reminders=n not in exact))]
        return keys

    def exact_key(self, length: int) -> bytes:
        """For a plan that quotes the last message, reminders and all."""
        key = self.keys[length]
        return self._exact.get(length, key)

    def plan_keys(self, start: int) -> list[bytes]:
        """Where a plan for `start` messages or more may be filed, the best match last."""
        keys, exact = self.keys, self._exact
        if not exact:
            return keys[start:]
        return [key for n in range(start, len(keys)) for key in (keys[n], exact.get(n)) if key]

    def append(self, message: Message) -> None:
        index, weight = len(self.messages), 0.0
        if message.role == "assistant" and index and self.messages[-1].role != "assistant":
            if not self._open:
                self.rounds.append(index)
        elif self._open and message.role == "user" and all(part.kind == "text" for part in message.parts):
            self._open.clear()
        for position, part in enumerate(message.parts):
            weight += part.weight
            if part.media:
                self.media.append((index, position))
                self.media_bytes += part.media_bytes
            if part.kind == "thinking":
                self.thoughts.append((index, position))
            elif part.kind == "call":
                self._made[part.id] = index, part
                if part.fixed:
                    self._open.add(part.id)
            elif part.kind == "result" and (call := self._made.get(part.id)):
                self._open.discard(part.id)
                self.calls[index, position] = call
                while self.rounds and self.rounds[-1] > call[0]:
                    self.rounds.pop()
        if message.lasting:
            self.lasting.append(index)
        if message.markers:
            self.marked[index] = message.markers
        self.messages.append(message)
        self.weights.append(weight)
        self.sums.append(self.sums[-1] + weight)
        if self.sums[-1] > MAX_HISTORY_TOKENS:
            raise too_many(self.sums[-1], f"tokens up to message {index}", MAX_HISTORY_TOKENS)

    def remark(self, index: int, markers: tuple[Any, ...]) -> None:
        """Note that the host has moved its cache markers."""
        if markers:
            self.marked[index] = markers
        else:
            self.marked.pop(index, None)

    def parts(self, start: int, end: int | None = None) -> Iterator[tuple[Address, Part]]:
        for index, message in enumerate(self.messages[start:end], start):
            for position, part in enumerate(message.parts):
                yield (index, position), part

    def call_for(self, address: Address) -> Part | None:
        call = self.calls.get(address)
        return call[1] if call else None

    def sure(self, length: int) -> int:
        """How many of the first `length` messages the host is sure to keep: not the reminders after its input."""
        messages = self.messages
        while length > 1 and messages[length - 2].role != "assistant" and messages[length - 1].is_reminder():
            length -= 1
        return length

    def unsent(self) -> int:
        """Where the newest input begins: no model has seen the messages from here on."""
        index = len(self.messages)
        while index and self.messages[index - 1].role != "assistant":
            index -= 1
        return index

    def mid_turn(self) -> bool:
        """Whether the model is in a tool loop, and not answering a person."""
        return any(part.kind == "result" for _, part in self.parts(self.unsent()))
