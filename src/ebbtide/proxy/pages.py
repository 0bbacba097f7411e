"""The proxy's own pages: health, metrics and the live report."""

from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router

from ebbtide.errors import StoreError
from ebbtide.proxy.config import Config
from ebbtide.proxy.metrics import Metrics

ROOT = "/ebbtide"
REPORT = f"{ROOT}/"
HEALTH = f"{ROOT}/health"
_PRIVATE = {"cache-control": "no-store", "referrer-policy": "no-referrer", "x-frame-options": "DENY"}


def pages(config: Config, metrics: Metrics, render: Callable[[str | None], str]) -> Router:
    """`render` makes the report of one scope, or with None of all. The gate has put the visitor's in `state`."""

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def measures(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def report(request: Request) -> Response:
        if request.state.scope is not None and ("owner" in request.query_params or not config.tenant_pages):
            return PlainTextResponse("Open the link that ebbtide printed when it started.", 403)
        try:
            return HTMLResponse(render(request.state.scope), headers=_PRIVATE)
        except StoreError:
            return PlainTextResponse("The store cannot be read just now.", 503)

    async def to_report(request: Request) -> Response:
        return RedirectResponse(f"{ROOT[1:]}/?{request.url.query}".removesuffix("?"))

    routes = {HEALTH: health, f"{ROOT}/metrics": measures, REPORT: report, ROOT: to_report}
    return Router([Route(path, endpoint) for path, endpoint in routes.items()], redirect_slashes=False)
