import json
from contextvars import ContextVar

import openai
import pytest
from agents import (
    Agent,
    ModelSettings,
    OpenAIProvider,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    handoff,
)

from ebbtide import Policy, SettingsError
from ebbtide.integrations.openai_agents import with_compaction
from tests.fakes import Call, Fault, Reply, replies
from tests.integrations.rigs import GPT, finish
from tests.integrations.stage import FACT, PROMPT, Errand, bash
from tests.integrations.test_clients import long_request

WINDOW = 6_000
WAY_BACK = ["ebbtide_recall", "ebbtide_search"]


@pytest.fixture
def client(provider):
    made = openai.AsyncOpenAI()
    yield made
    finish(made.close())


@pytest.fixture
def base(client):
    return RunConfig(model_provider=OpenAIProvider(openai_client=client), tracing_disabled=True)


def builder(**settings):
    return Agent("builder", **{"model": GPT, "tools": [function_tool(bash)], **settings})


def test_a_session_stays_whole_and_resumes_with_the_same_prefix(base, provider, start, tmp_path):
    provider.agent, provider.window = Errand(20, looks_back=False), WINDOW
    for prompt in PROMPT, "And now?":
        agent, session = builder(), SQLiteSession("1", tmp_path / "sessions.db")
        config = with_compaction(agent, start(window=WINDOW), run_config=base)
        finish(Runner.run(agent, prompt, run_config=config, session=session, max_turns=99))
        items = finish(session.get_items())
        session.close()
    assert [item["output"] for item in items if "output" in item] == [bash(f"step {n}") for n in range(20)]
    assert (provider.rejected, bool(provider.rewrites)) == ([], True)
    assert provider.calls[-1].prompt.extends(provider.calls[-2].prompt)


@pytest.mark.parametrize("model", [None, GPT])
def test_a_named_model_keeps_its_default_settings(model, base, provider, start):
    agent = builder(model=model)
    provider.agent = replies(Reply("Done."))
    finish(Runner.run(agent, "Go.", run_config=base))
    finish(Runner.run(agent, "Go.", run_config=with_compaction(agent, start(), run_config=base, tools=False)))
    assert provider.calls[0].request == provider.calls[1].request


@pytest.mark.parametrize("where", ["agent", "run"])
def test_a_model_given_as_an_object_is_compacted(where, base, client, provider, start):
    provider.window, model = WINDOW, OpenAIResponsesModel(GPT, client)
    agent = builder(model=model if where == "agent" else None)
    base.model = model if where == "run" else None
    config = with_compaction(agent, start(window=WINDOW), run_config=base)
    finish(Runner.run(agent, long_request("responses")["input"], run_config=config))
    assert (provider.rejected, len(provider.calls)) == ([], 1)


def test_handoffs_are_compacted_too(base, client, provider, start):
    provider.window = WINDOW
    provider.agent = replies(Reply(calls=[Call("transfer_to_tester")]), Reply("Done."))
    first, second = builder(), Agent("tester", model=OpenAIResponsesModel(GPT, client))
    first.handoffs, second.handoffs = [handoff(second)], [first]
    config = with_compaction(first, start(window=WINDOW), run_config=base)
    result = finish(Runner.run(first, long_request("responses")["input"], run_config=config))
    assert (result.last_agent is second, provider.rejected) == (True, [])
    assert provider.calls[-1].prompt.tools == [*WAY_BACK, "transfer_to_builder"]


def test_it_can_be_called_for_every_run_but_not_for_another_tenant(base, provider):
    agent = builder()
    config = with_compaction(agent, run_config=with_compaction(agent, run_config=base, scope="north"), scope="north")
    assert [tool.name for tool in agent.tools] == ["bash", *WAY_BACK]
    assert config.model_provider.wrapped is base.model_provider
    with pytest.raises(SettingsError, match="pass one function as the scope"):
        with_compaction(agent, scope="south")


def test_the_scope_reaches_the_view_and_the_tools(base, provider, start):
    tenant, agent, events = ContextVar("tenant"), builder(), []
    compactor = start(window=WINDOW, on_event=events.append)
    config = with_compaction(agent, compactor, run_config=base, scope=tenant.get)
    provider.agent = Errand(20)

    async def run():
        tenant.set("north")
        return await Runner.run(agent, PROMPT, run_config=config, max_turns=99)

    assert finish(run()).final_output == f"Found: {FACT}."
    assert compactor.recall(events[0].refs[0], scope="north")


def test_a_summary_has_no_forced_tool_or_output_schema(base, provider, start):
    provider.agent = Errand(28, False, Reply('{"response": 7}'))
    agent = builder(output_type=int, model_settings=ModelSettings(tool_choice="required"), reset_tool_choice=False)
    compactor = start(window=2 * WINDOW, policy=Policy(collapse=False, microcompact=False))
    config = with_compaction(agent, compactor, run_config=base)
    assert finish(Runner.run(agent, PROMPT, run_config=config, max_turns=99)).final_output == 7
    (summary,) = provider.summaries
    assert ("bash" in summary.prompt.tools, summary.request.get("tool_choice")) == (True, None)
    assert "json_schema" not in json.dumps(summary.request)


def test_other_errors_end_a_stream_as_they_would_have(base, provider, start):
    provider.faults.append(Fault(status=403))
    agent = builder()

    async def run():
        result = Runner.run_streamed(agent, "Go.", run_config=with_compaction(agent, start(), run_config=base))
        return [event async for event in result.stream_events()]

    with pytest.raises(openai.PermissionDeniedError):
        finish(run())


def test_a_run_that_waits_for_approval_resumes_from_its_saved_state(base, provider, start):
    async def risky(context, arguments, call_id):
        return arguments["command"] == "step 18"

    provider.agent, provider.window = Errand(20, looks_back=False), WINDOW
    agents = [builder(tools=[function_tool(bash, needs_approval=risky)]) for _ in range(2)]
    config = with_compaction(agents[0], start(window=WINDOW), run_config=base)
    saved = finish(Runner.run(agents[0], PROMPT, run_config=config, max_turns=99)).to_state().to_string()

    config = with_compaction(agents[1], start(window=WINDOW), run_config=base)
    state = finish(RunState.from_string(agents[1], saved))
    state.approve(state.get_interruptions()[0])
    assert finish(Runner.run(agents[1], state, run_config=config, max_turns=99)).final_output == "Done."
    assert provider.rejected == []
