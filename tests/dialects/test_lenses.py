"""What each wire format says, as its SDK's types describe it."""

import json

import pytest

from ebbtide import dialects
from ebbtide.core.conversation import History
from ebbtide.core.effects import Overflow, Summarise
from ebbtide.dialects.failures import refusal
from tests.fakes import Call, Host, ProviderError, Reply, shapes
from tests.invariants.session import filler


@pytest.mark.parametrize(
    "delta",
    [
        {"previous_response_id": "resp_1", "input": [{"type": "function_call_output", "call_id": "1", "output": ""}]},
        {"conversation": "conv_1", "input": filler("long", 200_000)},
        {
            "thread": {"type": "continue", "previous_message_id": "msg_1"},
            "messages": [{"role": "user", "content": "."}],
        },
    ],
    ids=["previous response", "conversation", "thread"],
)
def test_a_delta_passes_through_with_one_warning(start, caplog, delta):
    compactor = start().compactor
    for _ in range(3):
        assert compactor.call(lambda request: request, delta) is delta
    assert ["only new messages" in record.message for record in caplog.records] == [True]


def test_every_dialect_is_detected(dialect):
    assert dialects.detect(Host(dialect).say("Hello.").request).name == dialect


def test_identity_ignores_markers_key_order_nulls_and_a_string_against_one_block(start, dialect):
    session = start(dialect)
    session.work_until(1)
    handle = session.compactor.prepare(session.host.request).handle
    marker = {"cache_control": {"type": "ephemeral"}} if dialect == "anthropic" else {}
    block = {**shapes.text_block(dialect, "Mend the sea wall."), "citations": None, **marker}
    session.host.history[dialect == "chat"] = shapes.user_blocks(dialect, block)
    session.restart()
    view = session.compactor.prepare(json.loads(json.dumps(session.host.request, sort_keys=True)))
    assert (view.handle, view.events) == (handle, ())


def test_codex_declares_its_shell_in_the_input(start):
    tool = {"type": "custom", "name": "exec", "description": filler("manual", 8_000)}
    declared = {"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "tools": [tool]}]}
    session = start("responses", host={"tools": ()})
    bare = session.compactor.prepare(session.host.request).tokens
    session.host.history.insert(0, declared)
    assert session.compactor.prepare(session.host.request).tokens > bare + 1_500
    output = filler("huge", 100_000)
    [call] = session.call(Reply(calls=[Call("exec", "dump()")]))["output"]
    session.host.history += [call, {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": output}]
    session.look()
    assert session.sent[0] == declared and session.done("spill") and session.can_get(output)


@pytest.mark.parametrize(
    "items",
    [
        [
            {"type": "tool_search_call", "execution": "server", "arguments": {}},
            {"type": "tool_search_output", "execution": "server", "tools": []},
        ],
        [{"type": "clock_call", "call_id": "c"}, {"type": "clock_call_output", "call_id": "c", "output": "noon"}],
        [
            {"type": "mcp_approval_request", "id": "a", "name": "f", "arguments": "{}"},
            {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True},
            {"type": "mcp_call", "id": "m", "approval_request_id": "a", "name": "f", "output": "Done."},
        ],
        [
            {"type": "program", "call_id": "p", "code": "f()"},
            {"type": "function_call", "call_id": "f", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "f", "output": "Done."},
            {"type": "program_output", "call_id": "p", "result": "Done."},
        ],
    ],
    ids=["tool search", "clock", "approval", "program"],
)
def test_no_cut_falls_inside_what_the_server_ran(items):
    history = History("")
    for item in [{"role": "user", "content": "Go."}, *items, {"role": "assistant", "content": "Done."}]:
        history.append(dialects.RESPONSES.read(item))
    assert history.rounds == [1]


def test_a_result_that_loads_tools_is_never_edited(start):
    session = start()
    session.use("bash", "", command="find tools")
    loaded = [{"type": "tool_reference", "tool_name": "grep"}, shapes.text_block("anthropic", filler("x", 14_000))]
    session.host.history[-1]["content"][0]["content"] = loaded
    session.look()
    assert session.sent == session.host.history


def test_a_failed_status_is_an_error():
    block = {"type": "tool_result", "tool_use_id": "1", "status": "failed"}
    assert dialects.ANTHROPIC.read({"role": "user", "content": [block]}).parts[0].failed


FUNCTION = {"type": "function", "name": "f"}
KEPT_AND_DROPPED = {
    "anthropic": (
        {"thinking": {"type": "adaptive"}, "workspace_id": "w", "tools": [{"type": "wait_20261101", "name": "wait"}]},
        {"stream": True, "stop_sequences": ["x"], "tool_choice": {"type": "any"}, "fallback_credit_token": "t"}
        | {"output_config": {"format": {}}, "context_management": {}, "mcp_servers": [{}], "resumption": {}},
    ),
    "chat": (
        {"reasoning_effort": "low", "tools": [FUNCTION], "tool_choice": "auto"},
        {"stream": True, "stream_options": {}, "stop": "x", "response_format": {}, "function_call": {"name": "f"}}
        | {"n": 2, "modalities": ["audio"], "audio": {}, "web_search_options": {}},
    ),
    "responses": (
        {"reasoning": {"effort": "low"}, "tools": [FUNCTION, {"type": "shell"}], "store": False},
        {"stream": True, "background": True, "background_options": {}, "tool_choice": "required"}
        | {"text": {"format": {}}, "context_management": [{}]},
    ),
    "gemini": ({"systemInstruction": {"parts": []}}, {"toolConfig": {}, "tools": [{"googleSearch": {}}]}),
}


def test_a_fork_keeps_what_the_cache_depends_on_and_drops_what_would_spoil_a_summary(dialect):
    lens, (kept, dropped) = dialects.named(dialect), KEPT_AND_DROPPED[dialect]
    fork = lens.summary_request({**kept, **dropped}, [], 0, Summarise("Summarise.", 999))
    assert {key: fork.get(key) for key in kept} == kept and fork.keys().isdisjoint(dropped)
    assert "999" in json.dumps(fork)


def test_a_fork_runs_no_server_tool_and_is_no_prewarming():
    hosted = [{"type": "web_search"}, {"type": "shell", "environment": {"type": "container_auto"}}]
    request = {"tools": [FUNCTION, *hosted], "prompt_cache_options": {"prewarm": True, "ttl": "12h"}}
    fork = dialects.RESPONSES.summary_request(request, [], 0, Summarise("Summarise.", 999))
    assert (fork["tools"], fork["prompt_cache_options"]) == ([FUNCTION], {"ttl": "12h"})


def test_a_fork_without_anthropics_server_tools_holds_no_thinking_that_was_bound_to_them(start):
    session = start(window=100_000, host={"thinking": True})
    session.host.fields["tools"].append({"type": "web_search_20260318", "name": "web_search"})
    session.work(15)
    view = session.compactor.compact(session.host.request, summarizer=session.provider.send)
    assert view.events[-1].outcome == "done" and "web_search" not in session.provider.summaries[0].prompt.tools


@pytest.mark.parametrize(
    ("marker", "seconds"),
    [
        ({"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}, 43_200),
        ({"cache_control": {"ttl": "1h"}}, 3_600),
    ],
)
def test_a_marker_in_openais_formats_has_its_own_lifetime(marker, seconds):
    [found] = dialects.CHAT.read(shapes.user_blocks("chat", {"type": "text", "text": "Hi.", **marker})).markers
    assert dialects.CHAT.cache_seconds(found) == seconds


def test_a_gateways_binding_error_strips_reasoning_in_the_chat_format(start):
    session = start("chat", window=100_000, host={"thinking": True})
    session.work(2)
    view = session.compactor.prepare(session.host.request)
    retry = session.compactor.record(view, ProviderError(400, "The block is bound to a different conversation."))
    assert "reasoning_content" in str(view.request) and "reasoning_content" not in str(retry.request)


@pytest.mark.parametrize(
    ("message", "overflow"),
    [
        ("prompt is too long: 213,462 tokens > 200,000 maximum", Overflow(200_000, 213_462)),
        ("maximum context length is 8192 tokens. However, you requested 512 output tokens and your prompt contains at "
         "least 7681 input tokens", Overflow(8_192, 0, counts_output=True)),
        ("Too much media: 0 document pages + 101 images > 100", Overflow(in_bytes=True)),
        ("image dimensions exceed max allowed size for many-image requests: 2000 pixels", Overflow(in_bytes=True)),
        ("image exceeds 5 MB maximum", Overflow(in_bytes=True)),
        ("Invalid `signature` in `thinking` block.", None),
    ],
)  # fmt: skip
def test_what_a_refusal_teaches(message, overflow):
    assert refusal(ProviderError(400, {"error": {"message": message}})) == overflow
