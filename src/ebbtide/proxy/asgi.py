"""The client's side of an exchange. Plain ASGI: a framework's request objects would cost more than the compaction."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from starlette.types import Receive, Scope, Send

Headers = Iterable[tuple[bytes, bytes]]

_UNWATCHED_SECONDS = 0.02
"""Watching for a hang-up takes a task, which starts only after this long, when the request is on its way."""


class Refusal(Exception):
    """An answer that the proxy gives by itself."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code


@dataclass(slots=True)
class Incoming:
    method: str
    path: str
    """As sent, with its escapes."""
    query: str
    headers: dict[str, str]
    receive: Receive

    @classmethod
    def of(cls, scope: Scope, receive: Receive) -> "Incoming":
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
        return cls(scope["method"], path, query, headers, receive)

    async def while_connected(self, out: "Outgoing", work: Awaitable[None]) -> None:
        """Cancel the work, quietly, if the client hangs up before it has its answer. The body must have been read."""
        task, left = asyncio.current_task(), False
        watcher: asyncio.Task[None] | asyncio.TimerHandle
        assert task is not None

        async def watch() -> None:
            nonlocal left
            await self.receive()
            left = not out.finished and task.cancel()

        def start() -> None:
            nonlocal watcher
            watcher = asyncio.create_task(watch())

        watcher = task.get_loop().call_later(_UNWATCHED_SECONDS, start)
        try:
            await work
        except asyncio.CancelledError:
            if not left or task.uncancel():
                raise
        finally:
            watcher.cancel()


class Outgoing:
    """The response. Once it has a status, nothing can change that."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.status: int | None = None
        self.finished = False

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def finish(self, data: bytes = b"") -> None:
        self.finished = True
        await self._send({"type": "http.response.body", "body": data})

    async def whole(self, status: int, headers: Headers, data: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(data))])
        await self.finish(data)
