"""Codex's rollouts: Responses items, with usage in separate events."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record, seconds
from ebbtide.replay.logs.turns import Input, Reply, Reset, Turn, assemble

_HIDDEN = "Codex logs reasoning only in encrypted form, and older versions omit the instructions."

T = TypeVar("T")


class _Line(Struct, Generic[T]):
    payload: T
    timestamp: datetime | None = None


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0


class _Info(Struct):
    last_token_usage: _Tokens
    total_token_usage: _Tokens | None = None
    model_context_window: int | None = None


class _Count(Struct):
    info: _Info | None = None


class _Instructions(Struct):
    text: str = ""


class _Context(Struct):
    model: str | None = None
    base_instructions: _Instructions | str | None = None


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


def recognises(record: Record) -> bool:
    return record.get("type") in ("session_meta", "response_item") and record.get("payload") is not None


def read(records: list[Record]) -> list[Recording]:
    rollout = _Rollout()
    for record in records:
        kind, payload = record.get("type"), record.get("payload")
        if kind == "response_item":
            line = record.read_as(_Line[Json])
            rollout.add(line.payload, seconds(line.timestamp))
        elif kind in ("session_meta", "turn_context"):
            rollout.configure(record.read_as(_Line[_Context]).payload)
        elif kind == "compacted":
            rollout.compact(record.read_as(_Line[_Compacted]).payload)
        elif kind == "event_msg" and isinstance(payload, dict) and payload.get("type") == "token_count":
            rollout.count(record.read_as(_Line[_Count]).payload.info)
    return [assemble("Codex", "responses", rollout.turns, head=rollout.head, window=rollout.window, notes=(_HIDDEN,))]


class _Rollout:
    """Finds where each response ends. Older versions log its usage before its items, newer ones after."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.head: Json = {}
        self.window: int | None = None
        self._model: str | None = None
        self._reply: Reply | None = None
        self._info: _Info | None = None
        self._usage_leads = False
        self._early_usage: Usage | None = None
        self._counted = False

    def configure(self, context: _Context) -> None:
        self._model = context.model or self._model
        if given := context.base_instructions:
            self.head.setdefault("instructions", given if isinstance(given, str) else given.text)

    def compact(self, compacted: _Compacted) -> None:
        summary = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": compacted.message}]}
        self.turns.append(Reset([Input(compacted.replacement_history or [summary])]))

    def count(self, info: _Info | None) -> None:
        if info is None or info == self._info or not info.last_token_usage.input_tokens:
            return
        last = info.last_token_usage
        usage = Usage(last.input_tokens, last.cached_input_tokens, 0, last.output_tokens, last.reasoning_output_tokens)
        self._info, self._counted, self.window = info, True, info.model_context_window or self.window
        if self._reply is None or self._usage_leads:
            self._usage_leads, self._early_usage = True, usage
        else:
            self._reply.usage = self._reply.usage or usage

    def add(self, item: Json, time: float | None) -> None:
        kind = str(item.get("type"))
        if kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant":
            if self._reply is None or not self._continues(kind):
                self._reply = Reply([], time, self._model, self._early_usage)
                self._early_usage, self._counted = None, False
                self.turns.append(self._reply)
            self._reply.parts.append(item)
        elif kind == "message" or kind.endswith("_output"):
            self.turns.append(Input([item]))

    def _continues(self, kind: str) -> bool:
        last = self.turns[-1]
        if self._counted:
            return False
        # Older versions write each of several parallel calls beside its own output.
        beside_output = isinstance(last, Input) and "call_id" in last.parts[0] and kind.endswith("_call")
        return last is self._reply or (beside_output and self._usage_leads)
