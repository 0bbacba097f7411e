"""The answer to one model call, which may take a summary and several upstream attempts to produce."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ebbtide.dialects import sse
from ebbtide.proxy import bodies, upstream
from ebbtide.proxy.asgi import Headers, Outgoing, Refusal
from ebbtide.proxy.config import Config
from ebbtide.proxy.endpoints import Api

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

    @contextmanager
    def kept_alive(self, streams: bool) -> Iterator[None]:
        """If the block is slow, start the stream, and ping from then until there is something to relay."""
        timer = streams and asyncio.get_running_loop().call_later(self._config.ping_seconds, self._start_pinging)
        try:
            yield
        finally:
            if timer:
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
            if frames := splitter.feed(chunk):
                await self._write(b"".join(frames))
                self._absorb(frames, seen)
        if rest := splitter.rest():
            await self._write(rest)
            self._absorb([rest], seen)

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
            frames = splitter.feed(chunk) if chunk else [splitter.rest()]
            for index, frame in enumerate(frames):
                if (is_comment := b"data:" not in frame) or self._api.is_preamble(frame):
                    self._held += [frame] if is_comment or not repeats else []
                    continue
                self._held += frames[index:]
                if b'"error"' in frame:  # any other is read once the client has it
                    self._absorb([frame], seen)
                    index += 1
                if "error" not in seen:
                    await self.accept()
                    self._absorb(frames[index:], seen)
                return
            if not chunk:
                raise Refusal(502, "The upstream ended its stream with no answer.")

    async def _release(self) -> None:
        self._opened = self._opened or any(b"data:" in frame for frame in self._held)
        held, self._held = self._held, []
        await self._write(b"".join(held))

    async def accept(self) -> None:
        """This attempt is the one that the client gets."""
        self.stop_pinging()
        self.has_content = True
        await self._release()

    def _absorb(self, frames: list[bytes], seen: dict[str, Any]) -> None:
        for frame in frames:
            if (b'"usage' in frame or b'"error"' in frame) and (event := sse.payload(frame)):
                self._api.dialect.absorb(seen, event)
