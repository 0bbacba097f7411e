"""The Anthropic SDK: `client = with_compaction(anthropic.Anthropic())`."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

from ebbtide.compactor import Compactor
from ebbtide.dialects import ANTHROPIC
from ebbtide.dialects.base import without
from ebbtide.dialects.plain import Json, field
from ebbtide.errors import SettingsError
from ebbtide.integrations.attachment import Attachment, Scope
from ebbtide.integrations.clients import for_summary, keeping
from ebbtide.integrations.extras import needs
from ebbtide.integrations.sending import Sending, outcome_of
from ebbtide.runtime.view import Send
from ebbtide.tools import Spec

with needs("anthropic"):
    import anthropic
    import httpx2
    from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool

Client = TypeVar("Client")

_PURPOSES: dict[str, Any] = {"/v1/messages": "turn", "/v1/messages/count_tokens": "count"}
_NO_THREADS = (
    "ebbtide needs the whole conversation on every call, and a server-side thread sends only what is new. "
    'Give the thread unsupported_request_behavior="continue_unthreaded", or use with_compaction(client).'
)


def with_compaction(
    client: Client, compactor: Compactor | None = None, *, scope: Scope = "", tools: bool = True
) -> Client:
    """A copy of the client, sync or async, whose calls stay inside the window.

    `scope` is the tenant, or a function of no arguments that returns it. The copy's tool runners gain recall and
    search, unless `tools` is False.
    """
    given: Any = client
    if not hasattr(given, "with_middleware"):
        raise SettingsError(f"expected an Anthropic client, not {type(client).__name__}")
    middleware = EbbtideMiddleware(compactor, scope=scope)
    others = [entry for entry in given.middleware if not isinstance(entry, EbbtideMiddleware)]
    attached: Client = keeping(given, partial(_equip, middleware, tools), middleware=[*others, middleware])
    return attached


def _equip(middleware: "EbbtideMiddleware", tools: bool, client: Any) -> None:
    """Middleware sees only HTTP requests, so the helpers that run tools are given theirs here."""
    messages = client.beta.messages
    extra = (middleware.async_tools if asyncio.iscoroutinefunction(client.close) else middleware.tools) if tools else []
    start = messages.tool_runner

    def tool_runner(*, tools: Iterable[Any], **arguments: Any) -> Any:
        own = list(tools)
        names = {field(tool, "name") for tool in own}
        return start(tools=own + [tool for tool in extra if tool.name not in names], **arguments)

    messages.tool_runner = tool_runner
    if hasattr(messages, "thread"):
        messages.thread = partial(messages.thread, unsupported_request_behavior="continue_unthreaded")


class EbbtideMiddleware(anthropic.Middleware):
    """For a client's `middleware=` list. `tools` and `async_tools` are recall and search, for a tool runner."""

    def __init__(self, compactor: Compactor | None = None, *, scope: Scope = "") -> None:
        self._attachment = Attachment(compactor, scope, tools=True)
        self.compactor = self._attachment.compactor
        self.tools = [_Tool(spec, self._attachment) for spec in self._attachment.specs]
        self.async_tools = [_AsyncTool(spec, self._attachment) for spec in self._attachment.specs]

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        def summarize(body: Json) -> Any:
            return outcome_of(call_next(_summary(request, body)).http_response)

        sending = self._sending(request, summarize)
        return sending.run(lambda body: call_next(_with(request, body))) if sending else call_next(request)

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        async def summarize(body: Json) -> Any:
            return outcome_of((await call_next(_summary(request, body))).http_response)

        sending = self._sending(request, summarize)
        return await (sending.arun(lambda body: call_next(_with(request, body))) if sending else call_next(request))

    def _sending(self, request: APIRequest, summarize: Send) -> Sending | None:
        purpose, body = _PURPOSES.get(request.url.partition("?")[0]), request.json
        if purpose is None or not isinstance(body, dict):
            return None
        headers = {name.lower(): value for name, value in request.headers.items() if isinstance(value, str)}
        if body.get("thread") and "message-thread" in headers.get("x-stainless-helper", ""):
            raise _thread_refusal(request)
        if betas := headers.get("anthropic-beta"):
            body = {**body, "betas": [beta.strip() for beta in betas.split(",")]}
        options = self._attachment.options(ANTHROPIC, summarize)
        options["purpose"] = purpose
        return Sending(self.compactor, body, options)


def _with(request: APIRequest, body: Json, **changes: Any) -> APIRequest:
    """`APIRequest.copy` would first make a deep copy of the whole history."""
    options = request.options.model_copy(update={"json_data": without(body, "betas"), **changes})
    streams = bool(body.get("stream"))
    return APIRequest(
        options=options,
        cast_to=request.cast_to,
        stream=streams,
        stream_cls=request.stream_cls if streams else None,
        retries_taken=request.retries_taken,
    )


def _summary(request: APIRequest, body: Json) -> APIRequest:
    return _with(request, body, headers=for_summary(request.headers), idempotency_key=None)


def _thread_refusal(request: APIRequest) -> Exception:
    """The API's own answer to a request that it cannot thread. The SDK then sends whole histories."""
    body = ANTHROPIC.error_body(400, _NO_THREADS)
    body["error"]["details"] = {"error_code": "thread_unsupported_request"}
    response = httpx2.Response(400, json=body, request=httpx2.Request(request.method, request.url))
    return anthropic.BadRequestError(_NO_THREADS, response=response, body=body)


class _Runnable:
    def __init__(self, spec: Spec, attachment: Attachment) -> None:
        self._spec, self._run = spec, partial(attachment.run_tool, spec.name)

    def to_dict(self) -> Any:
        return ANTHROPIC.define_tool(*self._spec)


class _Tool(_Runnable, BetaBuiltinFunctionTool):
    def call(self, input: object) -> str:
        return self._run(input)


class _AsyncTool(_Runnable, BetaAsyncBuiltinFunctionTool):
    async def call(self, input: object) -> str:
        return await asyncio.to_thread(self._run, input)
