"""The capability. It changes what each attempt sends, and never the run's message history."""

from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

from pydantic_ai import ModelSettings, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import FunctionToolset

from ebbtide.compactor import Compactor
from ebbtide.dialects import ANTHROPIC
from ebbtide.dialects.base import without
from ebbtide.dialects.plain import Json
from ebbtide.integrations.attachment import Attachment, Scope
from ebbtide.integrations.pydantic_ai.lens import PYDANTIC_AI, is_state
from ebbtide.runtime.view import View
from ebbtide.tools import Spec

_NOT_FOR_SUMMARIES = ("stop_sequences", "tool_choice", "anthropic_previous_message_id", "openai_previous_response_id")


class Ebbtide(AbstractCapability[Any]):
    """Keeps an agent inside its model's window.

    `scope` is the tenant, or a function from the `RunContext` to it. `tools=False` leaves out recall and search.
    """

    def __init__(self, compactor: Compactor | None = None, *, scope: Scope = "", tools: bool = True) -> None:
        super().__init__()
        self._attachment = Attachment(compactor, scope, tools)
        self.compactor = self._attachment.compactor
        self._toolset = FunctionToolset(list(map(self._tool, self._attachment.specs)), id="ebbtide") if tools else None
        self._sent: tuple[Model, View] | None = None
        self._mended: tuple[Model, View] | None = None
        self._modelled: tuple[Model, ModelSettings | None, Json, int | None] | None = None
        """The last model and settings, with the request's fields and the window that follow from them."""

    def _tool(self, spec: Spec) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return self._attachment.run_tool(spec.name, arguments, ctx)

        return Tool.from_schema(run, spec.name, spec.description, spec.schema, takes_ctx=True)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return self._toolset

    def get_ordering(self) -> CapabilityOrdering:
        """Last, so that it sees the request as it is sent, and its errors before a fallback does."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        mended, self._mended = self._mended, None
        if mended and mended[0] is request_context.model:
            view = mended[1]
        else:
            view = await self._prepare(ctx, request_context)
        self._sent = request_context.model, view
        if view.changed:
            request_context.messages = _joined(view.request["messages"])
        return request_context

    async def _prepare(self, ctx: RunContext[Any], context: ModelRequestContext) -> View:
        async def summarize(ask: Json) -> ModelResponse:
            response = await _summarize(model, settings, parameters, ask)
            ctx.usage.incr(response.usage)
            return response

        # The framework changes the context in place, and an overflow may call for a summary after it has.
        model, settings, parameters = context.model, context.model_settings, context.model_request_parameters
        if not self._modelled or self._modelled[0] is not model or self._modelled[1] != settings:
            self._modelled = model, copy(settings), _model_fields(model, settings), model.context_window
        body = {**self._modelled[2], **_prompt_fields(parameters), "messages": _parted(context.messages)}
        options = self._attachment.options(PYDANTIC_AI, summarize, ctx)
        options["window"] = self._attachment.window(body["model"], self._modelled[3])
        return await self.compactor.aprepare(body, **options)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        sent, self._sent = self._sent, None
        if sent:
            self.compactor.record(sent[1], response)  # a success never blocks
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        sent, self._sent = self._sent, None
        if sent and (retry := await self.compactor.arecord(sent[1], error)):
            self._mended = sent[0], retry
            raise RetryModelRequest
        raise error


def _model_fields(model: Model, given: ModelSettings | None) -> Json:
    settings: Json = {**(model.settings or {}), **(given or {})}
    fields = {"model": model.model_name, "max_tokens": settings.get("max_tokens")}
    if "claude" in model.model_name:
        if retention := model.resolve_cache_retention(given):
            fields["cache_control"] = {"type": "ephemeral", "ttl": "1h" if retention >= timedelta(hours=1) else "5m"}
        manual = settings.get("thinking") and not model.profile.get("anthropic_supports_adaptive_thinking")
        fields["thinking"] = settings.get("anthropic_thinking") or ({"type": "enabled"} if manual else None)
    return fields


def _prompt_fields(parameters: ModelRequestParameters) -> Json:
    return {
        "system": [{"type": "text", "text": part.content} for part in parameters.instruction_parts or ()],
        "tools": [
            ANTHROPIC.define_tool(tool.name, tool.description or "", tool.parameters_json_schema)
            for tool in (*parameters.function_tools, *parameters.output_tools)
            if not tool.defer_loading or tool.name in parameters.revealed_tool_names
        ],
    }


def _parted(messages: list[ModelMessage]) -> list[ModelMessage]:
    """The system prompt shares a request with the user's first words, and must not be folded with them."""
    first = messages[0] if messages else None
    if not isinstance(first, ModelRequest) or not any(map(is_state, first.parts)):
        return messages
    halves = list(filter(is_state, first.parts)), [part for part in first.parts if not is_state(part)]
    return [*(replace(first, parts=parts) for parts in halves if parts), *messages[1:]]


def _joined(messages: list[ModelMessage]) -> list[ModelMessage]:
    if not PYDANTIC_AI.is_system(messages[0]):
        return messages
    lead, rest = PYDANTIC_AI.split({"messages": messages})
    if not (rest and isinstance(rest[0], ModelRequest)):
        return messages
    return [replace(rest[0], parts=[part for message in (*lead, rest[0]) for part in message.parts]), *rest[1:]]


def _sibling(model: Model, name: str) -> Model:
    """Another model, on the same API and client."""
    while isinstance(model, WrapperModel):
        model = model.wrapped
    kind: Any = type(model)
    sibling: Model = kind(name, provider=model.provider)
    return sibling


async def _summarize(
    model: Model, given: ModelSettings | None, own: ModelRequestParameters, ask: Json
) -> ModelResponse:
    """The agent's model, tools and instructions, so that the cache is read; but no forced tool or output schema."""
    parameters = ModelRequestParameters()
    settings: Any = without(given or {}, *_NOT_FOR_SUMMARIES)
    if ask["model"] != model.model_name:
        model, settings = _sibling(model, ask["model"]), {}
    elif "tools" in ask:
        mode = own.output_mode if own.output_mode == "tool" else "text"
        parameters = replace(own, output_mode=mode, output_object=None, allow_text_output=True, native_tools=[])
    messages = model.prepare_messages(_joined(ask["messages"]), parameters)
    settings["max_tokens"] = ask["max_tokens"]
    return await model.request(messages, settings, parameters)
