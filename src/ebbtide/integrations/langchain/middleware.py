"""The agent middleware. It changes what the model is sent, and never the graph's state."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.runtime import get_runtime

from ebbtide.compactor import CallOptions, Compactor
from ebbtide.dialects.base import without
from ebbtide.dialects.plain import Json, field
from ebbtide.integrations.attachment import Attachment, Scope
from ebbtide.integrations.langchain.lens import LANGCHAIN, blocks_of
from ebbtide.runtime.view import Send
from ebbtide.tools import Spec

MAX_REMEMBERED_TOOLS = 4_096

_UNSTREAMED: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": "ebbtide_summary"}
_NAMES = ("model_name", "model", "model_id")
_LIMITS = ("max_tokens", "max_output_tokens", "num_predict")


class EbbtideMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps an agent inside its model's window. List it last, so that it sees the request as it is sent.

    `scope` is the tenant, or a function from the run's `Runtime` to it. `tools=False` leaves out recall and search.
    """

    def __init__(self, compactor: Compactor | None = None, *, scope: Scope = "", tools: bool = True) -> None:
        super().__init__()
        self._attachment = Attachment(compactor, scope, tools)
        self.compactor = self._attachment.compactor
        self.tools = [self._tool(spec) for spec in self._attachment.specs]
        self._definitions: dict[str, tuple[tuple[Any, ...], Json]] = {}

    def _tool(self, spec: Spec) -> BaseTool:
        def run(**arguments: Any) -> str:
            return self._attachment.run_tool(spec.name, arguments, get_runtime())

        return StructuredTool(name=spec.name, description=spec.description, args_schema=spec.schema, func=run)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        def summarize(ask: Json) -> Any:
            model, messages = _summary_call(request, body, ask)
            return model.invoke(messages, _UNSTREAMED)

        body, options = self._read(request, summarize)
        return self.compactor.call(lambda view: handler(_showing(request, body, view)), body, **options)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        async def summarize(ask: Json) -> Any:
            model, messages = _summary_call(request, body, ask)
            return await model.ainvoke(messages, _UNSTREAMED)

        body, options = self._read(request, summarize)
        return await self.compactor.acall(lambda view: handler(_showing(request, body, view)), body, **options)

    def _read(self, request: ModelRequest[Any], summarize: Send) -> tuple[Json, CallOptions]:
        own = vars(_chat_model(request))
        body, options = self._body(request, own), self._attachment.options(LANGCHAIN, summarize, request.runtime)
        options["window"] = self._attachment.window(body["model"], field(own.get("profile"), "max_input_tokens"))
        return body, options

    def _body(self, request: ModelRequest[Any], own: Json) -> Json:
        settings = {**own, **(own.get("model_kwargs") or {}), **request.model_settings}
        return {
            "model": next((name for key in _NAMES if isinstance(name := settings.get(key), str)), ""),
            "system": blocks_of(request.system_message) if request.system_message else [],
            "tools": [self._definition(tool) for tool in request.tools],
            "max_tokens": next(filter(None, map(settings.get, _LIMITS)), None),
            "cache_control": settings.get("cache_control"),
            "thinking": thinking if isinstance(thinking := settings.get("thinking"), dict) else None,
            "messages": request.messages,
        }

    def _definition(self, tool: BaseTool | Json) -> Json:
        """Working out a tool's schema takes longer than all the rest of a call, so it is done once."""
        if isinstance(tool, dict):
            return tool.get("function") or tool
        source = tool.description, tool.args_schema, tool.extras
        known = self._definitions.get(tool.name)
        if known is None or known[0] != source:
            if len(self._definitions) >= MAX_REMEMBERED_TOOLS:
                self._definitions.clear()
            described = convert_to_openai_tool(tool)
            known = self._definitions[tool.name] = (
                source,
                {**described.get("function", described), **(tool.extras or {})},
            )
        return known[1]


def _chat_model(request: ModelRequest[Any]) -> Any:
    """The model itself, if `bind`, `with_retry` or `with_fallbacks` has wrapped it or the run configures it."""
    model: Any = request.model
    if "_configurable_fields" in vars(model):
        model = model._model(get_config())
    while (inner := vars(model).get("bound") or vars(model).get("runnable")) is not None:
        model = inner
    return model


def _showing(request: ModelRequest[Any], body: Json, view: Json) -> ModelRequest[Any]:
    return request if view is body else request.override(messages=view["messages"])


def _summary_call(request: ModelRequest[Any], body: Json, ask: Json) -> tuple[Runnable[Any, Any], list[Any]]:
    """The agent's model, tools and system prompt, so that the cache is read; but no forced tool or output schema."""
    model = _chat_model(request)
    changes: Json = {"disable_streaming": True, "stop": None, "stop_sequences": None}
    changes |= dict.fromkeys(_LIMITS, ask["max_tokens"])
    if ask["model"] != body["model"]:
        changes |= {**dict.fromkeys(_NAMES, ask["model"]), "thinking": None, "reasoning": None}
    model = model.model_copy(update={key: value for key, value in changes.items() if key in vars(model)})
    if "tools" not in ask:
        return model, ask["messages"]
    settings = without(request.model_settings, "stop", *_LIMITS)
    bound = model.bind_tools(request.tools, **settings) if request.tools else model.bind(**settings)
    return bound, [*filter(None, [request.system_message]), *ask["messages"]]
