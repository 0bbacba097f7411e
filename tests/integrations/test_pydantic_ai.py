import asyncio
from base64 import b64decode

import pydantic
import pytest
from pydantic_ai import Agent, BinaryContent, CachePoint, ImageUrl, ToolOutput, UsageLimits
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel

from ebbtide import Policy
from ebbtide.integrations.pydantic_ai import Ebbtide
from ebbtide.integrations.pydantic_ai.lens import PYDANTIC_AI
from tests.fakes import Call, Fault, Reply, replies
from tests.integrations.rigs import Mode, finish, pydantic_model
from tests.integrations.stage import FACT, PNG, PROMPT, RULE, SYSTEM, Errand, bash

WINDOW = 6_000
PICTURE = BinaryContent(b64decode(PNG), media_type="image/png")


@pytest.fixture
def model(provider, request):
    made = pydantic_model(Mode(getattr(request, "param", "anthropic")))
    yield made
    finish(made.client.close())


def history(rounds, prompt=PROMPT):
    messages = [ai.ModelRequest([ai.SystemPromptPart(SYSTEM), ai.UserPromptPart(prompt)])]
    for n in range(rounds):
        messages.append(ai.ModelResponse([ai.ToolCallPart("bash", {"command": f"step {n}"}, f"call_{n}")]))
        messages.append(ai.ModelRequest([ai.ToolReturnPart("bash", bash(f"step {n}"), f"call_{n}")]))
    return messages


def test_the_scope_comes_from_the_run_context_and_runs_do_not_mix(model, provider, start):
    provider.window, provider.agent = WINDOW, replies(Reply("Done."))
    capability = Ebbtide(start(policy="late"), scope=lambda ctx: ctx.deps)
    agent = Agent(model, deps_type=str, tools=[bash], capabilities=[capability])

    async def both():
        runs = [agent.run(message_history=history(30, f"I am {name}."), deps=name) for name in ("north", "south")]
        await asyncio.gather(*runs)

    finish(both())
    seen = sorted(("am north" in call.prompt.text, "am south" in call.prompt.text) for call in provider.calls)
    assert seen == [(False, True), (True, False)]


def test_the_tools_read_the_runs_own_scope(model, provider, start):
    provider.agent = Errand(0)
    agent = Agent(model, deps_type=str, capabilities=[Ebbtide(start(window=WINDOW), scope=lambda ctx: ctx.deps)])
    assert agent.run_sync(message_history=history(30), deps="north").output == f"Found: {FACT}."


def test_a_summary_is_billed_to_the_run_and_not_forced_into_its_output(model, provider, start):
    class Verdict(pydantic.BaseModel):
        passes: bool

    provider.agent = Errand(28, False, Reply(calls=[Call("final_result", {"passes": True})]))
    compactor = start(window=2 * WINDOW, policy=Policy(collapse=False, microcompact=False))
    agent = Agent(model, output_type=ToolOutput(Verdict), tools=[bash], capabilities=[Ebbtide(compactor)])
    result = agent.run_sync(PROMPT, model_settings={"anthropic_thinking": {"type": "disabled"}})
    assert result.output == Verdict(passes=True)
    assert {summary.request["tool_choice"]["type"] for summary in provider.summaries} == {"auto"}
    assert result.usage.input_tokens == sum(exchange.usage.total for exchange in provider.exchanges)


def test_run_stream_recovers_from_an_overflow(model, provider, start):
    provider.window = WINDOW
    agent = Agent(model, tools=[bash], capabilities=[Ebbtide(start(policy="late"))])

    async def run():
        async with agent.run_stream(message_history=history(30)) as result:
            return await result.get_output()

    assert finish(run()) == "Done."
    assert [error.kind for error in provider.rejected] == ["overflow"]


def test_other_errors_are_raised(model, provider, start):
    provider.faults.append(Fault(status=403))
    with pytest.raises(ModelHTTPError):
        Agent(model, capabilities=[Ebbtide(start(), tools=False)]).run_sync("Go.")
    assert [exchange.prompt.tools for exchange in provider.exchanges] == [[]]


@pytest.mark.parametrize("model", ["anthropic", "chat", "responses"], indirect=True)
def test_the_system_prompt_images_and_a_huge_result_survive(model, provider, start):
    provider.window, messages = 3 * WINDOW, history(60)
    messages[4].parts[0].content = ["A screenshot:", PICTURE]
    messages[-1].parts[0].content = {"rows": ["x = 1"] * 30_000}
    agent = Agent(model, tools=[bash], capabilities=[Ebbtide(start(window=3 * WINDOW))])
    agent.run_sync(["What is this?", PICTURE, CachePoint()], message_history=messages)
    seen = provider.calls[0].prompt
    assert (provider.rejected, seen.images, RULE in seen.text) == ([], 1, True)
    assert [piece.text for piece in seen.pieces if piece.role == "system"] == [SYSTEM]


@pytest.mark.parametrize("model", ["chat"], indirect=True)
def test_instructions_that_change_in_every_round_do_not_fill_the_window(model, provider, start):
    provider.agent, provider.window = Errand(30, looks_back=False), WINDOW
    agent = Agent(model, tools=[bash], capabilities=[Ebbtide(start(window=WINDOW))])

    @agent.instructions(name="progress", on_change="append")
    def progress(ctx):
        return f"This is step {ctx.run_step}."

    agent.run_sync(PROMPT, usage_limits=UsageLimits(request_limit=None))
    assert provider.rejected == []
    assert all(f"This is step {n}." in call.prompt.text for n, call in enumerate(provider.calls, 1))


def test_a_system_prompt_from_the_middle_outlives_a_fold(model, provider, start):
    messages = history(30)
    messages[4].parts = [*messages[4].parts, ai.SystemPromptPart("Answer in Welsh from here on.")]
    Agent(model, tools=[bash], capabilities=[Ebbtide(start(window=WINDOW))]).run_sync(message_history=messages)
    assert provider.rejected == []
    assert FACT not in provider.calls[0].prompt.text
    assert provider.calls[0].prompt.text.count("Answer in Welsh from here on.") == 1


def test_saving_and_loading_keeps_a_messages_identity():
    class Row(pydantic.BaseModel):
        name: str

    messages = [
        ai.ModelRequest([ai.UserPromptPart(["Look.", PICTURE, ImageUrl("http://127.0.0.1/a.png"), CachePoint()])]),
        ai.ModelResponse([ai.ThinkingPart("Hm.", signature="s"), ai.ToolCallPart("bash", '{"command": "ls"}', "1")]),
        ai.ModelRequest([ai.ToolReturnPart("bash", [Row(name="é"), PICTURE], "1"), ai.SystemPromptPart("Be kind.")]),
        ai.ModelRequest([ai.ToolAvailabilityDeltaPart(tools_added=["grep"])]),
    ]
    loaded = ai.ModelMessagesTypeAdapter.validate_json(ai.ModelMessagesTypeAdapter.dump_json(messages))
    assert [PYDANTIC_AI.read(m).digest() for m in loaded] == [PYDANTIC_AI.read(m).digest() for m in messages]


def test_an_edit_finds_its_part_past_cache_points():
    prompt = ai.UserPromptPart(["one", CachePoint(), PICTURE, "two"])
    message = ai.ModelRequest([ai.ToolReturnPart("bash", "long", "1"), prompt])
    result, said = PYDANTIC_AI.edit(message, {0: "short", 2: "[picture]"}, False).parts
    assert (result.content, said.content) == ("short", ["one", CachePoint(), "[picture]", "two"])
    assert (message.parts[0].content, prompt.content[2]) == ("long", PICTURE)


@pytest.mark.parametrize("picture", [PICTURE, ImageUrl("http://127.0.0.1/a.png")])
def test_a_picture_can_be_carried_across_a_fold(picture):
    (part,) = PYDANTIC_AI.read(ai.ModelRequest([ai.UserPromptPart([picture])])).parts
    _, carried = PYDANTIC_AI.read(PYDANTIC_AI.say([("Folded.", None)], [part.attached])).parts
    assert carried == part


@pytest.mark.parametrize("how", ["model", "capability"])
def test_a_fallback_is_sent_a_view_too(how, model, provider, start):
    provider.window, spare = WINDOW, pydantic_model(Mode("chat"))
    provider.faults.append(Fault(status=403, on="agent"))
    capabilities = [Ebbtide(start(window=WINDOW)), *([ModelFallback(spare)] if how == "capability" else [])]
    agent = Agent(FallbackModel(model, spare) if how == "model" else model, capabilities=capabilities)
    assert agent.run_sync(message_history=history(30)).output == "Done."
    assert (provider.rejected, [call.dialect for call in provider.calls]) == ([], ["chat"])


def test_it_works_with_the_model_that_users_test_with(provider, start):
    result = Agent(TestModel(), tools=[bash], capabilities=[Ebbtide(start())]).run_sync("Go.")
    assert "nothing is amiss" in result.output


def test_a_part_that_is_changed_in_place_is_noticed(model, provider, start):
    agent = Agent(model, tools=[bash], capabilities=[Ebbtide(start(window=WINDOW))])
    messages = agent.run_sync(message_history=history(30)).all_messages()
    messages[0].parts[1].content = "Find out why the build fails. [redacted]"
    agent.run_sync("Again.", message_history=messages)
    assert RULE not in provider.calls[-1].prompt.text
