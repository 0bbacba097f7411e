"""Which paths carry a conversation, and how each API frames its streams."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ebbtide import dialects
from ebbtide.dialects import sse
from ebbtide.dialects.base import without
from ebbtide.runtime.view import Purpose

_WRAPPED = "generateContentRequest"
_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


@dataclass(frozen=True, eq=False)
class Api:
    dialect: dialects.Dialect
    path: str
    """Matches the end of the path. The groups `count` and `compaction` give the purpose."""
    ping: bytes = b": ping\n\n"
    preamble: tuple[str, ...] = ()
    """The types of the events that come before the provider has judged the request's size."""
    error_event: str | None = None

    def is_preamble(self, frame: bytes) -> bool:
        for kind in self.preamble:
            if kind.encode() in frame:
                return (sse.payload(frame) or {}).get("type") in self.preamble
        return False

    def error_frame(self, body: dict[str, Any], status: int) -> bytes:
        """An error body as it is told once a stream has had its 200."""
        if self is RESPONSES:
            error = body["error"] | {"code": body["error"].get("code") or _CODES.get(status, "server_error")}
            body = {"type": self.error_event, "response": {"object": "response", "status": "failed", "error": error}}
        return sse.frame(self.error_event, body)


ANTHROPIC = Api(
    dialects.ANTHROPIC,
    r"/v1/messages(?P<count>/count_tokens)?",
    b'event: ping\ndata: {"type": "ping"}\n\n',
    ("ping",),
    "error",
)
CHAT = Api(dialects.CHAT, r"/chat/completions")
RESPONSES = Api(
    dialects.RESPONSES,
    r"/responses(?:(?P<count>/input_tokens)|(?P<compaction>/compact))?",
    preamble=("response.created", "response.queued", "response.in_progress"),
    error_event="response.failed",
)
GEMINI = Api(
    dialects.GEMINI,
    r"/models/(?P<model>[^/:]+):(?:generateContent|(?P<stream>streamGenerateContent)|(?P<count>countTokens))",
    ping=b"\n",  # Google's client takes a comment for the start of an error
)

_PATTERNS = {api: re.compile(f"{api.path}/?$") for api in (ANTHROPIC, CHAT, RESPONSES, GEMINI)}
MODEL_CALL = "|".join(re.sub(r"\?P<\w+>", "", pattern.pattern) for pattern in _PATTERNS.values())
"""The same paths, as a pattern that JavaScript reads too."""

_CLIENT_COMPACTION = {
    "x-claude-code-request-class": re.compile("^compaction$"),
    "x-codex-turn-metadata": re.compile(r'"request_kind":\s*"compaction"'),
    "x-ebbtide-purpose": re.compile("^compaction$"),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    api: Api
    purpose: Purpose
    tail: str
    """The part of the path after the API's root, below which the models are listed."""
    model: str | None
    """Where the path names it."""
    streams: bool
    """Where the path says so."""

    def request_in(self, body: dict[str, Any]) -> dict[str, Any]:
        """What the engine reads. Gemini names the model in the path, and may wrap a request that is to be counted."""
        if self.model is None:
            return body
        return body[_WRAPPED] if isinstance(body.get(_WRAPPED), dict) else body | {"model": self.model}

    def body_with(self, body: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
        """The client's body, with this request in place of its own."""
        if self.model is None:
            return request
        return body | {_WRAPPED: request} if isinstance(body.get(_WRAPPED), dict) else without(request, "model")


def find(path: str, headers: dict[str, str]) -> Endpoint | None:
    for name, mark in _CLIENT_COMPACTION.items():
        if name in headers and mark.search(headers[name]):
            return _at(path, True)
    return _at(path, False)


@lru_cache(maxsize=64)
def _at(path: str, compacts: bool) -> Endpoint | None:
    for api, pattern in _PATTERNS.items():
        if match := pattern.search(path):
            parts = match.groupdict()
            purpose: Purpose = "summary" if compacts or parts.get("compaction") else "turn"
            purpose = "count" if parts.get("count") else purpose
            return Endpoint(api, purpose, match[0].removeprefix("/v1"), parts.get("model"), bool(parts.get("stream")))
    return None
