"""The provider's side of an exchange."""

import ssl
from collections.abc import Mapping
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import truststore
from yarl import URL

from ebbtide.proxy.access import is_loopback
from ebbtide.proxy.asgi import Outgoing, Refusal

Response = aiohttp.ClientResponse
FAILURES = (aiohttp.ClientError, TimeoutError)

_HOP_BY_HOP = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
_HOP_BY_HOP |= {"te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "content-length"}
_NOT_SENT = _HOP_BY_HOP | {"host", "expect", "accept-encoding"}
_NOT_RELAYED = {name.encode() for name in _HOP_BY_HOP | {"content-encoding"}}
_OF_THE_BODY = {"content-encoding", "content-md5", "content-digest", "digest"}
_CONNECT_SECONDS = 30


def forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _NOT_SENT and "x-ebbtide-" not in name}


def for_another_body(headers: Mapping[str, str], *, repeats: bool = False) -> dict[str, str]:
    """`repeats`: the client's call has been or will be sent under its idempotency key, and this is a different one."""
    dropped = _OF_THE_BODY | {"idempotency-key"} if repeats else _OF_THE_BODY
    return {name: value for name, value in headers.items() if name not in dropped}


def relayed(response: Response) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in response.raw_headers if name.lower() not in _NOT_RELAYED]


async def pipe(response: Response, out: Outgoing) -> None:
    headers = relayed(response)
    if response.content_length is not None and "content-encoding" not in response.headers:
        headers.append((b"content-length", b"%d" % response.content_length))
    await out.start(response.status, headers)
    async for chunk in response.content.iter_any():
        await out.write(chunk)
    await out.finish()


def refusal(error: Exception) -> Refusal:
    """Never the error's own text, which may repeat a URL that holds a key."""
    if isinstance(error, TimeoutError):
        return Refusal(504, "The upstream did not answer in time.")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Refusal(502, f"ebbtide cannot connect to {error.host}:{error.port}: {error.os_error}")
    return Refusal(502, f"The upstream broke off its answer ({type(error).__name__}).")


@lru_cache(maxsize=64)
def _egress_proxy(scheme: str, host: str) -> str | None:
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(scheme)


class Upstream:
    """One pool of connections for all tenants; so it keeps no cookies, and it follows no redirect."""

    def __init__(self, silence_seconds: float) -> None:
        self._session = aiohttp.ClientSession(
            # Idle connections are dropped before the five seconds after which many servers close them.
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=4, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            headers={"accept-encoding": "identity"},
            max_field_size=2**16,
        )

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        """Returns when the headers have come. Use the response in a `async with`, which frees the connection."""
        target = URL(url, encoded=True)
        proxy = _egress_proxy(target.scheme, target.host)
        return await self._session.request(
            method, target, headers=headers, data=body or None, allow_redirects=False, proxy=proxy
        )

    async def close(self) -> None:
        await self._session.close()
