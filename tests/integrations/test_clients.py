"""The Anthropic and OpenAI clients: every way of calling them, and what must be left as it was."""

import json
import logging

import anthropic
import httpx2
import openai
import pydantic
import pytest
from openai.lib.responses_tool_runner import RegisteredFunction, ResponsesToolRunner

from ebbtide import Policy, SettingsError
from ebbtide.integrations import anthropic as for_anthropic
from ebbtide.integrations import openai as for_openai
from tests.fakes import Call, FakeProvider, Fault, Host, Reply, replies, tool_loop
from tests.integrations.rigs import CLAUDE, finish
from tests.integrations.stage import PROMPT, RULE, bash

WINDOW = 6_000
SUMMARIES_ONLY = Policy(collapse=False, microcompact=False)
APIS = pytest.mark.parametrize("api", ["anthropic", "chat", "responses"])


def long_request(api, rounds=30):
    host, script = Host(api).say(PROMPT), FakeProvider(api, tool_loop(rounds))
    for _ in range(rounds):
        host.take(script.send(host.request))
    return host.request


def connect(api, compactor, **settings):
    if api == "anthropic":
        return for_anthropic.with_compaction(anthropic.Anthropic(max_retries=0), compactor, **settings)
    return for_openai.with_compaction(openai.OpenAI(max_retries=0), compactor, **settings)


def resource(api, client):
    return (
        client.messages if api == "anthropic" else client.responses if api == "responses" else client.chat.completions
    )


def streaming_response(api, client, request):
    with resource(api, client.with_streaming_response).create(**request) as response:
        return response.parse()


def raw_stream(api, client, request):
    with resource(api, client.with_streaming_response).create(**request, stream=True) as response:
        return list(response.iter_lines())


def stream_helper(api, client, request):
    with resource(api, client).stream(**request) as events:
        return list(events)


WAYS = {
    "raw": lambda api, client, request: resource(api, client).with_raw_response.create(**request).parse(),
    "copy": lambda api, client, request: resource(api, client.with_options(timeout=9).copy()).create(**request),
    "iterator": lambda api, client, request: resource(api, client).create(
        **{key: iter(value) if isinstance(value, list) else value for key, value in request.items()}
    ),
    "streaming_response": streaming_response,
    "raw_stream": raw_stream,
    "stream_helper": stream_helper,
}


@APIS
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_calling_is_compacted_and_summarised(api, way, provider, start):
    provider.window, request = WINDOW, long_request(api)
    before = json.dumps(request)
    with connect(api, start(window=WINDOW, policy=SUMMARIES_ONLY)) as client:
        answer = WAYS[way](api, client, request)
    assert (provider.rejected, len(provider.calls), json.dumps(request)) == ([], 1, before)
    assert "Scripted summary" in provider.calls[0].prompt.text
    assert "ne." in str(answer)  # "Done.", which a stream gives in halves
    assert "Scripted" not in str(answer)


@APIS
def test_a_short_request_goes_as_it_would_without_ebbtide(api, provider, start):
    request = long_request(api, rounds=2)
    with (anthropic.Anthropic if api == "anthropic" else openai.OpenAI)() as bare, connect(api, start()) as client:
        for sender in bare, client:
            resource(api, sender).create(**request, extra_headers={"x-trace": "7"}, extra_body={"unknown": 1})
    assert provider.calls[0].raw == provider.calls[1].raw
    assert provider.calls[1].headers["x-trace"] == "7"


@pytest.mark.parametrize("api", ["anthropic", "chat"])
def test_the_original_client_is_left_alone_and_attaching_twice_compacts_once(api, provider, start):
    module, bare = (for_anthropic, anthropic.Anthropic()) if api == "anthropic" else (for_openai, openai.OpenAI())
    first, second, request = [], [], long_request(api)
    with bare:
        once = module.with_compaction(bare, start(window=WINDOW, on_event=first.append))
        resource(api, module.with_compaction(once, start(window=WINDOW, on_event=second.append))).create(**request)
        resource(api, bare).create(**request)
    assert (bool(first), bool(second)) == (False, True)
    assert provider.calls[0].usage.total < WINDOW < provider.calls[1].usage.total


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_parse_keeps_its_schema_and_the_summary_has_none(api, provider, start):
    class Verdict(pydantic.BaseModel):
        passes: bool

    provider.agent, request = replies(Reply('{"passes": true}')), long_request(api)
    del request["tools"]
    with connect(api, start(window=WINDOW, policy=SUMMARIES_ONLY)) as client:
        if api == "chat":
            parsed = client.chat.completions.parse(**request, response_format=Verdict).choices[0].message.parsed
        else:
            parsed = client.responses.parse(**request, text_format=Verdict).output_parsed
    assert parsed == Verdict(passes=True)
    assert provider.summaries
    assert not any(b"Verdict" in summary.raw for summary in provider.summaries)


@APIS
@pytest.mark.parametrize("stream", [False, True])
def test_other_errors_reach_the_caller_as_the_sdks_own(api, stream, provider, start):
    provider.faults.append(Fault(status=429, message="Request too large for tokens per min (TPM)"))
    with connect(api, start()) as client, pytest.raises((anthropic.RateLimitError, openai.RateLimitError)):
        resource(api, client).create(**long_request(api), stream=stream)
    assert len(provider.exchanges) == 1


@APIS
@pytest.mark.parametrize("events", [0, 3])
def test_a_broken_stream_is_the_sdks_connection_error(api, events, provider, start):
    provider.faults.append(Fault(die_after=events))
    with connect(api, start()) as client:
        stream = resource(api, client).create(**long_request(api, 1), stream=True)
        with pytest.raises((anthropic.APIConnectionError, openai.APIConnectionError)):
            list(stream)


@APIS
def test_events_are_passed_on_as_they_come(api, provider, start):
    """The fake stalls until the test ends, so a stream that was read to its end first would never give an event."""
    provider.faults.append(Fault(stall_after=3))
    request = {**long_request(api, 1), "stream": True, "timeout": 5}
    with connect(api, start()) as client, resource(api, client).create(**request) as stream:
        assert next(stream)


def test_an_overflow_that_cannot_be_mended_is_shown_in_the_stream(provider, start):
    provider.window, provider.overflow_in_stream = WINDOW, True
    with connect("responses", start(policy=Policy(early=False, overflow_retries=0))) as client:
        events = list(client.responses.create(**long_request("responses"), stream=True))
    assert [event.type for event in events] == ["response.created", "response.failed"]


@pytest.mark.parametrize("asked", [False, True])
def test_a_chat_stream_shows_its_usage_only_to_a_caller_who_asked(asked, provider, start):
    options = {"stream_options": {"include_usage": True}} if asked else {}
    with connect("chat", start()) as client:
        chunks = list(client.chat.completions.create(**long_request("chat", 1), stream=True, **options))
    assert provider.calls[0].request["stream_options"] == {"include_usage": True}
    assert sum(not chunk.choices for chunk in chunks) == asked


def test_a_server_that_refuses_to_report_usage_is_asked_only_once(provider, start):
    provider.faults.append(Fault(status=400, message="Unrecognized request argument supplied: stream_options"))
    with connect("chat", start()) as client:
        for _ in range(2):
            assert list(client.chat.completions.create(**long_request("chat", 1), stream=True))
    assert ["stream_options" in exchange.request for exchange in provider.exchanges] == [True, False, False]


def test_a_history_that_the_server_holds_is_passed_through(provider, start, caplog):
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(200, json={"id": "resp_2", "output": []})

    bare = openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(answer)))
    with for_openai.with_compaction(bare, start()) as client, caplog.at_level(logging.WARNING, "ebbtide"):
        client.responses.create(model="gpt-5.6", input="Go on.", previous_response_id="resp_1")
    assert bodies == [{"model": "gpt-5.6", "input": "Go on.", "previous_response_id": "resp_1"}]
    assert "cannot be compacted" in caplog.text


@APIS
def test_the_scope_is_asked_for_on_each_call(api, provider, start):
    events, tenants = [], iter(["north", "south"])
    compactor = start(window=WINDOW, on_event=events.append)
    with connect(api, compactor, scope=lambda: next(tenants)) as client:
        for _ in range(2):
            resource(api, client).create(**long_request(api))
    folds = [event.refs[0] for event in events if event.level == "collapse"]
    assert RULE in compactor.recall(folds[0], scope="north")
    assert RULE in compactor.recall(folds[-1], scope="south")
    assert folds[0] != folds[-1]


def test_counting_tokens_counts_the_view(provider, start):
    request = long_request("anthropic")
    del request["max_tokens"]
    with connect("anthropic", start(window=WINDOW)) as client:
        assert client.messages.count_tokens(**request).input_tokens < WINDOW
    assert provider.exchanges == []


def test_betas_stay_in_their_header_and_turn_on_drop_block(provider, start):
    beta = "thinking-binding-controls-2026-08-01"
    with connect("anthropic", start()) as client:
        client.beta.messages.create(**long_request("anthropic", 1), thinking={"type": "adaptive"}, betas=[beta])
    sent = provider.calls[0]
    assert (sent.headers["anthropic-beta"], "betas" in sent.request) == (beta, False)
    assert sent.request["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}


def test_the_bare_middleware_unthreads_the_tool_runner(provider, start):
    middleware = for_anthropic.EbbtideMiddleware(start())
    tools = [anthropic.beta_tool(bash), *middleware.tools]
    with anthropic.Anthropic(middleware=[middleware]) as client:
        opening = [{"role": "user", "content": PROMPT}]
        client.beta.messages.tool_runner(model=CLAUDE, max_tokens=99, messages=opening, tools=tools).until_done()
    assert [(len(e.request["messages"]), "thread" in e.request) for e in provider.exchanges] == [(1, False), (3, False)]


def test_a_thread_goes_unthreaded_or_says_how_to(provider, start):
    said = {"role": "user", "content": PROMPT}
    with connect("anthropic", start()) as client:
        thread = client.beta.messages.thread(model=CLAUDE, max_tokens=99)
        thread.send(said), thread.send(said)
        with pytest.raises(anthropic.BadRequestError, match="continue_unthreaded"):
            client.beta.messages.thread(model=CLAUDE, max_tokens=99, unsupported_request_behavior="error").send(said)
    assert [len(exchange.request["messages"]) for exchange in provider.exchanges] == [1, 3]


@pytest.mark.parametrize(("tools", "names"), [(True, ["bash", "ebbtide_recall", "ebbtide_search"]), (False, ["bash"])])
def test_the_tool_runner_gains_the_way_back_unless_told_not_to(tools, names, provider, start):
    with connect("anthropic", start(), tools=tools) as client:
        client.with_options(timeout=9).beta.messages.tool_runner(
            model=CLAUDE,
            max_tokens=99,
            messages=[{"role": "user", "content": "Go."}],
            tools=[anthropic.beta_tool(bash)],
        ).until_done()
    assert provider.calls[0].prompt.tools == names


def test_the_async_runner_can_call_recall(provider, start):
    provider.agent = replies(Reply(calls=[Call("ebbtide_recall", {"ref": "a" * 16})]), Reply("Done."))

    async def run():
        async with for_anthropic.with_compaction(anthropic.AsyncAnthropic(), start()) as client:
            opening = [{"role": "user", "content": "Go."}]
            await client.beta.messages.tool_runner(model=CLAUDE, max_tokens=99, messages=opening, tools=[]).until_done()

    finish(run())
    assert "[ebbtide:" in provider.calls[-1].prompt.last


def test_openais_own_tool_runner_is_compacted(provider, start):
    provider.agent, provider.window = tool_loop(20), WINDOW
    host = Host("responses").say(PROMPT)
    function = RegisteredFunction({**host.fields["tools"][0], "strict": False}, lambda given: bash(**given))
    with connect("responses", start(window=WINDOW)) as client:
        ResponsesToolRunner(functions=[function]).run(client, {"model": "gpt-5.6", "input": PROMPT}, max_steps=30)
    assert (provider.rejected, len(provider.calls)) == ([], 21)


@pytest.mark.parametrize(
    ("attach", "complaint"),
    [
        (lambda: for_openai.with_compaction("gpt-5.6"), "expected an OpenAI client, not str"),
        (lambda: for_anthropic.with_compaction(None), "expected an Anthropic client, not NoneType"),
        (lambda: for_anthropic.EbbtideMiddleware(200_000), "expected a Compactor, not int"),
        (lambda: for_anthropic.EbbtideMiddleware(scope=None), "scope must be a string"),
    ],
)
def test_a_wrong_argument_is_named(attach, complaint):
    with pytest.raises(SettingsError, match=complaint):
        attach()


CLOUDS = {
    "bedrock": lambda **http: anthropic.AnthropicBedrock(api_key="fake", aws_region="us-east-1", **http),
    "vertex": lambda **http: anthropic.AnthropicVertex(access_token="fake", region="global", project_id="p", **http),
    "foundry": lambda **http: anthropic.AnthropicFoundry(api_key="fake", **http),
    "azure": lambda **http: openai.AzureOpenAI(api_key="fake", api_version="2026-01-01", **http),
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_clouds_clients_are_compacted(cloud, provider, start):
    bodies, (api, module) = [], ("chat", for_openai) if cloud == "azure" else ("anthropic", for_anthropic)

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(200, json={})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    bare = CLOUDS[cloud](base_url="http://127.0.0.1", http_client=http)
    with module.with_compaction(bare, start(window=WINDOW, policy=Policy(autocompact=False))) as client:
        resource(api, client.with_options(timeout=9)).create(**long_request(api))
    assert "was folded" in json.dumps(bodies[-1]["messages"])


def test_parse_on_the_anthropic_client(provider, start):
    class Verdict(pydantic.BaseModel):
        passes: bool

    provider.agent, provider.window = replies(Reply('{"passes": true}')), WINDOW
    with connect("anthropic", start(window=WINDOW)) as client:
        assert client.messages.parse(**long_request("anthropic"), output_format=Verdict).parsed_output.passes
