"""Where a request goes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol
from urllib.parse import urlsplit

from ebbtide.errors import SettingsError
from ebbtide.proxy.asgi import Incoming, Refusal

UPSTREAM_HEADER = "x-ebbtide-upstream"
CHATGPT_HEADER = "chatgpt-account-id"

_VERSION = re.compile(r"/v\d\w*(?=/|$)")


class Router(Protocol):
    def __call__(self, request: Incoming) -> str:
        """The upstream's URL for this request, without the query."""


def checked(url: str, source: str = "An upstream") -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or "@" in parts.netloc:
        # The URL is not repeated: it may hold a credential.
        raise SettingsError(
            f"{source} must be a URL such as https://api.example.com/v1, with no query and no password."
        )
    return url.rstrip("/")


@lru_cache(maxsize=64)
def join(base: str, path: str) -> str:
    """People write the API version in the upstream, in the client's base URL, or in both. It counts once."""
    if (version := _VERSION.match(path)) and base.endswith(version[0]):
        return base + path[version.end() :]
    return base + path


@dataclass(frozen=True)
class Single:
    base: str

    def __call__(self, request: Incoming) -> str:
        return join(self.base, request.path)


@dataclass(frozen=True)
class Named:
    """Several upstreams, chosen by the first segment of the path."""

    bases: Mapping[str, str]
    signed_in: Mapping[str, str] = field(default_factory=dict)
    """Where calls go instead when they carry a ChatGPT sign-in."""

    def __call__(self, request: Incoming) -> str:
        _, name, *rest = request.path.split("/")
        if name not in self.bases:
            raise Refusal(404, "No upstream is configured for this path.")
        bases = self.signed_in if CHATGPT_HEADER in request.headers and name in self.signed_in else self.bases
        return "/".join([bases[name], *rest])


def told_by_client(request: Incoming) -> str:
    """For `ebbtide run` alone: our plug-in, which holds the run's token, says where the client was about to call."""
    try:
        return checked(request.headers.get(UPSTREAM_HEADER, "")) + request.path
    except SettingsError as error:
        raise Refusal(400, str(error)) from error
