"""The OpenAI Agents SDK: `Runner.run(agent, prompt, run_config=with_compaction(agent))`.

The SDK's `call_model_input_filter` is shown no tools, usage or errors, so ebbtide wraps the run's models instead.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from ebbtide.compactor import CallOptions, Compactor
from ebbtide.dialects import RESPONSES
from ebbtide.dialects.plain import Json
from ebbtide.errors import SettingsError
from ebbtide.integrations.attachment import Attachment, Scope
from ebbtide.integrations.extras import needs
from ebbtide.integrations.streams import FAILURES, LAST, PREAMBLE
from ebbtide.tools import Spec

with needs("openai-agents"):
    from agents import Agent, FunctionTool, Model, ModelProvider, ModelResponse, ModelSettings, RunConfig

_ATTACHED = "_ebbtide"
_LOCAL_TOOLS = ("FunctionTool", "CustomTool", "LocalShellTool", "ApplyPatchTool")


def with_compaction(
    agent: Agent[Any],
    compactor: Compactor | None = None,
    *,
    run_config: RunConfig | None = None,
    scope: Scope = "",
    tools: bool = True,
) -> RunConfig:
    """A copy of `run_config` under which this agent, and all that it hands off to, stay inside their windows.

    The agents are changed in place: each gains recall and search, unless `tools` is False, and a model that is given
    as an object is wrapped. `scope` is the tenant, or a function of no arguments that returns it.
    """
    if not isinstance(agent, Agent):
        raise SettingsError(f"expected an Agent, not {type(agent).__name__}")
    asked = compactor, scope, tools
    agents = _reachable(agent)
    earlier = [found for member in agents if (found := getattr(member, _ATTACHED, None))]
    if any(settings != asked for settings, _ in earlier):
        raise SettingsError(
            "this agent, or one that it hands off to, already has compaction with another compactor or scope. "
            "To serve several tenants with one agent, pass one function as the scope"
        )
    attachment = earlier[0][1] if earlier else Attachment(*asked)
    config = run_config or RunConfig()
    provider = _Provider(_bare(config.model_provider), attachment)
    names = {spec.name for spec in attachment.specs}
    for member in agents:
        if not hasattr(member, _ATTACHED):
            own = [tool for tool in member.tools if tool.name not in names]  # a clone has its original's
            member.tools = [*own, *(_tool(spec, attachment) for spec in attachment.specs)]
            setattr(member, _ATTACHED, (asked, attachment))
        member.model = provider.wrap(member.model)
    return replace(config, model=provider.wrap(config.model), model_provider=provider)


def _reachable(start: Agent[Any]) -> list[Agent[Any]]:
    agents = [start]
    for agent in agents:
        for handoff in agent.handoffs:
            target = handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()
            if isinstance(target, Agent) and not any(target is known for known in agents):
                agents.append(target)
    return agents


def _tool(spec: Spec, attachment: Attachment) -> FunctionTool:
    async def run(context: Any, arguments: str) -> str:
        return await asyncio.to_thread(attachment.run_tool, spec.name, arguments)

    return FunctionTool(spec.name, spec.description, spec.schema, run, strict_json_schema=False)


def _bare(value: Any) -> Any:
    return value.wrapped if isinstance(value, _Provider | _Model) else value


class _Provider(ModelProvider):
    def __init__(self, wrapped: ModelProvider, attachment: Attachment) -> None:
        self.wrapped, self.attachment = wrapped, attachment

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    def get_model(self, model_name: str | None) -> Model:
        return _Model(self.wrapped.get_model(model_name), self)

    def wrap(self, model: str | Model | None) -> str | Model | None:
        return _Model(_bare(model), self) if isinstance(model, Model) else model

    async def aclose(self) -> None:
        await self.wrapped.aclose()


@dataclass(frozen=True)
class _Call:
    """The arguments of `Model.get_response`."""

    system_instructions: str | None
    input: Any
    model_settings: ModelSettings
    tools: list[Any]
    output_schema: Any
    handoffs: list[Any]
    tracing: Any
    previous_response_id: str | None = None
    conversation_id: str | None = None
    prompt: Any = None

    def showing(self, body: Json) -> Json:
        return {**vars(self), "system_instructions": body.get("instructions"), "input": body["input"]}

    def body(self, model: str) -> Json:
        """The call as a Responses request, whose input items are the SDK's own."""
        tools = [_definition(tool) for tool in self.tools]
        tools += [RESPONSES.define_tool(h.tool_name, h.tool_description, h.input_json_schema) for h in self.handoffs]
        return {
            "model": model,
            "instructions": self.system_instructions,
            "input": self.input,
            "tools": tools,
            "max_output_tokens": self.model_settings.max_tokens,
            "prompt_cache_retention": self.model_settings.prompt_cache_retention,
            "previous_response_id": self.previous_response_id,
            "conversation": self.conversation_id,
        }

    def for_summary(self, ask: Json, same_model: bool) -> "_Call":
        """The same tools, so that the cache is read; but none that is forced or hosted, and no output schema."""
        settings = self.model_settings if same_model else ModelSettings()
        settings = replace(settings, max_tokens=ask["max_output_tokens"], tool_choice=None, context_management=None)
        if "tools" not in ask:
            settings = replace(settings, parallel_tool_calls=None)
            return _Call(None, None, settings, [], None, [], self.tracing)
        tools = [tool for tool in self.tools if type(tool).__name__ in _LOCAL_TOOLS]
        return replace(self, model_settings=settings, tools=tools, output_schema=None)


def _definition(tool: Any) -> Json:
    if not isinstance(tool, FunctionTool):
        return {"type": tool.name}
    described = RESPONSES.define_tool(tool.name, tool.description, tool.params_json_schema)
    return {**described, "defer_loading": True} if tool.defer_loading else described


class _Model(Model):
    def __init__(self, wrapped: Model, provider: _Provider) -> None:
        self.wrapped, self._provider, self._compactor = wrapped, provider, provider.attachment.compactor

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        call = _Call(*arguments, **named)
        body, options = self._request(call)
        return await self._compactor.acall(
            lambda view: self.wrapped.get_response(**call.showing(view)), body, **options
        )

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[Any]:
        """Opening events are held until the reply has begun, since an overflow can still come in its place."""
        call = _Call(*arguments, **named)
        body, options = self._request(call)
        view = await self._compactor.aprepare(body, **options)
        while True:
            held, begun, failure = [], False, None
            events: Any = self.wrapped.stream_response(**call.showing(view.request))
            try:
                async with aclosing(events):
                    async for event in events:
                        held.append(event)
                        begun = begun or event.type not in PREAMBLE | FAILURES
                        if event.type in LAST:
                            await self._compactor.arecord(view, event.response)
                        while begun and held:
                            yield held.pop(0)
            except Exception as error:
                failure = error
            if failure and not begun and (retry := await self._compactor.arecord(view, failure)):
                view = retry
                continue
            for event in held:
                yield event
            if failure:
                raise failure
            return

    def _request(self, call: _Call) -> tuple[Json, CallOptions]:
        name = str(getattr(self.wrapped, "model", ""))

        async def summarize(ask: Json) -> Json:
            model = self.wrapped if ask["model"] == name else self._provider.wrapped.get_model(ask["model"])
            response = await model.get_response(**call.for_summary(ask, model is self.wrapped).showing(ask))
            return {"output": response.output, "usage": vars(response.usage)}

        return call.body(name), self._provider.attachment.options(RESPONSES, summarize)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self.wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self.wrapped.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    def _get_request_settings(self, settings: ModelSettings, **named: Any) -> ModelSettings:
        return self.wrapped._get_request_settings(settings, **named)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self.wrapped.close()
