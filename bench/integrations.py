"""The time that each integration adds to a model call, beside the framework's own compactor.

Both sides get the same history, which grows by a round before every call, and a model that answers at once, with no
usage. The framework's compactor is set never to summarise, which is its cheapest call; `ToolOutputTrimmer` trims as it
always does. ebbtide runs its default policy without summaries. The clock is the process's CPU time, on all threads.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import agents
import anthropic
import httpx2
import openai
from agents.extensions import ToolOutputTrimmer
from agents.run_config import CallModelData, ModelInputData
from langchain.agents.middleware import ModelRequest, ModelResponse, SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from openai.lib.responses_tool_runner import _Run
from openai.resources.responses import Responses
from pydantic_ai import Agent, RequestUsage, RunContext, RunUsage, ToolDefinition
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import CompactionThreshold
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from bench.timing import table
from ebbtide import Compactor, Policy, Tools
from ebbtide.integrations import anthropic as for_anthropic
from ebbtide.integrations import openai as for_openai
from ebbtide.integrations import openai_agents as for_agents
from ebbtide.integrations.langchain import EbbtideMiddleware
from ebbtide.integrations.pydantic_ai import Ebbtide

SIZES = 20, 200, 2_000
CALLS, RUNS = 5, 15
"""Timed calls in each conversation, and conversations at each size."""
STEPS = 12
NEVER = 10**9
CLAUDE, GPT = "claude-sonnet-5-6", "gpt-5.6"
ROUNDS_PER_TURN = 5
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}

Ready = Callable[[list[Any]], Callable[[], Any]]
"""Does what the framework would do with a history before the hook, untimed, and returns the call to time."""


class Contest(NamedTuple):
    say: Callable[[str], Any]
    round: Callable[[int], list[Any]]
    ours: Ready
    theirs: Ready | None


def bash(command: str) -> str:
    """Run a shell command."""
    return "\n".join(f"{command}: line {n} of the output, and nothing is amiss" for n in range(20))


def said(text: str) -> dict[str, Any]:
    return {"role": "user", "content": text}


def anthropic_sdk(compactor: Compactor) -> Contest:
    middleware = for_anthropic.EbbtideMiddleware(compactor)
    tools = [{"name": "bash", "input_schema": SCHEMA}, *(tool.to_dict() for tool in middleware.tools)]
    answer = SimpleNamespace(http_response=httpx2.Response(200, json={"content": []}))

    def round(n: int) -> list[Any]:
        call = {"type": "tool_use", "id": f"call_{n}", "name": "bash", "input": {"command": f"step {n}"}}
        result = {"type": "tool_result", "tool_use_id": f"call_{n}", "content": bash(f"step {n}")}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]

    def ours(history: list[Any]) -> Callable[[], Any]:
        body = {"model": CLAUDE, "max_tokens": 2_048, "cache_control": {"type": "ephemeral"}, "tools": tools}
        body = deepcopy({**body, "messages": history})
        options = anthropic._models.FinalRequestOptions.construct(method="post", url="/v1/messages", json_data=body)
        request = anthropic.APIRequest(options=options, cast_to=object)
        return lambda: middleware.handle(request, lambda _: answer)

    return Contest(said, round, ours, None)


def responses_round(n: int) -> list[Any]:
    call = {"type": "function_call", "call_id": f"call_{n}", "name": "bash", "arguments": f'{{"command": "step {n}"}}'}
    return [call, {"type": "function_call_output", "call_id": f"call_{n}", "output": bash(f"step {n}")}]


class InstantResponses(Responses):
    def create(self, **request: Any) -> Any:
        return {"output": []}


class InstantClient(openai.OpenAI):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.responses = InstantResponses(self)


def openai_sdk(compactor: Compactor) -> Contest:
    client = for_openai.with_compaction(InstantClient(api_key="unused"), compactor)
    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    tools += Tools(compactor, "responses", only=("recall", "search")).definitions
    return Contest(
        said,
        responses_round,
        lambda history: lambda: client.responses.create(model=GPT, input=history, tools=tools),
        lambda history: lambda: _Run.context_size(history),
    )


def langchain(compactor: Compactor) -> Contest:
    model, middleware = ChatAnthropic(model=CLAUDE, api_key="unused"), EbbtideMiddleware(compactor)
    own = SummarizationMiddleware(model, trigger=("tokens", NEVER))
    tools, answer = [tool(bash), *middleware.tools], ModelResponse([AIMessage("")])

    def round(n: int) -> list[Any]:
        call = {"id": f"call_{n}", "name": "bash", "args": {"command": f"step {n}"}}
        usage = {"input_tokens": 300 * n, "output_tokens": 20, "total_tokens": 300 * n + 20}
        about = {"model_provider": "anthropic", "model_name": CLAUDE, "stop_reason": "tool_use", "usage": usage}
        reply = AIMessage("", tool_calls=[call], id=f"ai_{n}", usage_metadata=usage, response_metadata=about)
        return [reply, ToolMessage(bash(f"step {n}"), tool_call_id=call["id"], id=f"tool_{n}")]

    def ours(history: list[Any]) -> Callable[[], Any]:
        settings = {"cache_control": {"type": "ephemeral"}}
        request = ModelRequest(model=model, messages=list(history), tools=tools, model_settings=settings)
        return lambda: middleware.wrap_model_call(request, lambda _: answer)

    def theirs(history: list[Any]) -> Callable[[], Any]:
        return lambda: own.before_model({"messages": history}, None)

    return Contest(lambda text: HumanMessage(text, id=text), round, ours, theirs)


def pydantic_ai(compactor: Compactor) -> Contest:
    model = AnthropicModel(CLAUDE, provider=AnthropicProvider(api_key="unused"), settings={"anthropic_cache": True})
    capability, own = Ebbtide(compactor), CompactionThreshold(tokens=NEVER)
    tools = [ToolDefinition(name="bash", parameters_json_schema=SCHEMA)]
    tools += [tool.tool_def for tool in capability.get_toolset().tools.values()]
    ctx, answer = RunContext(deps=None, model=model, usage=RunUsage()), ai.ModelResponse([])

    def round(n: int) -> list[Any]:
        call = ai.ToolCallPart("bash", {"command": f"step {n}"}, f"call_{n}")
        reply = ai.ModelResponse([call], usage=RequestUsage(input_tokens=300 * n + 1), model_name=CLAUDE)
        return [reply, ai.ModelRequest([ai.ToolReturnPart("bash", bash(f"step {n}"), f"call_{n}")])]

    def through(hooks: Any) -> Ready:
        async def call(context: ModelRequestContext) -> None:
            context = await hooks.prepare_model_request(ctx, context)
            await hooks.after_model_request(ctx, request_context=context, response=answer)

        def ready(history: list[Any]) -> Callable[[], Any]:
            parameters = ModelRequestParameters(function_tools=tools)
            context = ModelRequestContext(
                model=model, messages=list(history), model_settings=None, model_request_parameters=parameters
            )
            return lambda: call(context)

        return ready

    return Contest(ai.ModelRequest.user_text_prompt, round, through(capability), through(own))


class InstantModel(agents.Model):
    model = GPT
    answer = agents.ModelResponse([], agents.Usage(), None)

    async def get_response(self, *arguments: Any, **named: Any) -> agents.ModelResponse:
        return self.answer

    def stream_response(self, *arguments: Any, **named: Any) -> Any:
        raise NotImplementedError


def openai_agents(compactor: Compactor) -> Contest:
    agent, own = agents.Agent("bench", model=InstantModel(), tools=[agents.function_tool(bash)]), ToolOutputTrimmer()
    for_agents.with_compaction(agent, compactor)
    rest = agents.ModelSettings(), agent.tools, None, [], agents.ModelTracing.DISABLED

    def ours(history: list[Any]) -> Callable[[], Any]:
        items = deepcopy(history)
        return lambda: agent.model.get_response(None, items, *rest)

    def theirs(history: list[Any]) -> Callable[[], Any]:
        data = CallModelData(ModelInputData(deepcopy(history), None), agent, None)
        return lambda: own(data)

    return Contest(said, responses_round, ours, theirs)


CONTESTS = {
    anthropic_sdk: "none in the client",
    openai_sdk: "the tool runner's `context_budget`",
    langchain: "`SummarizationMiddleware`",
    pydantic_ai: "`CompactionThreshold`",
    openai_agents: "`ToolOutputTrimmer`",
}


async def milliseconds(contest: Contest, ready: Ready, size: int, run: int) -> list[float]:
    spent = []
    history: list[Any] = []
    calls = n = 0
    while calls <= CALLS:
        history += [contest.say(f"Do task {run}.{size}.{n}.")] * (n % ROUNDS_PER_TURN == 0) + contest.round(n)
        n += 1
        if len(history) >= size - CALLS:
            call, calls, start = ready(history), calls + 1, time.process_time()
            if asyncio.iscoroutine(started := call()):
                await started
            spent += [(time.process_time() - start) * 1e3] * (calls > 1)
    return spent


async def medians(contest: Contest, size: int) -> list[float]:
    """The sides take turns, so that a slow spell of the machine falls on both."""
    sides: dict[Ready, list[float]] = {side: [] for side in (contest.ours, contest.theirs) if side}
    for run in range(RUNS):
        for side, spent in sides.items():
            spent += await milliseconds(contest, side, size, run)
    return [statistics.median(spent) for spent in sides.values()]


def rows(compactor: Compactor) -> Any:
    for make, rival in CONTESTS.items():
        contest = make(compactor)
        for size in SIZES:
            ours, *theirs = asyncio.run(medians(contest, size))
            against = (theirs[0], ours / theirs[0]) if theirs else ("", "")
            yield make.__name__.removesuffix("_sdk"), size, ours, rival, *against


async def pydantic_step(contest: Contest, capabilities: list[Any], size: int) -> float:
    """From one request to the next in the real agent loop, on the real client, with a transport in memory."""
    times: list[float] = []

    def answer(request: httpx2.Request) -> httpx2.Response:
        times.append(time.process_time() * 1e3)
        call = {"type": "tool_use", "id": f"toolu_{len(times)}", "name": "bash", "input": {"command": "ls"}}
        content = call if len(times) < STEPS else {"type": "text", "text": "Done."}
        usage = {"input_tokens": len(request.content) // 4, "output_tokens": 20}
        return httpx2.Response(200, json={"id": "msg", "model": CLAUDE, "content": [content], "usage": usage})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    provider = AnthropicProvider(api_key="unused", base_url="http://127.0.0.1", http_client=http)
    model = AnthropicModel(CLAUDE, provider=provider, settings={"anthropic_cache": True, "max_tokens": 2_048})
    history = [contest.say(f"Do task {size}."), *(message for n in range(size // 2) for message in contest.round(n))]
    await Agent(model, tools=[bash], capabilities=capabilities).run(message_history=history)
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def step_rows(compactor: Compactor) -> Any:
    contest = pydantic_ai(compactor)
    for size in SIZES:
        choices = [], [CompactionThreshold(tokens=NEVER)], [Ebbtide(compactor)]
        yield size, *(asyncio.run(pydantic_step(contest, capabilities, size)) for capabilities in choices)


def main() -> None:
    header: tuple[str, ...] = "Module", "Messages", "ebbtide, ms", "The framework's own", "Its ms", "Ratio"
    with tempfile.TemporaryDirectory() as store, Compactor(store=store, policy=Policy(autocompact=False)) as compactor:
        table("Time added to a call by each integration (median)", header, rows(compactor))
        header = "Messages", "No compactor, ms", "`CompactionThreshold`, not firing, ms", "ebbtide, ms"
        table("A whole step of a Pydantic AI agent (median)", header, step_rows(compactor))


if __name__ == "__main__":
    main()
