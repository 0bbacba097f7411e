"""One lens for each wire format, and how to tell which one a request is in."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ebbtide.dialects.anthropic import Anthropic
from ebbtide.dialects.base import Dialect as Dialect
from ebbtide.dialects.chat import Chat
from ebbtide.dialects.gemini import Gemini
from ebbtide.dialects.plain import field, plain
from ebbtide.dialects.responses import Responses
from ebbtide.errors import InvalidRequestError, SettingsError

ANTHROPIC, CHAT, RESPONSES, GEMINI = Anthropic(), Chat(), Responses(), Gemini()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (ANTHROPIC, CHAT, RESPONSES, GEMINI)}

_ANTHROPIC_KEYS = frozenset({"system", "betas", "stop_sequences", "anthropic_version", "thread", "output_config"})
_CHAT_KEYS = frozenset({"max_completion_tokens", "stream_options", "response_format", "reasoning_effort", "functions"})
_CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")


def named(dialect: str | Dialect) -> Dialect:
    if isinstance(dialect, Dialect):
        return dialect
    if dialect not in DIALECTS:
        raise SettingsError(f"unknown dialect {dialect!r}: choose from {', '.join(DIALECTS)}")
    return DIALECTS[dialect]


def detect(request: Mapping[str, Any]) -> Dialect:
    """A request of plain text alone reads the same in Anthropic's format and in Chat's."""
    messages = request.get("messages")
    if messages is None:
        if not request.keys().isdisjoint(("input", "previous_response_id", "conversation")):
            return RESPONSES
        if "contents" in request:
            return GEMINI
        raise InvalidRequestError("not a request: it has no 'messages', 'input' or 'contents'")
    if not _ANTHROPIC_KEYS.isdisjoint(request):
        return ANTHROPIC
    if not _CHAT_KEYS.isdisjoint(request) or not isinstance(messages, (list, tuple)):
        return CHAT
    if isinstance(tools := request.get("tools"), (list, tuple)) and tools:
        return ANTHROPIC if field(tools[0], "name") or field(tools[0], "type") == "mcp_toolset" else CHAT
    if messages and CHAT.is_system(messages[0]):
        return CHAT
    for message in reversed(messages):
        if type(message) is dict and len(message) == 2 and type(message.get("content")) is str:
            continue
        if found := _telltale(plain(message) if isinstance(message, msgspec.Raw) else message):
            return found
    claude = "max_tokens" in request and str(request.get("model")).startswith("claude")
    return ANTHROPIC if claude or "cache_control" in request else CHAT


def _telltale(message: Any) -> Dialect | None:
    if field(message, "tool_calls") or field(message, "role") in ("tool", "function", "developer"):
        return CHAT
    content = field(message, "content")
    for block in content if isinstance(content, list | tuple) else ():
        if (kind := field(block, "type")) != "text":
            return CHAT if kind in _CHAT_BLOCKS else ANTHROPIC
    return None


def twin(dialect: Dialect) -> Dialect:
    """The format that a response may be in when the request could have been either."""
    return CHAT if dialect is ANTHROPIC else ANTHROPIC if dialect is CHAT else dialect
