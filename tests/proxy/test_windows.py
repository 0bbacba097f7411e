"""Learning the window from the upstream."""

import json

import pytest

from tests.fakes import FakeProvider
from tests.proxy.canned import Canned
from tests.proxy.harness import KEY, Client, grown

SERVERS = {
    "llama.cpp": ("chat", {"/v1/models": {"data": [{"id": "m", "meta": {"n_ctx": 4_096, "n_ctx_train": 10**6}}]}}),
    "llama.cpp under another name": ("anthropic", {"/props": {"default_generation_settings": {"n_ctx": 4_096}}}),
    "vLLM": (
        "chat",
        {"/v1/models": {"data": [{"id": "big", "max_model_len": 10**6}, {"id": "m", "max_model_len": 4_096}]}},
    ),
    "Ollama": ("responses", {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4_096}]}}),
    "Anthropic": ("anthropic", {"/v1/models": {"data": [{"id": "m", "max_input_tokens": 4_096}]}}),
    "Anthropic's alias": ("anthropic", {"/v1/models/m": {"id": "m-20270101", "max_input_tokens": 4_096}}),
    "Gemini": ("gemini", {"/v1beta/models": {"models": [{"name": "models/m", "inputTokenLimit": 4_096}]}}),
}


def sent_tokens(proxy_to, dialect, pages, headers=None, **options):
    """The size of what the upstream gets of a history of 11,000 tokens, and how it was asked for its window."""

    def answer(seen):
        return (
            (200 if seen.method == "POST" or seen.path in pages else 404),
            {},
            json.dumps(pages.get(seen.path, {})).encode(),
        )

    with Canned(answer) as upstream:
        client = Client(proxy_to(upstream.url, policy="late", **options)[0], dialect)
        assert client.post(grown(dialect, 25).request | {"model": "m"}, headers=headers).status == 200
    *probes, call = upstream.seen
    return FakeProvider(dialect).read(json.loads(call.body) | {"model": "m"}).tokens, probes


@pytest.mark.parametrize("name", SERVERS)
def test_the_first_call_already_fits_a_server_that_tells(proxy_to, name):
    tokens, probes = sent_tokens(proxy_to, *SERVERS[name], headers={"x-ebbtide-window": "100000"})
    assert tokens < 4_096
    assert all(probe.headers["authorization"] == f"Bearer {KEY}" for probe in probes)


def test_the_users_window_wins_and_spares_the_question(proxy_to):
    tokens, probes = sent_tokens(proxy_to, *SERVERS["vLLM"], window=100_000)
    assert (tokens > 10_000, probes) == (True, [])


@pytest.mark.parametrize("answer", [[], {"data": None}, {"data": [7]}, {"data": [{"id": "m", "n_ctx": "many"}]}])
def test_the_clients_belief_is_used_when_the_server_does_not_tell(proxy_to, answer):
    pages = dict.fromkeys(["/v1/models", "/props", "/api/ps"], answer)
    assert sent_tokens(proxy_to, "chat", pages, {"x-ebbtide-window": "4096"})[0] < 4_096
