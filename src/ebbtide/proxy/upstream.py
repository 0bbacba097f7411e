"""The provider's side of an exchange."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
import truststore
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from ebbtide.proxy.access import is_loopback
from ebbtide.proxy.asgi import Outgoing, Refusal

FAILURES = (aiohttp.ClientError, HttpProcessingError, TimeoutError)

_HOP_BY_HOP = {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"}
_HOP_BY_HOP |= {"te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "content-length"}
_NOT_SENT = _HOP_BY_HOP | {"host", "expect", "accept-encoding"}
_NOT_RELAYED = {name.encode() for name in _HOP_BY_HOP | {"content-encoding"}}
_OF_THE_BODY = {"content-encoding", "content-md5", "content-digest", "digest"}
_CONNECTING = aiohttp.ClientTimeout(sock_connect=30)
_SLOWEST_UPLOAD = 100_000
"""Bytes a second: the first wait for an answer is this much longer."""
_SAFE = ("GET", "HEAD", "OPTIONS")
_REPEATABLE = (*_SAFE, "PUT", "DELETE")
_ORIGIN_AND_TARGET = re.compile(r"([^/]+//[^/?]+)/?([^\0- \x7f]*)")


class Response:
    """Use it in a `with`, which hangs up unless the connection has gone back to the pool."""

    __slots__ = ("_connection", "content", "headers", "raw_headers", "status")

    def __init__(self, connection: Connection, head: RawResponseMessage, content: aiohttp.StreamReader) -> None:
        self._connection, self.content = connection, content
        self.status, self.headers, self.raw_headers = head.code, head.headers, head.raw_headers

    @property
    def ok(self) -> bool:
        return self.status < 400

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        _hang_up(self._connection)


def _hang_up(connection: Connection) -> None:
    if transport := connection.transport:
        transport.abort()
    connection.close()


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
    if (length := response.headers.get("content-length")) and "content-encoding" not in response.headers:
        headers.append((b"content-length", length.encode()))
    await out.start(response.status, headers)
    async for chunk in response.content.iter_any():
        await out.write(chunk)
    await out.finish()


def refusal(error: Exception) -> Refusal:
    """Never the error's own text, which may repeat a URL that holds a key."""
    if isinstance(error, TimeoutError):
        return Refusal(504, "The upstream did not answer in time.")
    if isinstance(error, aiohttp.InvalidURL):
        return Refusal(502, "The upstream's address, or that in HTTP_PROXY or HTTPS_PROXY, is not a valid URL.")
    if isinstance(error, aiohttp.ClientConnectorError):
        return Refusal(502, f"ebbtide cannot connect to {error.host}:{error.port}: {error.os_error}")
    return Refusal(502, f"The upstream broke off its answer ({type(error).__name__}).")


class _Route:
    """How an origin is reached: through the environment's proxy, if there is one."""

    def __init__(self, origin: str) -> None:
        try:
            url = URL(origin)
            proxy = None if is_loopback(url.host) or proxy_bypass(url.host or "") else getproxies().get(url.scheme)
            via = URL(proxy) if proxy else None
        except ValueError:
            raise aiohttp.InvalidURL(origin) from None
        self.request = aiohttp.ClientRequest("GET", url, proxy=via, loop=asyncio.get_running_loop())
        """It is never sent. It tells the pool where to connect, and the pool puts the proxy's credential in it."""
        self._own = f"host: {url.host_port_subcomponent}\r\naccept-encoding: identity"
        self._untunnelled = str(url) if via and url.scheme == "http" else ""

    def head(self, method: str, target: str, headers: Mapping[str, str], length: int) -> bytes:
        lines = [f"{method} {self._untunnelled}/{target} HTTP/1.1", self._own, *map(": ".join, headers.items())]
        if self._untunnelled and (credential := self.request.headers.get("proxy-authorization")):
            lines.append(f"proxy-authorization: {credential}")
        if length or method not in _SAFE:
            lines.append(f"content-length: {length}")
        return "\r\n".join([*lines, "\r\n"]).encode()


class Upstream:
    """One pool of connections for all tenants. It keeps no cookies, and follows no redirect.

    It is aiohttp's pool and parser without its session, which would take longer than the compaction.
    """

    def __init__(self, silence_seconds: float) -> None:
        # Idle connections are dropped before the five seconds after which many servers close them.
        tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=tls)
        self._silence_seconds = silence_seconds
        self._route = lru_cache(maxsize=64)(_Route)

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Response:
        """Returns when the headers have come. Those that are given have been through an HTTP parser."""
        try:
            return await self._attempt(method, url, headers, body)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
            if method not in _REPEATABLE or isinstance(error, aiohttp.ClientConnectorError):
                raise
        return await self._attempt(method, url, headers, body)  # the server may just have closed an idle connection

    async def _attempt(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        if not (parts := _ORIGIN_AND_TARGET.fullmatch(url)):
            raise aiohttp.InvalidURL("")
        route = self._route(parts[1])
        connection = await self._pool.connect(route.request, [], _CONNECTING)
        try:
            if (protocol := connection.protocol) is None or protocol.transport is None:
                raise aiohttp.ServerDisconnectedError
            protocol.transport.writelines((route.head(method, parts[2], headers, len(body)), body))
            protocol.set_response_params(
                skip_payload=method == "HEAD",
                read_until_eof=True,
                read_timeout=self._silence_seconds + len(body) / _SLOWEST_UPLOAD,
                max_field_size=2**16,
            )
            protocol.start_timeout()
            protocol.read_timeout = self._silence_seconds
            head, content = await protocol.read()
            while head.code < 200:
                if head.code == 101:
                    raise aiohttp.ServerDisconnectedError
                protocol.start_timeout()
                head, content = await protocol.read()
        except BaseException:
            _hang_up(connection)
            raise
        if head.code < 300 or not body:  # a server that refuses a request may leave the rest of it unread
            content.on_eof(connection.release)
        return Response(connection, head, content)

    async def close(self) -> None:
        await self._pool.close()
