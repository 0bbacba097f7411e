"""What OpenAI's two formats share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec

from ebbtide.core.conversation import Part, text_part
from ebbtide.core.events import Usage
from ebbtide.dialects import media
from ebbtide.dialects.base import Dialect, Request, is_text, without
from ebbtide.dialects.plain import Json, count, field
from ebbtide.dialects.shape import blocks_in, string

MARKER = "prompt_cache_breakpoint"
SYSTEM_ROLES = ("system", "developer")
CACHE_KEYS = ("prompt_cache_options", "prompt_cache_retention")
_LIFETIMES = {"30m": 1_800, "1h": 3_600, "12h": 43_200, "24h": 86_400}


class _Role(msgspec.Struct):
    role: Any = None


class OpenAIDialect(Dialect):
    routing_keys = ("model", "store", "user", "safety_identifier")
    text_type: ClassVar[str]
    usage_names: ClassVar[tuple[str, str, str, str]]
    """The counts of the prompt and of the output, each followed by its details."""

    def is_system(self, message: Any) -> bool:
        if type(message) is dict:
            return message.get("role") in SYSTEM_ROLES
        if isinstance(message, msgspec.Raw):
            try:
                message = msgspec.json.decode(message, type=_Role)
            except msgspec.DecodeError:
                return False
        return field(message, "role") in SYSTEM_ROLES

    def blocks(self, message: Json) -> list[Json]:
        return blocks_in(message, "content", self.text_type)

    @staticmethod
    def content_parts(message: Json, key: str = "content") -> list[Part]:
        if isinstance(content := message.get(key), str):
            return [text_part(content)] if content else []
        return [text_part(b["text"]) if is_text(b) else media.attachment(b) for b in blocks_in(message, key)]

    def markers(self, content: Any) -> tuple[Any, ...]:
        """Gateways to Claude take Anthropic's markers in this format too."""
        if not isinstance(content, list):
            return ()
        return tuple({key: block[key]} for block in content for key in (MARKER, "cache_control") if field(block, key))

    def replaced(self, content: Any, texts: dict[int, str]) -> Any:
        if isinstance(content, str):
            return texts.get(0, content)
        return [self._text(block, texts[n]) if n in texts else block for n, block in enumerate(content)]

    def replaced_output(self, content: Any, text: str) -> Any:
        markers = self.markers(content)
        return [{"type": self.text_type, "text": text, **markers[-1]}] if markers else text

    def _text(self, block: Json, text: str) -> Json:
        kept = block if is_text(block) else next(iter(self.markers([block])), {})
        return {"type": self.text_type, **kept, "text": text}

    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> Json:
        if not any(marker for _, marker in blocks):  # a string is what every compatible server takes
            return {"role": "user", "content": "\n\n".join(text for text, _ in blocks)}
        return {"role": "user", "content": [{"type": self.text_type, "text": t, **(m or {})} for t, m in blocks]}

    def caching(self, fields: Json, lead: list[Any], tools: list[Any]) -> Json:
        """What the request says of the cache, as fields of an `Envelope`."""
        options, retention = map(fields.get, CACHE_KEYS)
        explicit = field(options, "mode") == "explicit"
        marked = sum(len(self.markers(message.get("content"))) for message in lead) + len(self.markers(tools))
        return {
            "cache_seconds": _LIFETIMES.get(string(field(options, "ttl") or retention)),
            "needs_markers": explicit,
            "marker_slots": 3 + explicit - marked,  # the implicit breakpoint takes one of four
        }

    def cache_seconds(self, marker: Any) -> float | None:
        return _LIFETIMES.get(str(field(field(marker, MARKER) or field(marker, "cache_control"), "ttl")))

    @staticmethod
    def fork(request: Request, *dropped: str) -> Json:
        """The request without these fields, a stream or a forced tool."""
        forced = [key for key in ("tool_choice", "function_call") if request.get(key) not in ("auto", "none")]
        return without(request, "stream", "stream_options", *forced, *dropped)

    def usage(self, response: Any) -> Usage | None:
        usage, (prompt_name, prompt_details, output_name, output_details) = field(response, "usage"), self.usage_names
        if usage is None or not (prompt := count(usage, prompt_name)):
            return None
        cached = written = reasoning = 0
        if details := field(usage, prompt_details):
            cached, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
        if details := field(usage, output_details):
            reasoning = count(details, "reasoning_tokens")
        cached = cached or count(usage, "prompt_cache_hit_tokens")
        return Usage(prompt, cached, written, count(usage, output_name), reasoning)
