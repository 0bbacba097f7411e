"""Watches an SDK's streamed HTTP response for an early refusal and for its usage, and leaves the reading to the SDK."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from ebbtide.dialects import Dialect, sse
from ebbtide.dialects.plain import Json

PREAMBLE = frozenset({"ping", "keepalive", "response.created", "response.in_progress"})
"""Events after which a provider may still refuse the request as too long."""
FAILURES = frozenset({"error", "response.error", "response.failed"})
LAST = frozenset({"message_stop", "response.completed", "response.incomplete"})

_TELLING = (b'"usage"', b'"error"', b"message_stop", b"[DONE]")


class Tap:
    """Takes the place of a response's `iter_bytes`, through which every way of reading it goes.

    `hides_usage` drops the chunk of usage that ends a Chat stream, which the caller did not ask for.
    """

    def __init__(self, dialect: Dialect, finish: Callable[[Json], object], *, waits: bool, hides_usage: bool) -> None:
        self.refusal: Json | None = None
        """The error that came in place of a reply."""
        self._seen: Json = {}
        self._dialect, self._finish, self._hides_usage = dialect, finish, hides_usage
        self._splitter = sse.Splitter()
        self._begun, self._ended = not waits, False
        self._held = b""
        self._fault: Exception | None = None
        """A failure to read ahead. It is raised where the SDK expects it, and turns it into its own error."""

    def open(self, response: Any) -> None:
        """Read until the reply has begun or been refused."""
        chunks = response.iter_bytes()
        try:
            while not self._begun and (chunk := next(chunks, None)) is not None:
                self._held += self._take(chunk)
        except Exception as error:
            self._fault = error

        def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
            del response.iter_bytes
            yield from self._release()
            yield from filter(None, map(self._take, chunks))
            yield from self._rest()

        response.iter_bytes = iter_bytes

    async def aopen(self, response: Any) -> None:
        chunks = response.aiter_bytes()
        try:
            while not self._begun and (chunk := await anext(chunks, None)) is not None:
                self._held += self._take(chunk)
        except Exception as error:
            self._fault = error

        async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            del response.aiter_bytes
            try:
                for data in self._release():
                    yield data
                async for chunk in chunks:
                    if data := self._take(chunk):
                        yield data
                for data in self._rest():
                    yield data
            finally:
                await chunks.aclose()

        response.aiter_bytes = aiter_bytes

    def _release(self) -> Iterator[bytes]:
        if self._held:
            yield self._held
        if self._fault:
            raise self._fault

    def _rest(self) -> Iterator[bytes]:
        if (rest := self._splitter.rest()) and self._passes(rest):
            yield rest
        self._end()

    def _take(self, chunk: bytes) -> bytes:
        return b"".join([frame for frame in sse.frames(self._splitter.feed(chunk)) if self._passes(frame)])

    def _passes(self, frame: bytes) -> bool:
        if self._begun and not any(word in frame for word in _TELLING):
            return True
        event = sse.payload(frame)
        if event is None:
            if b"[DONE]" in frame:
                self._end()
            return True
        self._dialect.absorb(self._seen, event)
        if "error" in self._seen and not self._begun:
            self.refusal = dict(self._seen)
        self._begun = self._begun or event.get("type") not in PREAMBLE
        if event.get("type") in LAST:
            self._end()
        return not (self._hides_usage and event.get("usage") and not event.get("choices"))

    def _end(self) -> None:
        if not self._ended and "error" not in self._seen:
            self._ended = True
            self._finish(self._seen)
