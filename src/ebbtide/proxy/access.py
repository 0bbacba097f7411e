"""Who may use the proxy, and which tenant they are."""

import hmac
import ipaddress
from base64 import b64decode, urlsafe_b64decode
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from ebbtide.core.identity import digest, name
from ebbtide.errors import SettingsError
from ebbtide.proxy.asgi import Incoming, Refusal
from ebbtide.proxy.routes import CHATGPT_HEADER

TOKEN_HEADER = "x-ebbtide-token"
TOKEN_PATH = "/t/"
SHORTEST_TOKEN = 16

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")
# Tokens that expire and say nothing of their holder, with the header that stays the same across a refresh.
_OPAQUE_TOKENS = {"sk-ant-oat": "x-claude-code-session-id", "ya29.": "x-goog-user-project"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def parse_tokens(entries: Iterable[str]) -> dict[str, str | None]:
    """Each entry is `SECRET` or `TENANT:SECRET`. The result maps secrets to tenants."""
    tokens: dict[str, str | None] = {}
    for entry in entries:
        tenant, _, secret = entry.rpartition(":")
        if len(secret) < SHORTEST_TOKEN:
            raise SettingsError(f"A token needs at least {SHORTEST_TOKEN} characters. Try `openssl rand -hex 16`.")
        if tokens.setdefault(secret, tenant or None) != (tenant or None):
            raise SettingsError("Two tenants have the same token.")
    return tokens


class Gate:
    def __init__(self, tokens: Mapping[str, str | None], owner_key: str | None) -> None:
        self._owner_key = owner_key
        # Looked up by hash, so that the time of a comparison says nothing about a token.
        self._tenants = {sha256(secret.encode()).digest(): tenant for secret, tenant in tokens.items()}

    def check_source(self, request: Incoming) -> None:
        """Refuse what a page on another site could make a browser send."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # A page that rebinds its name to this machine knows no token, so with tokens any name will do.
        if not self._tenants and not _names_loopback(host):
            raise Refusal(403, "Without a token, ebbtide answers only to a loopback address in `Host`.")
        from_elsewhere = origin is not None and origin.partition("://")[2] != host
        if from_elsewhere or request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "ebbtide does not answer requests made by other sites' pages.")
        if not request.path.startswith("/"):
            raise Refusal(400, "The request's target must be a path.")

    def is_owner(self, request: Incoming) -> bool:
        given = request.query.removeprefix("owner=")
        return self._owner_key is not None and hmac.compare_digest(given.encode(), self._owner_key.encode())

    def admit(self, request: Incoming) -> str | None:
        """Refuse strangers, and take our token out of the request. Returns the tenant, if the token names one."""
        if not self._tenants:
            return None
        key = sha256(_take_token(request).encode()).digest()
        if key not in self._tenants:
            raise Refusal(
                401, f"ebbtide needs its token: in `{TOKEN_HEADER}`, or as {TOKEN_PATH}TOKEN in the base URL."
            )
        return self._tenants[key]


@lru_cache(maxsize=16)
def _names_loopback(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname)
    except ValueError:
        return False


def _take_token(request: Incoming) -> str:
    if request.path.startswith(TOKEN_PATH):
        token, _, rest = request.path.removeprefix(TOKEN_PATH).partition("/")
        request.path = f"/{rest}"
        return unquote(token)
    return request.headers.get(TOKEN_HEADER, "")


def credential(request: Incoming) -> str:
    """What the client presents to the provider."""
    for header in _KEY_HEADERS:
        if key := request.headers.get(header):
            return key
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        return _password(value)
    return value.strip() or scheme or (parse_qs(request.query).get("key", [""])[0] if request.query else "")


def _password(encoded: str) -> str:
    try:
        return b64decode(encoded).decode().partition(":")[2] or encoded
    except ValueError:
        return encoded


def scope_of_key(key: str) -> str:
    return f"key-{name(digest(key))}" if key else "anonymous"


def scope_of_caller(request: Incoming) -> str:
    """The provider account behind a model call. Only the provider checks the claim, so it must never open a page."""
    key = credential(request)
    for prefix, header in _OPAQUE_TOKENS.items():
        if key.startswith(prefix):
            return f"session-{name(digest([prefix, request.headers.get(header)]))}"
    if key.startswith("eyJ") and (holder := _holder_of_jwt(key)):
        return f"account-{name(digest([holder, request.headers.get(CHATGPT_HEADER)]))}"
    return scope_of_key(key)


class _Claims(msgspec.Struct):
    sub: str
    iss: str = ""


def _holder_of_jwt(token: str) -> list[str] | None:
    try:
        claims = msgspec.json.decode(urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims)
    except (ValueError, IndexError, RecursionError):
        return None
    return [claims.iss, claims.sub]
