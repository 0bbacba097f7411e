"""Each framework's real agent loop, on its real provider client, behind one signature.

A rig takes the history as the framework saves it (or None), adds a prompt, runs the agent to its end, and returns the
saved history and all the text that the user was shown.
"""

import asyncio
import json
from typing import NamedTuple

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic_ai.messages import ModelMessagesTypeAdapter, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from ebbtide import Tools
from ebbtide.integrations import anthropic as for_anthropic
from ebbtide.integrations import openai as for_openai
from ebbtide.integrations import openai_agents as for_agents
from ebbtide.integrations.langchain import EbbtideMiddleware
from ebbtide.integrations.pydantic_ai import Ebbtide
from tests.fakes import Call, Host
from tests.fakes.provider import encode, plain
from tests.integrations.stage import SYSTEM, bash

CLAUDE, GPT = "claude-sonnet-5-6", "gpt-5.6"
MAX_TOKENS = 2_048
ADAPTIVE = {"type": "adaptive"}


class Mode(NamedTuple):
    api: str
    asynchronous: bool = False
    streams: bool = False
    thinking: dict = ADAPTIVE
    claude: str = CLAUDE


def finish(coroutine):
    return asyncio.get_event_loop().run_until_complete(coroutine)


def anthropic_runner(mode, compactor, saved, prompt):
    arguments = {
        "model": mode.claude,
        "max_tokens": MAX_TOKENS,
        "system": SYSTEM,
        "thinking": mode.thinking,
        "cache_control": {"type": "ephemeral"},
        "messages": [*json.loads(saved or "[]"), {"role": "user", "content": prompt}],
        "stream": mode.streams,
    }
    shown = []

    def history(runner):
        found = []
        runner.set_messages_params(lambda params: found.append(params["messages"]) or params)
        return encode(found[0])

    async def abash(command: str) -> str:
        return bash(command)

    async def run():
        async with for_anthropic.with_compaction(anthropic.AsyncAnthropic(), compactor) as client:
            tool = anthropic.beta_async_tool(abash, name="bash", description=bash.__doc__)
            runner = client.beta.messages.tool_runner(tools=[tool], **arguments)
            async for turn in runner:
                shown.extend([text async for text in turn.text_stream] if mode.streams else _texts(turn))
            return history(runner), "".join(shown)

    if mode.asynchronous:
        return finish(run())
    with for_anthropic.with_compaction(anthropic.Anthropic(), compactor) as client:
        runner = client.beta.messages.tool_runner(tools=[anthropic.beta_tool(bash)], **arguments)
        for turn in runner:
            shown.extend(turn.text_stream if mode.streams else _texts(turn))
        return history(runner), "".join(shown)


def _texts(message):
    return [block.text for block in message.content if block.type == "text"]


def openai_loop(mode, compactor, saved, prompt):
    """The SDK leaves the loop to its user, who adds recall and search with `Tools`."""
    tools = Tools(compactor, mode.api, only=("recall", "search"))
    host = Host(mode.api, thinking=mode.api == "responses")
    host.fields["tools"] += tools.definitions
    host.history = json.loads(saved) if saved else host.history
    host.say(prompt)
    client = for_openai.with_compaction((openai.AsyncOpenAI if mode.asynchronous else openai.OpenAI)(), compactor)
    resource = client.chat.completions if mode.api == "chat" else client.responses
    shown = []

    def run_tool(call: Call):
        return tools.run(call.name, call.arguments) if call.name in tools.names else bash(**call.arguments)

    def gathered(events):
        if mode.api == "responses":
            shown.extend(event.delta for event in events if event.type == "response.output_text.delta")
            return events[-1].response.to_dict(warnings=False)
        shown.extend(chunk.choices[0].delta.content or "" for chunk in events)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in events:
            state.handle_chunk(chunk)
        message = state.current_completion_snapshot.choices[0].message
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in message.tool_calls or ()
        ]
        said = {"role": "assistant", "content": message.content, **({"tool_calls": calls} if calls else {})}
        return {"choices": [{"message": said}]}

    def whole(response):
        shown.append((response.choices[0].message.content or "") if mode.api == "chat" else response.output_text)
        return plain(response)

    def send(request):
        answer = resource.create(**request, stream=mode.streams)
        return gathered(list(answer)) if mode.streams else whole(answer)

    async def asend(request):
        answer = await resource.create(**request, stream=mode.streams)
        return gathered([event async for event in answer]) if mode.streams else whole(answer)

    if mode.asynchronous:
        finish(host.arun(asend, run_tool))
        finish(client.close())
    else:
        with client:
            host.run(send, run_tool)
    return encode(host.history), "".join(shown)


def chat_model(mode, **settings):
    if mode.api == "anthropic":
        return ChatAnthropic(model=mode.claude, max_tokens=MAX_TOKENS, thinking=mode.thinking, **settings)
    reasoning = {"reasoning": {"effort": "medium"}, "store": False} if mode.api == "responses" else {}
    return ChatOpenAI(model=GPT, use_responses_api=mode.api == "responses", stream_usage=True, **reasoning, **settings)


def langchain_agent(mode, compactor, saved, prompt):
    serializer = JsonPlusSerializer()
    caching = [AnthropicPromptCachingMiddleware()] if mode.api == "anthropic" else []
    middleware = [*caching, EbbtideMiddleware(compactor)]
    agent = create_agent(chat_model(mode), [bash], system_prompt=SYSTEM, middleware=middleware)
    state = {"messages": [*(serializer.loads_typed(("msgpack", saved)) if saved else ()), HumanMessage(prompt)]}
    modes = ["values", "messages"] if mode.streams else ["values"]

    async def run():
        return [item async for item in agent.astream(state, stream_mode=modes)]

    items = finish(run()) if mode.asynchronous else list(agent.stream(state, stream_mode=modes))
    history = [value for kind, value in items if kind == "values"][-1]["messages"]
    said = [value[0] for kind, value in items if kind == "messages"] if mode.streams else history
    return serializer.dumps_typed(history)[1], "".join(m.text for m in said if isinstance(m, AIMessage))


def pydantic_model(mode):
    if mode.api == "anthropic":
        settings = {"anthropic_thinking": mode.thinking, "anthropic_cache": True, "max_tokens": MAX_TOKENS}
        return AnthropicModel(mode.claude, provider=AnthropicProvider(), settings=settings)
    if mode.api == "chat":
        return OpenAIChatModel(GPT, provider=OpenAIProvider(), settings={"thinking": False})
    return OpenAIResponsesModel(GPT, provider=OpenAIProvider(), settings={"thinking": "medium", "openai_store": False})


def pydantic_agent(mode, compactor, saved, prompt):
    model = pydantic_model(mode)
    agent = pydantic_ai.Agent(
        model,
        system_prompt=SYSTEM,
        instructions="Be brief.",
        tools=[bash],
        capabilities=[Ebbtide(compactor)],
    )
    shown = []

    async def watch(ctx, events):
        async for event in events:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                shown.append(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                shown.append(event.delta.content_delta)

    arguments = {
        "message_history": saved and ModelMessagesTypeAdapter.validate_json(saved),
        "usage_limits": pydantic_ai.UsageLimits(request_limit=None),
        "event_stream_handler": watch if mode.streams else None,
    }
    result = finish(agent.run(prompt, **arguments)) if mode.asynchronous else agent.run_sync(prompt, **arguments)
    finish(model.client.close())
    return result.all_messages_json(), "".join(shown) if mode.streams else result.output


def openai_agent(mode, compactor, saved, prompt):
    client = openai.AsyncOpenAI()
    provider = agents.OpenAIProvider(openai_client=client, use_responses=mode.api == "responses")
    thinking = {"reasoning": {"effort": "medium"}, "store": False} if mode.api == "responses" else {}
    settings = agents.ModelSettings(include_usage=True, **thinking)
    agent = agents.Agent(
        "builder", instructions=SYSTEM, model=GPT, model_settings=settings, tools=[agents.function_tool(bash)]
    )
    base = agents.RunConfig(model_provider=provider, tracing_disabled=True)
    arguments = {"run_config": for_agents.with_compaction(agent, compactor, run_config=base), "max_turns": 1_000}
    items = [*json.loads(saved or "[]"), {"role": "user", "content": prompt}]

    async def stream():
        result = agents.Runner.run_streamed(agent, items, **arguments)
        events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        assert not any(event.type == "response.failed" for event in events)
        return result, "".join(event.delta for event in events if event.type == "response.output_text.delta")

    if mode.streams:
        result, shown = finish(stream())
    else:
        result = finish(agents.Runner.run(agent, items, **arguments))
        shown = result.final_output
    finish(client.close())
    return encode(result.to_input_list()), shown
