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
_ORIGIN_AND_TARGET = re.compile(r"([^/]+//[^/?]+)/?([^\0- \x7f]*)")


class Response:
    """Use it in a `with`, which frees the connection."""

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
        if (transport := self._connection.transport) and transport.get_write_buffer_size():
            _hang_up(self._connection)  # the answer came before the request was all sent
        else:
            self._connection.release()


def _hang_up(connection: Connection) -> None:
    if connection.transport:
        connection.transport.abort()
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
    if isinstance(error, aiohttp.ClientConnectorError):
        return Refusal(502, f"ebbtide cannot connect to {error.host}:{error.port}: {error.os_error}")
    return Refusal(502, f"The upstream broke off its answer ({type(error).__name__}).")


class _Route:
    """How an origin is reached: through the environment's proxy, if there is one."""

    def __init__(self, origin: str) -> None:
        url = URL(origin)
        proxy = None if is_loopback(url.host) or proxy_bypass(url.host or "") else getproxies().get(url.scheme)
        via = URL(proxy) if proxy else None
        self.request = aiohttp.ClientRequest("GET", url, proxy=via, loop=asyncio.get_running_loop())
        """It is never sent: it tells the pool where to connect."""
        self._root, self._own = "/", f"host: {url.host_port_subcomponent}\r\naccept-encoding: identity"
        if via and url.scheme == "http":  # there is no tunnel, so the proxy reads each request
            self._root = f"{origin}/"
            if via.user:
                self._own += f"\r\nproxy-authorization: {aiohttp.encode_basic_auth(via.user, via.password or '')}"

    def head(self, method: str, target: str, headers: Mapping[str, str], length: int) -> bytes:
        lines = [f"{method} {self._root}{target} HTTP/1.1", self._own, *map(": ".join, headers.items())]
        if length or method not in ("GET", "HEAD", "OPTIONS"):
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
        if not (parts := _ORIGIN_AND_TARGET.fullmatch(url)):
            raise Refusal(400, "The upstream's URL holds a space or a control character.")
        route = self._route(parts[1])
        connection = await self._pool.connect(route.request, [], _CONNECTING)
        try:
            if (protocol := connection.protocol) is None or protocol.transport is None:
                raise aiohttp.ServerDisconnectedError
            protocol.transport.writelines((route.head(method, parts[2], headers, len(body)), body))
            protocol.set_response_params(
                skip_payload=method == "HEAD",
                read_until_eof=True,
                read_timeout=self._silence_seconds,
                max_field_size=2**16,
            )
            protocol.start_timeout()
            while True:
                head, content = await protocol.read()
                if head.code >= 200:
                    return Response(connection, head, content)
                protocol.start_timeout()
        except BaseException:
            _hang_up(connection)
            raise

    async def close(self) -> None:
        await self._pool.close()
