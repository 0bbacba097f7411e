"""The fake refuses what it should: a judge that accepts everything would prove nothing."""

import copy

import pytest

from tests.fakes import DIALECTS, Call, FakeProvider, Host, ProviderError, Reply, replies, tool_loop
from tests.fakes.anthropic_rules import BINDING_BETA

MARKER = {"type": "ephemeral"}


def played(dialect, thinking=True, agent=None, rounds=3, **fields):
    provider = FakeProvider(dialect, agent or tool_loop(99, parallel=2))
    host = Host(dialect, thinking=thinking, **fields).say("Go.")
    for _ in range(rounds):
        host.take(provider.send(host.request))
    return provider, host, copy.deepcopy(host.request)


def strip_thinking(*messages):
    for message in messages:
        message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


def mark(*blocks, **marker):
    for block in blocks:
        block["cache_control"] = MARKER | marker


SYSTEM = {"role": "system", "content": "Be brief."}
BREAKAGES = {
    "anthropic": [
        (lambda m: m[-1]["content"].pop(), "ids were found without"),
        (lambda m: m[-1]["content"].insert(0, {"type": "text", "text": "Hi"}), "ids were found without"),
        (lambda m: m.pop(1), "unexpected `tool_use_id`"),
        (lambda m: m.pop(0), "first message"),
        (lambda m: m.append({"role": "assistant", "content": "So"}), "prefill"),
        (lambda m: m.append({"role": "user", "content": " "}), "non-whitespace"),
        (lambda m: m.append({"role": "user", "content": "\ud83d"}), "malformed"),
        (lambda m: m.extend([SYSTEM, {"role": "user", "content": "Hi"}]), "must precede"),
        (lambda m: m.insert(2, SYSTEM), "must follow"),
        (lambda m: m[2]["content"][0].update(content="cleared"), "bound to a different conversation"),
        (lambda m: strip_thinking(m[3]), "bound to a different conversation"),
        (lambda m: m[5]["content"][0].update(thinking="other"), "cannot be modified"),
        (lambda m: m[1]["content"][0].update(signature="forged"), r"`thinking` block\.'"),
        (lambda m: mark(*m[2]["content"], *m[4]["content"], m[6]["content"][0]), "maximum of 4"),
        (lambda m: mark(m[1]["content"][0]), "cache_control"),
        (lambda m: [mark(m[2]["content"][0]), mark(m[4]["content"][0], ttl="1h")], "must not come after"),
    ],
    "chat": [
        (lambda m: m.pop(), "must be followed by tool messages"),
        (lambda m: m.insert(4, SYSTEM), "must be followed by tool messages"),
        (lambda m: m.pop(2), "response to a preceding message"),
        (lambda m: m[2].pop("reasoning_content"), "must be passed back"),
        (lambda m: m[3].update(content=[{"type": "image_url", "image_url": {"url": "x"}}]), "only text"),
        (lambda m: m[2]["tool_calls"][0]["function"].update(arguments='{"a": "cut'), "not valid JSON"),
    ],
    "responses": [
        (lambda m: m.pop(), "No tool output found"),
        (lambda m: m.pop(3), "No tool call found"),
        (lambda m: m.pop(1), "without its required 'reasoning' item"),
        (lambda m: m.insert(2, SYSTEM), "without its required following item"),
        (lambda m: m[1].pop("encrypted_content"), "not found"),
        (lambda m: m[2]["content"][0].update(type="input_text"), "Invalid value"),
    ],
    "gemini": [
        (lambda m: m.pop(0), "function call turn comes immediately after"),
        (lambda m: m.pop(1), "function response turn comes immediately after"),
        (lambda m: m[-1]["parts"].pop(), "number of function response parts"),
        (lambda m: m[1]["parts"][2].pop("thoughtSignature"), "missing a thought_signature"),
        (lambda m: m[0].update(role="system"), "valid role"),
    ],
}


@pytest.mark.parametrize(
    ("dialect", "damage", "wording"), [(dialect, *case) for dialect, cases in BREAKAGES.items() for case in cases]
)
def test_a_broken_request_is_refused(dialect, damage, wording):
    provider, host, request = played(dialect)
    provider.read(request)
    damage(request[host.wire.HISTORY])
    with pytest.raises(ProviderError, match=wording):
        provider.send(request)


@pytest.mark.parametrize("stripped", [(1,), (5,), (1, 3), (1, 3, 5)])
def test_thinking_may_be_removed_from_either_end(stripped):
    provider, _, request = played("anthropic")
    strip_thinking(*(request["messages"][i] for i in stripped))
    assert sum(piece.kind == "thinking" for piece in provider.read(request).pieces) == 3 - len(stripped)


def test_removed_thinking_may_not_come_back():
    provider, host, request = played("anthropic")
    strip_thinking(request["messages"][1])
    host.take(provider.send(request))
    with pytest.raises(ProviderError, match="different conversation"):
        provider.send(host.request)


def test_a_changed_system_prompt_unbinds_thinking_unless_it_is_dropped_or_the_model_is_old():
    provider, _, request = played("anthropic")
    request["system"] = "Another."
    with pytest.raises(ProviderError, match="different conversation"):
        provider.read(request)
    provider.read(request | {"model": "claude-sonnet-4-5"})
    request["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    with pytest.raises(ProviderError, match="block_binding"):
        provider.read(request)
    assert len(provider.send(request | {"betas": [BINDING_BETA]})["input_transformations"]) == 3


def test_manual_thinking_must_open_the_final_turn():
    provider, _, request = played("anthropic", thinking="manual")
    strip_thinking(*request["messages"][1::2])
    with pytest.raises(ProviderError, match="must start with a thinking block"):
        provider.read(request)
    request["messages"].append({"role": "user", "content": "Carry on."})
    provider.read(request)


def test_server_results_stay_whole_and_inflate_usage():
    provider, _, request = played("anthropic", False, replies(Reply("Found.", [Call("bash")], searches=1)))
    assert provider.calls[0].response["usage"]["input_tokens"] == 2 * provider.calls[0].usage.total
    request["messages"][1]["content"][1]["content"][0]["encrypted_content"] = "cleared"
    with pytest.raises(ProviderError, match="encrypted_content"):
        provider.read(request)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_cache_serves_an_extended_prefix_until_it_expires(dialect):
    now = [0]
    provider = FakeProvider(dialect, tool_loop(99), clock=lambda: now[0])
    host = Host(dialect, **({"cache_control": MARKER} if dialect == "anthropic" else {})).say("Go. " * 2_000)
    for now[0] in (0, 10, 10_000):
        host.take(provider.send(host.request))
    first, second, third = (call.usage for call in provider.calls)
    assert (first.read, second.read, second.written, third.read) == (0, first.total, second.total - first.total, 0)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("limit", "status", "kind"), [("window", 400, "overflow"), ("max_bytes", 413, "too_large")])
def test_size_limits(dialect, limit, status, kind):
    with pytest.raises(ProviderError) as refused:
        FakeProvider(dialect, **{limit: 500}).send(Host(dialect).say("Go. " * 2_000).request)
    assert (refused.value.status_code, refused.value.kind) == (status, kind)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_summary_request_goes_to_the_summarizer(dialect):
    provider, host, _ = played(dialect)
    response = provider.send(host.say("Draft in <analysis>, then write a <summary>.").request)
    assert "9. Next step" in str(response)
    assert (len(provider.calls), len(provider.summaries)) == (3, 1)
