from copy import deepcopy
from dataclasses import dataclass, replace

import pydantic
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from ebbtide import Policy
from ebbtide.integrations.langchain import EbbtideMiddleware
from ebbtide.integrations.langchain.lens import LANGCHAIN
from tests.fakes import Call, Reply, replies
from tests.integrations.rigs import Mode, chat_model, finish
from tests.integrations.stage import FACT, PNG, PROMPT, RULE, SYSTEM, Errand, bash

WINDOW = 6_000
SUMMARIES_ONLY = Policy(collapse=False, microcompact=False)


def history(rounds):
    messages = [HumanMessage(PROMPT)]
    for n in range(rounds):
        call = {"id": f"call_{n}", "name": "bash", "args": {"command": f"step {n}"}}
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(bash(f"step {n}"), tool_call_id=call["id"])]
    return messages


def test_a_checkpointed_thread_stays_whole_and_resumes_with_the_same_prefix(provider, start):
    provider.agent, provider.window = Errand(20, looks_back=False), WINDOW
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    for prompt in PROMPT, "And now?":
        middleware = [EbbtideMiddleware(start(window=WINDOW))]
        agent = create_agent(chat_model(Mode("anthropic")), [bash], middleware=middleware, checkpointer=saver)
        agent.invoke({"messages": [prompt]}, config)
    kept = [message.content for message in agent.get_state(config).values["messages"] if message.type == "tool"]
    assert kept == [bash(f"step {n}") for n in range(20)]
    assert (provider.rejected, bool(provider.rewrites)) == ([], True)
    assert provider.calls[-1].prompt.extends(provider.calls[-2].prompt)


def test_the_scope_comes_from_the_runtime_for_the_view_and_for_the_tools(provider, start):
    @dataclass
    class Context:
        user: str

    middleware = EbbtideMiddleware(start(window=WINDOW), scope=lambda runtime: runtime.context.user)
    agent = create_agent(chat_model(Mode("chat")), [bash], middleware=[middleware], context_schema=Context)
    provider.agent = Errand(0)
    result = finish(agent.ainvoke({"messages": history(30)}, context=Context("north")))
    assert result["messages"][-1].text == f"Found: {FACT}."

    provider.agent = replies(Reply(calls=[Call("ebbtide_recall", result["messages"][-3].tool_calls[0]["args"])]))
    other = next(step for step in agent.stream({"messages": ["Go."]}, context=Context("south")) if "tools" in step)
    assert FACT not in other["tools"]["messages"][0].text


def test_the_window_in_a_models_profile_is_used(provider, start):
    provider.window = WINDOW
    model = chat_model(Mode("chat"), profile={"max_input_tokens": WINDOW})
    create_agent(model, middleware=[EbbtideMiddleware(start(), tools=False)]).invoke({"messages": history(30)})
    assert (provider.rejected, provider.calls[0].prompt.tools) == ([], [])


def test_a_summary_is_not_forced_into_the_agents_output_schema(provider, start):
    class Verdict(pydantic.BaseModel):
        passes: bool

    provider.agent = Errand(28, False, Reply(calls=[Call("Verdict", {"passes": True})]))
    middleware = [EbbtideMiddleware(start(window=2 * WINDOW, policy=SUMMARIES_ONLY))]
    agent = create_agent(chat_model(Mode("chat")), [bash], middleware=middleware, response_format=ToolStrategy(Verdict))
    assert agent.invoke({"messages": [PROMPT]})["structured_response"] == Verdict(passes=True)
    (summary,) = provider.summaries
    assert ("bash" in summary.prompt.tools, summary.request.get("tool_choice")) == (True, None)


def test_a_summary_sends_no_tokens_to_the_event_stream(provider, start):
    middleware = [EbbtideMiddleware(start(window=2 * WINDOW, policy=SUMMARIES_ONLY))]
    agent = create_agent(chat_model(Mode("anthropic")), [bash], middleware=middleware)

    async def tokens():
        events = agent.astream_events({"messages": history(40)}, version="v2")
        return [event["data"]["chunk"].text async for event in events if event["event"] == "on_chat_model_stream"]

    assert ("".join(finish(tokens())), bool(provider.summaries)) == ("Done.", True)


@pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])
def test_system_messages_images_and_a_huge_result_survive(api, provider, start):
    provider.window, messages = 3 * WINDOW, history(60)
    picture = {"type": "image", "base64": PNG, "mime_type": "image/png"}
    messages[-1] = ToolMessage("x = 1\n" * 30_000, tool_call_id="call_59", status="error", artifact={"kept": 1})
    messages = [SystemMessage(SYSTEM), *messages, HumanMessage([{"type": "text", "text": "What is this?"}, picture])]
    agent = create_agent(chat_model(Mode(api)), [bash], middleware=[EbbtideMiddleware(start(window=3 * WINDOW))])
    agent.invoke({"messages": messages})
    seen = provider.calls[0].prompt
    assert (provider.rejected, seen.images, RULE in seen.text) == ([], 1, True)
    assert [piece.text for piece in seen.pieces if piece.role == "system"] == [SYSTEM]
    assert messages[-2].content == "x = 1\n" * 30_000


def test_a_message_that_is_changed_in_place_is_noticed(provider, start):
    agent = create_agent(chat_model(Mode("chat")), [bash], middleware=[EbbtideMiddleware(start(window=WINDOW))])
    messages = agent.invoke({"messages": history(30)})["messages"]
    messages[0].content = "Find out why the build fails. [redacted]"
    agent.invoke({"messages": [*messages, "Again."]})
    assert RULE not in provider.calls[-1].prompt.text


def test_an_edit_keeps_the_rest_of_a_tool_message():
    marked = [{"type": "text", "text": "long", "cache_control": {"type": "ephemeral"}}]
    message = ToolMessage(marked, tool_call_id="1", name="bash", status="error", artifact=[1])
    edited = LANGCHAIN.edit(message, {0: "short"}, False)
    assert edited == message.model_copy(update={"content": [{**marked[0], "text": "short"}]})


def test_a_providers_compaction_block_outlives_a_fold_without_its_calls():
    block = {"type": "compaction", "content": "So far."}
    message = AIMessage([block, "Next."], tool_calls=[{"id": "1", "name": "bash", "args": {}}])
    opener, kept = LANGCHAIN.remnant(message)
    assert (LANGCHAIN.read(message).lasting, opener.type) == ("checkpoint", "human")
    assert (kept.content, kept.tool_calls) == ([block], [])


@pytest.mark.parametrize(
    ("fields", "stop"),
    [
        ({"response_metadata": {"stop_reason": "max_tokens"}}, "length"),
        ({"response_metadata": {"finish_reason": "MAX_TOKENS"}}, "length"),
        ({"response_metadata": {"status": "incomplete"}}, "length"),
        ({"response_metadata": {"finish_reason": "content_filter"}}, "refusal"),
        ({"tool_calls": [{"id": "1", "name": "bash", "args": {}}]}, "tool"),
        ({"response_metadata": {"finish_reason": "stop"}}, "end"),
    ],
)
def test_a_bad_summary_is_known_for_one(fields, stop):
    assert LANGCHAIN.reply(AIMessage("text", **fields)).stop == stop


@pytest.mark.parametrize("kind", ["configurable", "bound"])
def test_a_wrapped_model_is_known_and_can_summarise(kind, provider, start):
    provider.window = WINDOW
    model = init_chat_model("openai:gpt-5.6", configurable_fields=["model"] if kind == "configurable" else None)
    model = model if kind == "configurable" else model.bind(user="u")
    middleware = [EbbtideMiddleware(start(window=WINDOW, policy=SUMMARIES_ONLY))]
    config = {"configurable": {"model": "gpt-5-mini"}}
    create_agent(model, [bash], middleware=middleware).invoke({"messages": history(30)}, config)
    assert provider.rejected == []
    assert {e.request["model"] for e in provider.exchanges} == {"gpt-5-mini" if kind == "configurable" else "gpt-5.6"}
    assert "Scripted summary" in provider.calls[0].prompt.text


def test_a_providers_own_tool_is_passed_on(provider, start):
    search = {"type": "web_search_20250305", "name": "web_search"}
    provider.agent = lambda turn: replace(Errand(20, looks_back=False)(turn), searches=1)
    agent = create_agent(
        chat_model(Mode("anthropic")), [bash, search], middleware=[EbbtideMiddleware(start(window=WINDOW))]
    )
    provider.window = WINDOW
    agent.invoke({"messages": [PROMPT]})
    assert (provider.rejected, bool(provider.rewrites)) == ([], True)


def test_messages_that_were_loaded_anew_are_still_followed(provider, start):
    """As after a checkpoint is read: equal messages, but other objects, which are then changed in place."""
    agent = create_agent(chat_model(Mode("chat")), [bash], middleware=[EbbtideMiddleware(start(window=WINDOW))])
    messages = deepcopy(agent.invoke({"messages": history(30)})["messages"])
    provider.agent = Errand(10, looks_back=False)
    messages = agent.invoke({"messages": [*messages, "Go on."]})["messages"]
    assert RULE in provider.calls[-1].prompt.text
    messages[0].content = "Find out why the build fails. [redacted]"
    agent.invoke({"messages": [*messages, "Again."]})
    assert RULE not in provider.calls[-1].prompt.text
