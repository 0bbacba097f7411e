"""What the lenses over frameworks' own message types share."""

from abc import abstractmethod
from typing import Any

from msgspec import structs

from ebbtide.core.conversation import Envelope
from ebbtide.core.effects import Summarise
from ebbtide.core.notices import SYSTEM_NOTE
from ebbtide.dialects import ANTHROPIC
from ebbtide.dialects.base import Dialect, Request
from ebbtide.dialects.plain import Json, count
from ebbtide.policy import Policy


class FrameworkLens(Dialect):
    """A request holds the framework's own messages, and its other fields as Anthropic's format spells them."""

    envelope_keys = ("model", "system", "tools", "max_tokens", "cache_control", "thinking")

    @abstractmethod
    def instruct(self, text: str) -> Any:
        """A system message."""

    def plain(self, message: Any) -> Any:
        return message

    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        system = list(fields.get("system") or ())
        for message in map(self.read, lead):
            system += [{"type": "text", "text": part.text} for part in message.parts]
            system += [{"cache_control": marker} for marker in message.markers]
        envelope = ANTHROPIC.envelope({**fields, "system": system}, [])
        if "claude" in envelope.model:
            return envelope
        return structs.replace(envelope, needs_markers=False, binds_thinking=False, thinking_opens_turn=False)

    def max_media(self, window: int) -> int:
        """The strictest provider's limit, since any may be behind the framework."""
        return ANTHROPIC.max_media(window)

    def cache_seconds(self, marker: Any) -> float | None:
        return ANTHROPIC.cache_seconds(marker)

    def adorn(self, request: Json, policy: Policy) -> Json:
        lead, messages = self.split(request)
        return self.join(request, [*lead, self.instruct(SYSTEM_NOTE), *messages])

    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        """A request that has no `tools` field is no fork, and goes without the agent's system prompt too."""
        limit = ask.max_output + count(request.get("thinking"), "budget_tokens")
        fields = self.bare(request) if view is None else request
        return {**fields, "max_tokens": limit, "messages": [*(view or ()), self.say([(ask.instruction, None)])]}
