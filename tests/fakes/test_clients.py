"""The real SDKs accept what the fake sends, and the fake accepts what they send back."""

import anthropic
import httpx2
import openai
import pytest
from google import genai

from tests.fakes import FakeProvider, FakeServer, Fault, Host, tool_loop
from tests.fakes.provider import plain


def _anthropic(url, stream):
    client = anthropic.Anthropic(base_url=url, api_key="fake", max_retries=0, _strict_response_validation=not stream)

    def streamed(request):
        with client.messages.stream(**request) as events:
            return events.get_final_message()

    return client, streamed if stream else lambda request: client.messages.create(**request)


def _chat(url, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="fake", max_retries=0, _strict_response_validation=True)

    def streamed(request):
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    return client, streamed if stream else lambda request: client.chat.completions.create(**request)


def _responses(url, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="fake", max_retries=0, _strict_response_validation=True)

    def streamed(request):
        with client.responses.stream(**request) as events:
            return list(events)[-1].response.to_dict(warnings=False)

    return client, streamed if stream else lambda request: client.responses.create(**request)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("dialect", "connect"), [("anthropic", _anthropic), ("chat", _chat), ("responses", _responses)]
)
def test_a_tool_loop_with_thinking(dialect, connect, stream):
    provider = FakeProvider(agent=tool_loop(4, parallel=2))
    with FakeServer(provider) as server:
        client, send = connect(server.url, stream)
        with client:
            Host(dialect, thinking=True).say("Go.").run(send)
    assert (len(provider.calls), provider.rejected, provider.rewrites) == (5, [], [])
    assert "Thinking over step 3." in provider.calls[-1].prompt.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_gemini_chat_keeps_its_signatures(stream):
    provider = FakeProvider(agent=tool_loop(3))
    with FakeServer(provider) as server, genai.Client(api_key="fake", http_options={"base_url": server.url}) as client:
        contents = [{"role": "user", "parts": [{"text": "Go."}]}]
        for _ in range(3):
            arguments = {"model": "gemini-3-pro-preview", "contents": contents}
            models = client.models
            chunks = models.generate_content_stream(**arguments) if stream else [models.generate_content(**arguments)]
            parts = [part for chunk in chunks for part in chunk.parts]
            result = genai.types.Part.from_function_response(name="bash", response={"output": "fine"})
            contents += [genai.types.Content(role="model", parts=parts), genai.types.UserContent([result])]
        counted = client.models.count_tokens(**arguments).total_tokens
    assert (len(provider.calls), provider.rejected, provider.rewrites) == (3, [], [])
    assert counted > provider.calls[-1].usage.total


def test_counting_endpoints_agree_with_usage():
    provider = FakeProvider()
    messages = [{"role": "user", "content": "x" * 400}]
    with FakeServer(provider) as server:
        with _anthropic(server.url, False)[0] as client:
            assert client.messages.count_tokens(model="m", messages=messages).input_tokens == 103
        with _responses(server.url, False)[0] as client:
            assert client.responses.input_tokens.count(model="m", input=messages).input_tokens == 103
            assert client.responses.create(model="m", input=messages).usage.input_tokens == 103


def test_an_overflow_can_arrive_inside_a_stream():
    provider = FakeProvider(window=10, overflow_in_stream=True)
    with FakeServer(provider) as server, openai.OpenAI(base_url=server.url, api_key="fake") as client:
        last = list(client.responses.create(model="m", input="x" * 400, stream=True))[-1].to_dict(warnings=False)
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


def test_faults_are_suffered_in_order():
    provider = FakeProvider()
    provider.faults += [Fault(status=429, headers={"retry-after": "7"}), Fault(die_after=2), Fault(stall_after=1)]
    body = plain(Host("anthropic", stream=True).say("Go.").request)
    with FakeServer(provider) as server, httpx2.Client(base_url=server.url, trust_env=False) as client:
        limited = client.post("/v1/messages", json=body)
        assert (limited.status_code, limited.headers["retry-after"]) == (429, "7")
        with pytest.raises(httpx2.RemoteProtocolError):
            client.post("/v1/messages", json=body)
        with client.stream("POST", "/v1/messages", json=body) as stalled:
            lines = stalled.iter_lines()
            assert next(lines) == "event: message_start"
            server.resume.set()
            assert "event: message_stop" in list(lines)
