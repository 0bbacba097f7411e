"""The answer to one model call, which may take a summary and several upstream attempts to produce."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from ebbtide.dialects import sse
from ebbtide.proxy import bodies, upstream
from ebbtide.proxy.asgi import Headers, Outgoing, Refusal
from ebbtide.proxy.config import Config
from ebbtide.proxy.endpoints import Api

T = TypeVar("T")

_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


async def refuse(out: Outgoing, api: Api, refusal: Refusal) -> None:
    body = api.dialect.error_body(refusal.status, refusal.message)
    if refusal.code:
        body["error"]["details"] = {"error_code": refusal.code}
    if out.status is None:
        await out.whole(refusal.status, [(b"content-type", b"application/json")], bodies.encode(body))
    else:
        await out.finish(api.error_frame(body, refusal.status))


async def _chunk_before(deadline: float | None, response: upstream.Response) -> bytes | None:
    try:
        async with asyncio.timeout_at(deadline) as waiting:
            return await response.content.readany()
    except TimeoutError:
        if waiting.expired():
            return None
        raise


class Reply:
    """It starts as late as it can: until then, the upstream's status and headers can still be passed on."""

    def __init__(self, out: Outgoing, api: Api, config: Config) -> None:
        self._out, self._api, self._config = out, api, config
        self._pinger: asyncio.Task[None] | None = None
        self._headers: Headers = _STREAM_HEADERS
        self._held: list[bytes] = []
        self._opened = False
        """Whether the client has had some attempt's opening events."""
        self.has_content = False

    async def kept_alive(self, work: Awaitable[T]) -> T:
        """If the work is slow, start the stream, and ping from then until there is something to relay."""
        timer = asyncio.get_running_loop().call_later(self._config.ping_seconds, self._start_pinging)
        try:
            return await work
        finally:
            timer.cancel()
            if self._out.status is None:
                self.stop_pinging()

    def _start_pinging(self) -> None:
        self._pinger = self._pinger or asyncio.create_task(self._keep_pinging())

    async def _keep_pinging(self) -> None:
        while True:
            await self._write(self._api.ping)
            await asyncio.sleep(self._config.ping_seconds)

    def stop_pinging(self) -> None:
        if self._pinger:
            self._pinger.cancel()
            self._pinger = None

    async def _write(self, data: bytes) -> None:
        if self._out.status is None:
            await self._out.start(200, self._headers)
        await self._out.write(data)

    async def whole(self, response: upstream.Response, data: bytes) -> None:
        """Relay an answer that is no stream."""
        self.stop_pinging()
        if self._out.status is None:
            await self._out.whole(response.status, upstream.relayed(response), data)
        elif (body := sse.json_object(data)) and isinstance(body.get("error"), dict):
            await self._out.finish(self._api.error_frame(body, response.status))
        else:
            told = data[:1_000].decode(errors="replace")
            raise Refusal(502, f"The upstream answered HTTP {response.status} in place of a stream: {told}")

    async def stream(self, response: upstream.Response, seen: dict[str, Any], splitter: sse.Splitter) -> None:
        """Relay events, and gather them into `seen`. An error that comes before any content stops it, held back."""
        if not self.has_content:
            self._headers = upstream.relayed(response)
            await self._open(response, seen, splitter)
            if not self.has_content:
                return
        while chunk := await response.content.readany():
            if run := splitter.feed(chunk):
                await self._write(run)
                self._absorb(run, seen)
        if rest := splitter.rest():
            await self._write(rest)
            self._absorb(rest, seen)

    async def _open(self, response: upstream.Response, seen: dict[str, Any], splitter: sse.Splitter) -> None:
        self._held, repeats = [], self._opened
        deadline: float | None = asyncio.get_running_loop().time() + self._config.hold_seconds
        while True:
            if deadline is None:
                await self._release()
            chunk = response.content.read_nowait() or await _chunk_before(deadline, response)
            if chunk is None:
                deadline = None
                continue
            run, start = splitter.feed(chunk) if chunk else splitter.rest(), 0
            for frame in sse.frames(run):
                if (is_comment := b"data:" not in frame) or self._api.is_preamble(frame):
                    self._held += [frame] if is_comment or not repeats else []
                    start += len(frame)
                    continue
                self._held.append(run[start:])
                if b'"error"' in frame:  # any other is read once the client has it
                    self._absorb(frame, seen)
                    start += len(frame)
                if "error" not in seen:
                    await self.accept()
                    self._absorb(run[start:], seen)
                return
            if not chunk:
                raise Refusal(502, "The upstream ended its stream with no answer.")

    async def _release(self) -> None:
        held, self._held = b"".join(self._held), []
        self._opened = self._opened or b"data:" in held
        await self._write(held)

    async def accept(self) -> None:
        """This attempt is the one that the client gets."""
        self.stop_pinging()
        self.has_content = True
        await self._release()

    def _absorb(self, run: bytes, seen: dict[str, Any]) -> None:
        for frame in sse.frames(run) if _tells(run) else ():
            if _tells(frame) and (event := sse.payload(frame)):
                self._api.dialect.absorb(seen, event)


def _tells(data: bytes) -> bool:
    """Whether it may hold usage or an error."""
    return b'"usage' in data or b'"error"' in data
