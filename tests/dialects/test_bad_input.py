"""What is not a request gets one error, which names the cause and the place."""

import pytest

from ebbtide import Compactor, EbbtideError, InvalidRequestError, LimitError, Policy
from ebbtide.core import limits
from tests.fakes import Host

HELLO = {"role": "user", "content": "Hello."}


@pytest.fixture
def compactor(tmp_path):
    with Compactor(store=tmp_path) as compactor:
        yield compactor


def anthropic(*messages, **fields):
    return {"model": "m", "system": "Be brief.", "messages": [HELLO, *messages], **fields}


def chat(*messages, **fields):
    return {"model": "m", "max_completion_tokens": 9, "messages": [HELLO, *messages], **fields}


BAD = [
    ([HELLO], "not a request: expected a dict, not list"),
    ({"model": "m"}, "not a request: it has no 'messages', 'input' or 'contents'"),
    ({"messages": "Hello."}, "'messages' must be a list"),
    ({"input": 7}, "'input' must be a list"),
    (anthropic("Hello."), "message 1 is not in the anthropic format: .*expected an object, not a string"),
    (anthropic(None), "message 1 .*expected an object, not null"),
    (anthropic({"content": "Hi."}), "message 1 .*it has no 'role'"),
    (anthropic({"role": "robot", "content": "Hi."}), "message 1 .*unknown role 'robot'"),
    (anthropic({"role": "user", "content": 7}), "message 1 .*'content' must be a string or a list, not a number"),
    (anthropic({"role": "user", "content": ["Hi."]}), "message 1 .*'content' holds a string where an object belongs"),
    (anthropic({"role": "user", "content": [{"type": "text", "text": 7}]}), "message 1 .*a string, not a number"),
    (anthropic({"role": "user", "content": [{"type": "tool_result"}]}), "message 1 .*it has no 'tool_use_id'"),
    (anthropic(tools="bash"), "tools are not in the anthropic format: 'tools' must be a list, not a string"),
    (anthropic(system=["Hi."]), "'system' holds a string where an object belongs"),
    (chat({"role": "tool", "content": "Hi."}), "message 1 is not in the chat format: it has no 'tool_call_id'"),
    (chat({"role": "assistant", "tool_calls": {"id": "1"}}), "message 1 .*'tool_calls' must be a list, not an object"),
    (chat({"role": "assistant", "tool_calls": [{"id": "1"}]}), "message 1 .*it has no 'function'"),
    (chat({"role": "user", "content": iter([])}), "message 1: .*an iterator"),
    ({"input": [HELLO, {"type": "message"}]}, "message 1 is not in the responses format: it has no 'role'"),
    ({"contents": [{"parts": "Hi."}]}, "message 0 is not in the gemini format: .*'parts' must be a list"),
    ({"contents": [{"parts": [{"functionCall": "f"}]}]}, "message 0 .*expected an object, not a string"),
]


@pytest.mark.parametrize(("request_", "message"), BAD, ids=[message for _, message in BAD])
def test_the_error_names_the_cause_and_the_place(compactor, request_, message):
    with pytest.raises(InvalidRequestError, match=message):
        compactor.call(pytest.fail, request_)


def test_a_bad_request_does_not_spoil_its_conversation(compactor, dialect):
    host = Host(dialect).say("Hello.")
    good = host.request
    compactor.prepare(good)
    host.history.append({"role": "robot"})
    with pytest.raises(InvalidRequestError):
        compactor.prepare(host.request)
    assert compactor.prepare(good).request is good


def nested(depth):
    value = "bottom"
    for _ in range(depth):
        value = {"deeper": value}
    return value


def call_with(arguments):
    return anthropic(
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": arguments}]}
    )


def circular():
    value = {}
    value["self"] = value
    return value


PAST_A_LIMIT = {
    "200,001 messages are over the limit of 200,000": lambda: anthropic(*[HELLO] * limits.MAX_MESSAGES),
    "100,000,001 characters in one text": lambda: anthropic({**HELLO, "content": "x" * (limits.MAX_TEXT_CHARS + 1)}),
    "nested more than 128 levels": lambda: call_with(nested(100_000)),
    "nested more than 128": lambda: call_with(circular()),
    "more than 128 levels": lambda: anthropic(tools=[{"name": "f", "input_schema": nested(200)}]),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(compactor, message):
    with pytest.raises(LimitError, match=message):
        compactor.prepare(PAST_A_LIMIT[message]())


def test_nesting_within_the_limit_is_read(compactor):
    assert compactor.prepare(call_with(nested(120))).tokens > 120


@pytest.mark.parametrize("arguments", ["[" * 100_000, '{"a":' * 500 + "1" + "}" * 500, "9" * 10_000, '{"cut": "sho'])
def test_whatever_a_model_wrote_as_arguments_is_read_as_text(compactor, arguments):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    request = chat({"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "No."})
    assert compactor.prepare(request, window=1_000_000).request is request


async def _answer_later(request):
    return {}


MISUSES = {
    "needs acall": lambda compactor: compactor.call(_answer_later, anthropic()),
    "unknown purpose 'bogus'": lambda compactor: compactor.prepare(anthropic(), purpose="bogus"),
    "record takes the view": lambda compactor: compactor.record(anthropic(), {}),
    "scope must be a string": lambda compactor: compactor.erase(None),
    "ref must be a string": lambda compactor: compactor.recall(None),
    "handle must be a string": lambda compactor: compactor.search(None, "tide"),
    "expected a dict, not list": lambda compactor: compactor.fallback([1]),
    "expected a dict, not NoneType": lambda compactor: compactor.branch(anthropic(), None),
    "store must be a folder": lambda compactor: Compactor(store=5),
    "tail_rounds cannot be 2.5": lambda compactor: Policy(tail_rounds=2.5),
    "spill_chars cannot be '5'": lambda compactor: Policy(spill_chars="5"),
}


@pytest.mark.parametrize("message", MISUSES)
def test_a_wrong_argument_is_named(compactor, message):
    with pytest.raises(EbbtideError, match=message):
        MISUSES[message](compactor)
