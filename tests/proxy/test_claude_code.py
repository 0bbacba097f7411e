"""Claude Code's published contract with a gateway. Claude Code itself is not run."""

import copy

import anthropic

from tests.fakes import FakeProvider, Host, tool_loop
from tests.fakes.provider import encode
from tests.proxy.canned import EVENT_STREAM, Canned
from tests.proxy.harness import KEY, Client, events_of, grown

MESSAGES = "/v1/messages?beta=true"
MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEM = [
    {"type": "text", "text": "x-anthropic-billing-header: cc_version=0"},
    {"type": "text", "text": "You are an agent in a terminal.", **MARKER},
]
HEADERS = {
    "anthropic-version": "2023-06-01",
    "anthropic-beta": "oauth-2025-04-20,a-beta-of-the-future",
    "x-claude-code-session-id": "session",
    "x-claude-code-agent-id": "child",
    "x-claude-code-parent-agent-id": "parent",
    "x-claude-code-request-class": "subagent",
}


def test_a_long_session_keeps_its_system_array_headers_and_markers_across_sign_in_refreshes(rig):
    it = rig(FakeProvider(agent=tool_loop(50, "Bash"), window=12_000))
    host = Host("anthropic", system=SYSTEM, tools=("Bash", "Read"), thinking=True, metadata={"user_id": "u"})

    def send(request):
        request = copy.deepcopy(request) | {"stream": True}
        if isinstance(content := request["messages"][-1]["content"], list):
            content[-1] |= MARKER
        token = {"authorization": f"Bearer sk-ant-oat01-{len(it.provider.calls)}"}
        answer = it.client.fetch("POST", MESSAGES, encode(request), HEADERS | token)
        call = it.provider.calls[-1]
        assert answer.events == events_of(call)
        assert (HEADERS | token).items() <= call.headers.items() and call.path == MESSAGES
        assert call.request | {"messages": None} == request | {"messages": None}
        return call.response

    host.say("Go through the steps.").run(send)
    assert it.provider.rejected == []
    assert 0 < len(it.provider.rewrites) < 12
    assert it.provider.calls[-1].usage.read > 0


def test_a_thread_is_declined_with_the_code_that_brings_back_whole_histories(rig):
    it = rig(FakeProvider())
    answer = it.client.post(grown("anthropic", 1).request | {"thread": {"type": "create"}})

    assert (answer.status, it.provider.exchanges) == (400, [])
    assert answer.json["error"]["details"] == {"error_code": "thread_unsupported_request"}


def test_the_upstreams_own_pings_and_error_wording_arrive_unchanged(proxy_to):
    stream = b'event: ping\ndata: {"type":"ping"}\n\nevent: message_start\ndata: {"type":"message_start"}\n\n'
    error = b'{"type":"error",  "error":{"type":"invalid_request_error","message":"Extra inputs are not permitted"}}'
    answers = iter([(200, EVENT_STREAM, iter([stream])), (400, {"x-should-retry": "false"}, error)])
    with Canned(lambda seen: next(answers)) as upstream:
        client = Client(proxy_to(upstream.url, window=8_000)[0])
        streamed, refused = (client.post(grown("anthropic", 1).request, stream=True) for _ in range(2))

    assert streamed.data == stream
    assert (refused.status, refused.headers["x-should-retry"], refused.data) == (400, "false", error)


def test_the_real_sdk_streams_and_counts_through_it(rig):
    it, request = rig(FakeProvider(window=8_000)), grown("anthropic", 25).request
    with anthropic.Anthropic(base_url=it.client.url, auth_token=KEY) as sdk:
        with sdk.beta.messages.stream(**request) as stream:
            usage = stream.get_final_message().usage
        counted = sdk.beta.messages.count_tokens(**{key: request[key] for key in request if key != "max_tokens"})

    assert counted.input_tokens == usage.input_tokens < 8_000
