"""Long conversations through the proxy."""

import json

import pytest

from ebbtide import Compactor
from tests.fakes import FakeProvider, Host, tool_loop
from tests.fakes.provider import encode
from tests.proxy.canned import Canned
from tests.proxy.harness import Client, events_of, grown, on_the_wire

RULE = "Never touch the folder named vault."


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_of_many_windows_stays_valid_and_stable(rig, dialect, stream):
    it = rig(FakeProvider(dialect, tool_loop(60), window=8_000))
    host = Host(dialect).say(RULE)

    def send(request):
        answer = it.client.post(request, stream)
        last = it.provider.calls[-1]
        assert (answer.events, answer.status) == (events_of(last), 200) if stream else answer.json == last.response
        return last.response

    host.run(send)
    calls = it.provider.calls
    assert (len(calls), it.provider.rejected) == (61, [])
    assert it.provider.read(host.say("Thanks.").request).tokens > 3 * 8_000
    assert 0 < len(it.provider.rewrites) < 20
    assert all(RULE in call.prompt.text and call.prompt.tools == calls[0].prompt.tools for call in calls)
    assert [entry.usage.prompt for entry in it.journal()] == [call.prompt.tokens for call in calls]


@pytest.mark.parametrize("how", ["plain", "stream", "inside a 200 stream"])
def test_an_overflow_is_retried_before_the_client_sees_it(rig, dialect, how):
    it = rig(FakeProvider(dialect, window=8_000, overflow_in_stream="200" in how), window=100_000, policy="late")
    answer = it.client.post(grown(dialect, 25).request, how != "plain", {"idempotency-key": "once"})

    refused, *_, answered = it.provider.exchanges
    assert (refused.error.kind, answer.status) == ("overflow", 200)
    assert answer.json == answered.response if how == "plain" else answer.events == events_of(answered)
    assert "idempotency-key" in refused.headers and "idempotency-key" not in answered.headers
    assert it.metric("retries_total") == len(it.provider.rejected)


@pytest.mark.parametrize("in_stream", [False, True])
def test_an_overflow_that_cannot_be_mended_reaches_the_client_in_the_providers_words(rig, dialect, in_stream):
    it = rig(FakeProvider(dialect, window=1_000, overflow_in_stream=in_stream), window=100_000)
    answer = it.client.post(Host(dialect, system="Be careful. " * 1_000).say("Hello").request, in_stream)

    assert answer.status == (200 if in_stream else 400)
    assert it.provider.rejected[-1].body["error"]["message"] in answer.data.decode()


def test_a_fixed_part_past_the_window_is_refused_with_its_cause(rig):
    it = rig(FakeProvider(window=1_000))
    answer = it.client.post(Host("anthropic", system="Be careful. " * 1_000).say("Hello").request)

    assert (answer.status, it.provider.exchanges) == (400, [])
    assert "the system prompt and tools" in answer.json["error"]["message"]


@pytest.mark.parametrize(
    ("dialect", "path", "field"),
    [
        ("anthropic", "/v1/messages/count_tokens?beta=true", "input_tokens"),
        ("responses", "/v1/responses/input_tokens", "input_tokens"),
        ("gemini", "/v1beta/models/{model}:countTokens", "totalTokens"),
    ],
)
def test_token_counts_are_of_the_view_and_leave_no_trace(rig, dialect, path, field):
    it = rig(FakeProvider(dialect, window=8_000))
    request = grown(dialect, 25).request

    def count():
        return it.client.fetch("POST", path.format(**request), on_the_wire(dialect, request)[1]).json[field]

    assert count() < 8_000 < it.provider.read(request).tokens
    assert (it.compactor.store.plan(None, None), it.journal()) == (None, [])
    it.client.send(request)
    assert count() == it.provider.calls[-1].prompt.tokens


def test_geminis_wrapped_count_is_of_the_view(proxy_to):
    request = grown("gemini", 25).request | {"model": "models/m"}
    with Canned(lambda seen: (200, {}, b'{"totalTokens": 1}')) as upstream:
        client = Client(proxy_to(upstream.url, window=8_000)[0])
        client.fetch("POST", "/v1beta/models/m:countTokens", encode({"generateContentRequest": request}))

    counted = json.loads(upstream.seen[0].body)["generateContentRequest"]
    assert counted["model"] == "models/m"
    assert FakeProvider("gemini").read(counted).tokens < 8_000


@pytest.mark.parametrize(
    ("dialect", "headers"),
    [
        ("anthropic", {"x-claude-code-request-class": "compaction"}),
        ("responses", {"x-codex-turn-metadata": '{"turn_id":"1","request_kind":"compaction"}'}),
        ("chat", {"x-ebbtide-purpose": "compaction"}),
    ],
)
def test_a_clients_own_compaction_is_fitted_and_triggers_no_summary(rig, dialect, headers):
    it = rig(FakeProvider(dialect, window=8_000), policy="classic")
    answer = it.client.post(grown(dialect, 40).say("Write down where we stand.").request, headers=headers)

    (exchange,) = it.provider.exchanges
    assert answer.status == 200
    assert "Write down where we stand." in exchange.prompt.last


def test_openais_compact_endpoint_is_sent_a_view_that_fits(rig):
    it = rig(FakeProvider("responses", window=8_000), policy="classic")
    it.client.fetch("POST", "/v1/responses/compact", encode(grown("responses", 40).request))

    ((_, path, _, body),) = it.upstream.other_requests
    assert (path, it.provider.exchanges) == ("/v1/responses/compact", [])
    assert it.provider.read(json.loads(body)).tokens < 8_000


def test_shadow_mode_forwards_untouched_and_records_what_it_would_have_done(rig, dialect):
    it = rig(FakeProvider(dialect, tool_loop(30)), window=8_000, shadow=True)
    sent = []

    def send(request):
        sent.append(on_the_wire(dialect, request)[1])
        return it.client.send(request)

    Host(dialect).say(RULE).run(send)

    assert [exchange.raw for exchange in it.provider.exchanges] == sent
    last = it.journal()[-1]
    assert last.shadow and last.tokens < 8_000 < last.usage.prompt
    assert any(entry.events for entry in it.journal())


def test_what_shadow_mode_decided_is_not_taken_for_sent(rig):
    request = grown("chat", 25).request
    rig(FakeProvider("chat"), window=8_000, shadow=True).client.send(request)
    live = rig(FakeProvider("chat"), policy="late")
    live.client.send(request)

    assert live.provider.calls[0].request == request


def test_shadow_mode_passes_an_overflow_on(rig):
    it = rig(FakeProvider(window=8_000), shadow=True)
    answer = it.client.post(grown("anthropic", 25).request)

    assert (answer.status, [answer.json]) == (400, [error.body for error in it.provider.rejected])


class Failing(Compactor):
    broken = ()

    async def aprepare(self, request, **options):
        self._fail_in("aprepare")
        return await super().aprepare(request, **options)

    async def arecord(self, view, outcome):
        self._fail_in("arecord")
        return await super().arecord(view, outcome)

    def fallback(self, request, **options):
        self._fail_in("fallback")
        return super().fallback(request, **options)

    def _fail_in(self, name):
        if name in self.broken:
            raise KeyError(RULE)


def test_when_our_code_fails_the_last_good_plan_is_sent_with_the_new_messages(rig, dialect, caplog):
    it = rig(FakeProvider(dialect, tool_loop(9), window=8_000), engine=Failing)
    host = grown(dialect, 25)
    host.take(it.client.send(host.request))
    it.compactor.broken = ["aprepare"]
    it.client.send(host.request)

    before, after = it.provider.calls
    assert after.prompt.extends(before.prompt) and "step 0.0: line 29" in after.prompt.last
    assert "KeyError, so the last good plan is sent" in caplog.text and RULE not in caplog.text
    assert it.metric("faults_total") == 1


@pytest.mark.parametrize("broken", [["aprepare", "fallback"], ["arecord"]])
@pytest.mark.parametrize("stream", [False, True])
def test_no_failure_of_our_code_costs_the_client_its_answer(rig, broken, stream):
    it = rig(FakeProvider(), engine=Failing)
    it.compactor.broken = broken
    request = Host("anthropic").say("Hello").request
    answer = it.client.post(request, stream)

    (call,) = it.provider.calls
    assert call.raw == on_the_wire("anthropic", request, stream)[1]
    assert answer.events == events_of(call) if stream else answer.json == call.response
