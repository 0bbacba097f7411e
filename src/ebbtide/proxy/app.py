"""The ASGI application: admits a request, and hands it to our pages, to a model call, or straight on."""

import asyncio
import logging
from collections.abc import Callable

from starlette.types import Receive, Scope, Send

from ebbtide.compactor import Compactor
from ebbtide.proxy import access, bodies, endpoints, pages, upstream
from ebbtide.proxy.asgi import Incoming, Outgoing, Refusal
from ebbtide.proxy.call import ModelCall, Services, report_fault
from ebbtide.proxy.config import Config
from ebbtide.proxy.metrics import Metrics
from ebbtide.proxy.parsing import Parser
from ebbtide.proxy.reply import refuse
from ebbtide.proxy.windows import Windows
from ebbtide.runtime.view import View

log = logging.getLogger("ebbtide")

_CLIENT_LEFT = 499


class Proxy:
    def __init__(self, config: Config, compactor: Compactor, on_view: Callable[[View], None] | None = None) -> None:
        """`on_view` is told of each view that the upstream has answered."""
        self._config, self._compactor, self._on_view = config, compactor, on_view
        self._gate = access.Gate(config.tokens, config.owner_key)
        self._metrics = Metrics()
        self._pages = pages.pages(config, self._metrics, self._live_page)
        self._services: Services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        request, out = Incoming.of(scope, receive), Outgoing(send)
        if request.path == pages.HEALTH:  # open to all: a load balancer's probe has no token
            return await self._pages(scope, receive, send)
        endpoint = endpoints.find(request.path, request.headers)
        api = endpoint.api if endpoint else endpoints.ANTHROPIC if "anthropic-version" in request.headers else None
        self._metrics.in_flight += 1
        try:
            self._gate.check_source(request)
            if request.path == pages.REPORT and self._gate.is_owner(request):
                return await self._pages({**scope, "state": {"scope": None}}, receive, send)
            tenant = self._gate.admit(request)
            if request.path == pages.ROOT or request.path.startswith(f"{pages.ROOT}/"):
                visitor = access.scope_of_key(access.credential(request)) if tenant is None else tenant
                return await self._pages({**scope, "path": request.path, "state": {"scope": visitor}}, receive, send)
            await self._serve(request, out, endpoint if request.method == "POST" else None, tenant)
        except Refusal as refusal:
            await refuse(out, api or endpoints.CHAT, refusal)
        except Exception as error:
            if isinstance(error, upstream.FAILURES):
                self._metrics.broken.inc()
                failure = upstream.refusal(error)
                log.warning("%s", failure.message)
            else:
                report_fault(self._metrics, error, "the client gets an error")
                failure = Refusal(500, "ebbtide failed. Its log says where.")
            # An answer that has begun is left unfinished, so that the client sees the same break that we saw.
            if out.status is None:
                await refuse(out, api or endpoints.CHAT, failure)
        finally:
            self._metrics.in_flight -= 1
        self._metrics.count(endpoint.api.dialect.name if endpoint else "other", out.status or _CLIENT_LEFT)
        return None

    async def _serve(
        self, request: Incoming, out: Outgoing, endpoint: endpoints.Endpoint | None, tenant: str | None
    ) -> None:
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise Refusal(426, "ebbtide needs the whole conversation on every call. Use HTTP, not a WebSocket.")
        url = self._config.router(request) + (f"?{request.query}" if request.query else "")
        body = await bodies.read(request, self._config.max_body)
        if endpoint:
            scope = access.scope_of_caller(request) if tenant is None else tenant
            work = ModelCall(self._services, request, out, endpoint, url, scope).run(body)
        else:
            work = self._pass_on(request, out, url, body)
        await request.while_connected(out, work)

    async def _pass_on(self, request: Incoming, out: Outgoing, url: str, body: bytes) -> None:
        headers = upstream.forwarded(request.headers)
        with await self._services.client.send(request.method, url, headers, body) as response:
            await upstream.pipe(response, out)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        client = upstream.Upstream(self._config.silence_seconds)
        self._services = Services(
            self._config, self._compactor, client, Parser(), Windows(client), self._metrics, self._note
        )
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await client.close()
        await asyncio.to_thread(self._compactor.flush)
        await send({"type": "lifespan.shutdown.complete"})

    def _note(self, view: View) -> None:
        self._metrics.note(view)
        if self._on_view:
            self._on_view(view)

    def _live_page(self, scope: str | None) -> str:
        from ebbtide.report import live_page

        self._compactor.flush()
        return live_page(self._compactor.store, None if scope is None else self._config.filed_under(scope))
