"""The real SDKs run a long tool loop through `call` and `acall`, with their own objects in the history."""

import asyncio

import anthropic
import openai
import pytest

from ebbtide import Compactor, Policy
from tests.fakes import FakeProvider, FakeServer, Host, tool_loop
from tests.invariants.session import filler

RULE = "Never touch the sluice gate."
CLIENTS = {
    "anthropic": (anthropic.Anthropic, anthropic.AsyncAnthropic, lambda client: client.messages),
    "chat": (openai.OpenAI, openai.AsyncOpenAI, lambda client: client.chat.completions),
    "responses": (openai.OpenAI, openai.AsyncOpenAI, lambda client: client.responses),
}


def take(host, dialect, response):
    """Append the SDK's own objects, as its users do."""
    if dialect == "anthropic":
        host.history.append({"role": "assistant", "content": response.content})
    else:
        host.history += [response.choices[0].message] if dialect == "chat" else response.output
    calls = host.wire.calls(response.to_dict())
    if calls:
        host.history += host.wire.results([(id, name, filler(id, 600)) for id, name, _ in calls])
    return bool(calls)


@pytest.mark.parametrize("is_async", [False, True], ids=["call", "acall"])
@pytest.mark.parametrize("dialect", CLIENTS)
def test_two_hundred_rounds(tmp_path, dialect, is_async):
    provider = FakeProvider(agent=tool_loop(200), window=6_000)
    host, events = Host(dialect, thinking=True, model="unlisted-model").say(RULE), []
    sync_client, async_client, resource = CLIENTS[dialect]
    # It starts with no idea of the window, and learns it from the SDK's exception.
    compactor = Compactor(store=tmp_path, policy=Policy(early=False, record_tokens=3_000), on_event=events.append)
    with FakeServer(provider) as server, compactor:
        settings = {"base_url": server.url, "api_key": "fake", "max_retries": 0}

        async def loop():
            async with async_client(**settings) as client:
                while take(host, dialect, await compactor.acall(lambda r: resource(client).create(**r), host.request)):
                    pass

        if is_async:
            asyncio.run(loop())
        else:
            with sync_client(**settings) as client:
                while take(host, dialect, compactor.call(lambda r: resource(client).create(**r), host.request)):
                    pass
        assert compactor.search(events[-1].handle, "step 3.0")
    assert len(provider.calls) == 201 and [error.kind for error in provider.rejected] == ["overflow"]
    assert all(RULE in call.prompt.text for call in provider.calls)
    assert len(provider.rewrites) == len({event.handle for event in events}) < 30
    assert provider.summaries and all(event.outcome == "done" for event in events)


def test_a_summary_under_a_large_thinking_budget_is_not_refused_by_the_sdk_for_want_of_a_stream(tmp_path):
    provider = FakeProvider(agent=tool_loop(15))
    host = Host("anthropic", max_tokens=16_000).say(RULE)
    host.fields["thinking"] = {"type": "enabled", "budget_tokens": 10_000}
    host.run(provider.send)
    with FakeServer(provider) as server, anthropic.Anthropic(base_url=server.url, api_key="fake") as client:  # noqa: SIM117
        with Compactor(store=tmp_path, summarizer=lambda request: client.messages.create(**request)) as compactor:
            assert compactor.compact(host.request).events[-1].outcome == "done"
    assert len(provider.summaries) == 1
