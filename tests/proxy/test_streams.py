"""Slow, stalled and broken answers. Failure modes 10 and 26."""

import http.client
import threading

import anthropic
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide import Policy
from ebbtide.dialects import sse
from tests.fakes import FakeProvider, Fault, Host, nine_sections, tool_loop
from tests.proxy.canned import EVENT_STREAM, Canned
from tests.proxy.harness import KEY, Answer, Client, events_of, grown, until

CONTENT_EVENTS = {"anthropic": 3, "chat": 2, "responses": 4, "gemini": 1}
CREATED = b'event: response.created\ndata: {"type": "response.created", "response": {"id": "1"}}\n\n'
DELTA = b'event: response.output_text.delta\ndata: {"type": "response.output_text.delta"}\n\n'
TOO_LONG = b'data: {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}\n\n'


def hello(dialect):
    return Host(dialect).say("Hello").request


def next_frame(response):
    frame = b""
    while not frame.endswith(b"\n\n"):
        frame += response.readline()
    return frame


class HeldSummary:
    def __init__(self):
        self.asked, self.release = threading.Event(), threading.Event()

    def __call__(self, turn):
        self.asked.set()
        self.release.wait(60)
        return nine_sections(turn)


@pytest.fixture
def held():
    summary = HeldSummary()
    yield summary
    summary.release.set()


def test_events_are_relayed_as_they_arrive(rig, dialect):
    it, count = rig(FakeProvider(dialect, tool_loop(9))), CONTENT_EVENTS[dialect]
    it.provider.faults.append(Fault(stall_after=count, headers={"x-ratelimit-remaining": "5"}))
    with it.client.streaming(hello(dialect)) as response:
        early = b"".join(next_frame(response) for _ in range(count))
        it.upstream.resume.set()
        answer = Answer(response.status, response.headers, early + response.read())

    assert answer.events == events_of(it.provider.calls[0])
    assert (answer.headers["content-type"], answer.headers["x-ratelimit-remaining"]) == ("text/event-stream", "5")


def test_a_stream_is_relayed_byte_for_byte_however_it_is_cut(proxy_to):
    stream = b': hi\r\n\r\ndata: {"a":\r\ndata: 1}\r\n\r\ndata: \xff"usage"\n\ndata: {"usage": 7}\r\rdata: [DONE]'
    with Canned(lambda seen: (200, EVENT_STREAM, (bytes([byte]) for byte in stream))) as upstream:
        assert Client(proxy_to(upstream.url, window=8_000)[0], "chat").post(hello("chat"), stream=True).data == stream


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"data: {}", b":"]), max_size=6).map(b"".join)))
def test_frames_and_the_rest_are_the_stream(chunks):
    splitter = sse.Splitter(limit=30)
    frames = [frame for chunk in chunks for frame in sse.frames(splitter.feed(chunk))]
    assert b"".join(frames) + splitter.rest() == b"".join(chunks)


@pytest.mark.parametrize("stream", [False, True])
def test_a_late_429_keeps_its_status_headers_and_body_and_compacts_nothing(rig, dialect, stream):
    it = rig(FakeProvider(dialect), ping_seconds=0.01, hold_seconds=0.01)
    it.client.send(hello(dialect))
    it.provider.faults.append(Fault(delay=0.05, status=429, headers={"retry-after": "30"}))
    answer = it.client.post(hello(dialect), stream)

    _, refused = it.provider.exchanges
    assert (answer.status, answer.headers["retry-after"], answer.json) == (429, "30", refused.error.body)


@pytest.mark.parametrize("mishap", ["die_after", "stall_after"])
def test_a_stream_that_breaks_midway_breaks_for_the_client_too(rig, dialect, mishap):
    it, count = rig(FakeProvider(dialect, tool_loop(9)), silence_seconds=0.5), CONTENT_EVENTS[dialect]
    it.provider.faults.append(Fault(**{mishap: count}))
    with it.client.streaming(hello(dialect)) as response, pytest.raises(http.client.IncompleteRead) as broken:
        response.read()

    assert Answer(200, None, broken.value.partial).events == events_of(it.provider.calls[0])[:count]
    assert it.client.post(hello(dialect)).status == 200
    assert it.metric("broken_answers_total") == 1


@pytest.mark.parametrize(("mishap", "status"), [("die_after", 502), ("stall_after", 504)])
@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_breaks_before_any_content_is_an_error_and_no_empty_200(rig, mishap, status, stream):
    it = rig(FakeProvider(), silence_seconds=0.2)
    it.provider.faults.append(Fault(**{mishap: 0}))
    answer = it.client.post(hello("anthropic"), stream)

    assert (answer.status, answer.json["type"]) == (status, "error")


def test_a_stream_that_ends_with_nothing_is_a_502(proxy_to):
    with Canned(lambda seen: (200, EVENT_STREAM, iter([CREATED]))) as upstream:
        client = Client(proxy_to(upstream.url, window=8_000)[0], "responses")
        assert client.post(hello("responses"), stream=True).status == 502


def test_an_overflow_after_a_slow_opening_is_retried_and_the_opening_is_not_repeated(proxy_to):
    opened = threading.Event()

    def chunks():
        yield CREATED
        opened.wait(60)
        yield TOO_LONG if len(upstream.seen) == 1 else DELTA

    with Canned(lambda seen: (200, EVENT_STREAM, chunks())) as upstream:
        client = Client(proxy_to(upstream.url, window=100_000, hold_seconds=0.01)[0], "responses")
        with client.streaming(grown("responses", 25).request) as response:
            assert next_frame(response) == CREATED
            opened.set()
            assert response.read() == DELTA


@pytest.mark.parametrize("midway", [False, True])
def test_a_client_that_hangs_up_cancels_the_upstream_call(proxy_to, midway):
    cancelled = threading.Event()

    def chunks(seen):
        yield from [DELTA] * midway
        seen.await_hang_up()
        cancelled.set()

    with Canned(lambda seen: (200, EVENT_STREAM, chunks(seen))) as upstream:
        client = Client(proxy_to(upstream.url, window=8_000)[0])
        with client.opened("POST", "/v1/responses", b'{"input": "Hello", "stream": true}') as connection:
            until(lambda: upstream.seen)
            if midway:
                with connection.getresponse() as response:
                    next_frame(response)
        assert cancelled.wait(30)


def test_a_slow_summary_keeps_the_client_alive_and_holds_up_nobody_else(rig, dialect, held):
    it = rig(FakeProvider(dialect, window=8_000, summarizer=held), policy="classic", ping_seconds=0.02)
    with it.client.streaming(grown(dialect, 17).request) as response:
        pings = b"".join(response.readline() for _ in range(6))
        assert held.asked.wait(30)
        it.client.send(hello(dialect))
        held.release.set()
        answer = Answer(response.status, response.headers, pings + response.read())

    call = it.provider.calls[-1]
    assert [event for event in answer.events if event != {"type": "ping"}] == [
        event for event in events_of(call) if event != {"type": "ping"}
    ]
    assert "Scripted summary" in call.prompt.text and b"Scripted" not in answer.data
    assert all(summary.headers["authorization"] == f"Bearer {KEY}" for summary in it.provider.summaries)
    assert it.provider.rejected == []


def test_at_the_deadline_it_folds_without_a_model(rig, held):
    it = rig(FakeProvider(window=8_000, summarizer=held), policy=Policy.named("classic", summary_seconds=0.1))
    it.client.send(grown("anthropic", 17).request)

    assert "Scripted summary" not in it.provider.calls[0].prompt.text
    assert [event.outcome for event in it.journal()[0].events][-2:] == ["failed", "degraded"]


def test_hanging_up_during_a_summary_commits_nothing_and_blocks_no_retry(rig, held):
    it = rig(FakeProvider(window=8_000, summarizer=held), policy="classic", ping_seconds=0.01)
    request = grown("anthropic", 17).request
    with it.client.streaming(request):
        assert held.asked.wait(30)
    until(lambda: it.metric("requests_in_flight") == 1)
    assert it.compactor.store.plan(None, None) is None

    held.release.set()
    it.client.send(request)
    assert "Scripted summary" in it.provider.calls[-1].prompt.text


SDK_STREAMS = {
    "anthropic": lambda url: (sdk := anthropic.Anthropic(base_url=url, api_key=KEY), sdk.messages),
    "chat": lambda url: (sdk := openai.OpenAI(base_url=f"{url}/v1", api_key=KEY), sdk.chat.completions),
}


@pytest.mark.parametrize("dialect", SDK_STREAMS)
def test_an_error_after_the_pings_began_is_raised_by_the_real_sdk(rig, dialect, held):
    it = rig(FakeProvider(dialect, window=8_000, summarizer=held), policy="classic", ping_seconds=0.01)
    it.provider.faults.append(Fault(status=429, on="agent"))
    request = grown(dialect, 17).request
    sdk, resource = SDK_STREAMS[dialect](it.client.url)
    with sdk, resource.create(**request, stream=True) as stream:
        held.release.set()
        with pytest.raises((anthropic.APIError, openai.APIError), match="tokens per min"):
            list(stream)


def test_an_error_after_the_pings_began_is_a_failed_response_for_codex(rig, held):
    it = rig(FakeProvider("responses", window=8_000, summarizer=held), policy="classic", ping_seconds=0.01)
    it.provider.faults.append(Fault(status=429, on="agent"))
    with it.client.streaming(grown("responses", 17).request) as response:
        held.release.set()
        (event,) = Answer(response.status, response.headers, response.read()).events

    assert (event["type"], event["response"]["error"]["code"]) == ("response.failed", "rate_limit_exceeded")


def test_a_summary_is_streamed_for_a_chatgpt_sign_in(rig):
    it = rig(FakeProvider("responses", window=8_000), policy="classic")
    it.client.post(grown("responses", 17).request, stream=True, headers={"chatgpt-account-id": "a"})

    asked = it.provider.summaries[-1].request
    assert asked["stream"] and "max_output_tokens" not in asked
    assert "Scripted summary" in it.provider.calls[0].prompt.text
