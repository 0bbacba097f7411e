"""A recorded conversation: one append-only history, and the model calls that made it."""

from typing import Any, Literal

from msgspec import Struct

from ebbtide.core.events import Usage

Json = dict[str, Any]
Form = Literal["anthropic", "chat", "responses", "gemini"]


class Compaction(Struct, frozen=True):
    """The recorded agent's own compaction: from here on it sent `replacement` in place of `history[:resume]`."""

    replacement: list[Json]
    resume: int


class Call(Struct, frozen=True):
    """One model call. It was sent `history[:start]` and answered with `history[start:end]`."""

    start: int
    end: int
    time: float
    model: str
    usage: Usage | None = None
    compaction: Compaction | None = None

    @property
    def follows_compaction(self) -> bool:
        """Whether this is the first call after one of the log's own compactions."""
        return self.compaction is not None and self.compaction.resume == self.start


class Recording(Struct, frozen=True):
    """`head` is the request without its history. `notes` say what the log hides, and what stands in for it."""

    source: str
    form: Form
    head: Json
    history: list[Json]
    calls: list[Call]
    part: str = ""
    window: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def list_key(self) -> str:
        return {"responses": "input", "gemini": "contents"}.get(self.form, "messages")

    def request(self, call: Call | None = None) -> Json:
        """The request of this call had nothing ever been compacted; by default, the whole history."""
        return self._request(call or self.calls[-1], self.history[: call.start if call else None])

    def as_sent(self, call: Call) -> Json:
        """The request as the recorded agent sent it, after its own compactions."""
        if call.compaction is None:
            return self.request(call)
        return self._request(call, call.compaction.replacement + self.history[call.compaction.resume : call.start])

    def response(self, call: Call, usage: Usage | None = None) -> Json:
        """The provider's response to this call, bearing `usage` or else the recorded one."""
        return response(self.form, call.model, self.history[call.start : call.end], usage or call.usage)

    def _request(self, call: Call, history: list[Json]) -> Json:
        return {**self.head, "model": call.model, self.list_key: history}


def reply_of(form: Form, text: str) -> list[Json]:
    """The history entries of a reply in text alone."""
    if form == "responses":
        return [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    return [
        {"role": "model", "parts": [{"text": text}]} if form == "gemini" else {"role": "assistant", "content": text}
    ]


def response(form: Form, model: str, reply: list[Json], usage: Usage | None) -> Json:
    """The response body that carries these history entries."""
    message: Json = reply[0] if reply else {"role": "assistant", "content": []}
    if form == "gemini":
        return {
            "candidates": [{"content": message, "finishReason": "STOP"}],
            "usageMetadata": usage and _wire_usage(form, usage),
        }
    body: Json = {"model": model, "usage": usage and _wire_usage(form, usage)}
    if form == "responses":
        return body | {"object": "response", "status": "completed", "output": reply}
    if form == "chat":
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
        }
        return body | {"object": "chat.completion", "choices": [choice]}
    content = message.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    stop = "tool_use" if any(block.get("type") == "tool_use" for block in blocks) else "end_turn"
    return body | {"type": "message", "role": "assistant", "content": blocks, "stop_reason": stop}


def _wire_usage(form: Form, usage: Usage) -> Json:
    if form == "gemini":
        counts = {"prompt": usage.prompt, "cachedContent": usage.cached, "candidates": usage.output}
        return {f"{name}TokenCount": count for name, count in counts.items()}
    if form == "anthropic":
        return {
            "input_tokens": usage.prompt - usage.cached - usage.written,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.written,
            "output_tokens": usage.output,
        }
    sent, received = ("prompt", "completion") if form == "chat" else ("input", "output")
    return {
        f"{sent}_tokens": usage.prompt,
        f"{sent}_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        f"{received}_tokens": usage.output,
        f"{received}_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.prompt + usage.output,
    }
