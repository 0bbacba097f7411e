"""A strict fake of four provider APIs. It imports nothing from ebbtide, so that it can judge it."""

from .errors import OVERFLOW_WORDINGS, ProviderError
from .host import Host
from .provider import DIALECTS, Exchange, FakeProvider
from .script import SECTIONS, Call, Fault, Reply, Turn, nine_sections, replies, tool_loop
from .server import FakeServer

__all__ = [
    "DIALECTS",
    "OVERFLOW_WORDINGS",
    "SECTIONS",
    "Call",
    "Exchange",
    "FakeProvider",
    "FakeServer",
    "Fault",
    "Host",
    "ProviderError",
    "Reply",
    "Turn",
    "nine_sections",
    "replies",
    "tool_loop",
]
