"""One model call: make the view, send it, retry what can be mended, and record what it cost."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ebbtide.compactor import Compactor
from ebbtide.dialects import sse
from ebbtide.dialects.base import without
from ebbtide.dialects.failures import ProviderError
from ebbtide.errors import InvalidRequestError, LimitError, WindowTooSmallError
from ebbtide.proxy import bodies, upstream
from ebbtide.proxy.asgi import Incoming, Outgoing, Refusal
from ebbtide.proxy.config import Config
from ebbtide.proxy.endpoints import ANTHROPIC, Endpoint
from ebbtide.proxy.metrics import Metrics
from ebbtide.proxy.parsing import Parser
from ebbtide.proxy.reply import Reply
from ebbtide.proxy.summaries import Summarizer
from ebbtide.proxy.windows import Windows
from ebbtide.runtime.view import View

log = logging.getLogger("ebbtide")

WINDOW_HEADER = "x-ebbtide-window"
_LONGEST_MODEL = 256


@dataclass(frozen=True)
class Services:
    config: Config
    compactor: Compactor
    client: upstream.Upstream
    parser: Parser
    windows: Windows
    metrics: Metrics
    on_view: Callable[[View], None]


def report_fault(metrics: Metrics, error: Exception, consequence: str) -> None:
    """Log where it happened, but not the error's text, which may quote the conversation."""
    metrics.faults.inc()
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("ebbtide failed with %s, so %s\n%s", type(error).__name__, consequence, where)


class ModelCall:
    def __init__(
        self, services: Services, request: Incoming, out: Outgoing, endpoint: Endpoint, url: str, scope: str
    ) -> None:
        self._services, self._request, self._endpoint, self._url = services, request, endpoint, url
        self._scope = services.config.filed_under(scope)
        self._dialect = endpoint.api.dialect
        self._headers = upstream.forwarded(request.headers)
        self._out, self._reply = out, Reply(out, endpoint.api, services.config)
        self._streams = False
        self._shadow = services.config.shadow

    async def run(self, sent: bytes) -> None:
        body = await self._read(sent)
        try:
            preparing = self._prepare(self._endpoint.request_in(body))
            view: View | None = await (self._reply.kept_alive(preparing) if self._streams else preparing)
            headers = self._headers
            while view:
                if view.changed and not self._shadow:
                    headers = upstream.for_another_body(headers)
                    sent = bodies.encode(self._endpoint.body_with(body, view.request))
                with await self._services.client.send("POST", self._url, headers, sent) as response:
                    view = await self._relay(response, view)
                if view:
                    self._services.metrics.retries.inc()
                    headers = upstream.for_another_body(headers, repeats=True)
        finally:
            self._reply.stop_pinging()

    async def _read(self, data: bytes) -> dict[str, Any]:
        if (encoding := self._headers.get("content-encoding", "identity").lower()) != "identity":
            data = await asyncio.to_thread(bodies.unpack, data, encoding, self._services.config.max_body)
        body = self._services.parser.parse(data, self._dialect.list_key)
        if self._endpoint.api is ANTHROPIC and body.get("thread") and not self._shadow:
            message = "ebbtide needs the whole conversation on every call. Send it without `thread`."
            raise Refusal(400, message, "thread_unsupported_request")
        self._streams = "alt=sse" in self._request.query if self._endpoint.streams else body.get("stream") is True
        return body

    async def _prepare(self, body: dict[str, Any]) -> View:
        services, started = self._services, time.perf_counter()
        if self._shadow and self._endpoint.purpose != "turn":
            return View(body, 0)
        try:
            view = await services.compactor.aprepare(
                body,
                scope=self._scope,
                dialect=self._dialect,
                window=await self._window(str(body.get("model"))[:_LONGEST_MODEL]),
                summarizer=Summarizer(services.client, self._endpoint, self._url, self._headers).send,
                purpose="shadow" if self._shadow else self._endpoint.purpose,
            )
        except (LimitError, WindowTooSmallError) as error:
            if self._shadow:
                return View(body, 0)
            raise Refusal(400, f"ebbtide: {error}") from error
        except InvalidRequestError:
            # The provider may know a shape that we do not, and otherwise words the refusal as the client expects.
            log.warning("a request that is not in the %s format was passed through", self._dialect.name)
            return View(body, 0)
        except Exception as error:
            report_fault(services.metrics, error, "the last good plan is sent with the new messages")
            return await self._fall_back(body)
        services.metrics.prepare.observe(time.perf_counter() - started)
        return view

    async def _fall_back(self, body: dict[str, Any]) -> View:
        try:
            fallback = self._services.compactor.fallback
            return await asyncio.to_thread(fallback, body, scope=self._scope, dialect=self._dialect)
        except Exception as error:
            report_fault(self._services.metrics, error, "the request is sent as it came")
            return View(body, 0)

    async def _window(self, model: str) -> int | None:
        """What the user set, else what the server tells, else what the client believes."""
        services = self._services
        if window := services.compactor.for_model(model).window:
            return window
        api = self._url.partition("?")[0].removesuffix(self._endpoint.tail)
        return await services.windows.of(api, model, self._headers) or _believed(
            self._request.headers, services.config.windows, model
        )

    async def _relay(self, response: upstream.Response, view: View) -> View | None:
        """Give the client this answer, or return a mended view to send in its place."""
        kind = response.headers.get("content-type", "")
        if response.status == 200 and ("event-stream" in kind or (self._streams and "json" not in kind)):
            return await self._relay_events(response, view)
        if response.status == 200 and self._endpoint.streams and not self._streams:
            await upstream.pipe(response, self._out)  # Gemini's other kind of stream, one long JSON array
            return await self._record(view, {})
        data = await response.content.read()
        answer = sse.json_object(data)
        failure = response.status >= 300 and ProviderError(response.status, answer or data.decode(errors="replace"))
        if retry := await self._record(view, failure or answer or {}):
            return retry
        await self._reply.whole(response, data)
        return None

    async def _relay_events(self, response: upstream.Response, view: View) -> View | None:
        seen: dict[str, Any] = {}
        splitter = sse.Splitter()
        try:
            await self._reply.stream(response, seen, splitter)
        finally:
            # Codex hangs up as soon as it has the last event, and a broken stream was paid for too.
            if self._reply.has_content:
                await self._record(view, without(seen, "error"))
        if not self._reply.has_content:
            if retry := await self._record(view, seen):
                return retry
            await self._reply.accept()
            await self._reply.stream(response, seen, splitter)
        await self._out.finish()
        return None

    async def _record(self, view: View, outcome: Any) -> View | None:
        services = self._services
        failed = isinstance(outcome, Exception) or bool(outcome.get("error"))
        if self._endpoint.purpose == "count":
            return None
        try:
            recording = services.compactor.arecord(view, outcome)
            retry = await (self._reply.kept_alive(recording) if self._streams and failed else recording)
            if not failed:
                services.on_view(view)
            return retry
        except WindowTooSmallError as error:
            log.warning("%s", error)
        except Exception as error:
            report_fault(services.metrics, error, "the upstream's answer is passed on unrecorded")
        return None


def _believed(headers: Mapping[str, str], windows: Mapping[str, int], model: str) -> int | None:
    told = headers.get(WINDOW_HEADER, "")
    return (told.isdecimal() and len(told) < 10 and int(told)) or windows.get(model) or windows.get("*")
