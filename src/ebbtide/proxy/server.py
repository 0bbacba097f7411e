"""Runs the proxy under uvicorn."""

import ctypes
import gc
import logging
import platform
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ebbtide.errors import EbbtideError

_DRAIN_SECONDS = 25
# Longer than clients and load balancers keep an idle connection, so that it is never closed under a request.
_IDLE_SECONDS = 620
_M_ARENA_MAX = -8
_HTTP2_OFFER = re.compile(rb"\n(?i:upgrade): h2c\r")


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise EbbtideError(f"Cannot listen on {host}, port {port}: {error.strerror}") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def tune_process() -> None:
    """For a process that does nothing but serve."""
    gc.freeze()  # the collector would otherwise walk every module, and every conversation, again and again
    gc.set_threshold(20_000)
    if platform.libc_ver()[0] == "glibc":  # or each worker thread keeps a heap as large as the most that it ever used
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _is_news(record: logging.LogRecord) -> bool:
    """We leave a response unfinished to pass on a broken stream, and we decline upgrades, both on purpose."""
    return not any(words in str(record.msg) for words in ("ASGI callable returned without", "upgrade", "WebSocket"))


class _Http(HttpToolsProtocol):
    """Java's client offers HTTP/2 on plain connections, and httptools then drops the request's body."""

    def data_received(self, data: bytes | memoryview) -> None:
        if self.cycle is None or not self.cycle.more_body:
            data = bytes(data)
            if offer := _HTTP2_OFFER.search(data, 0, data.find(b"\r\n\r\n") + 2):
                data = data[: offer.start()] + data[offer.end() :]
        super().data_received(data)


def server(app: ASGIApp, drain_seconds: int = _DRAIN_SECONDS) -> uvicorn.Server:
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    config = uvicorn.Config(
        app,
        http=_Http,
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="warning",
        access_log=False,  # paths and queries may hold credentials
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=drain_seconds,
    )
    return uvicorn.Server(config)


@contextmanager
def in_background(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Serve from a thread. Connections wait in the listener's queue until it is ready."""
    running = server(app, drain_seconds=1)
    thread = threading.Thread(target=running.run, args=([listener],), name="ebbtide-proxy", daemon=True)
    url = url_of(listener)
    thread.start()
    try:
        yield url
    finally:
        while not running.started and thread.is_alive():
            thread.join(0.01)
        running.should_exit = True
        thread.join()
