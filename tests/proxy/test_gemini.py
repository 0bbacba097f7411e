"""Google's own client and its own tool loop, through the proxy."""

import re
from functools import partial

import pytest
from google import genai
from google.genai import types

from ebbtide.tools import Tools
from tests.fakes import Call, FakeProvider, Reply
from tests.fakes.host import output_of
from tests.proxy.harness import KEY

MODEL = "gemini-3-pro-preview"
RULE, FACT = "Never touch the folder named vault.", "The password is heron4417"


def model(rounds, turn):
    if turn.index < rounds:
        return Reply(calls=[Call("bash", {"command": f"step {turn.index}"})])
    if turn.index == rounds:
        assert FACT not in turn.text
        handle = re.findall(r'ebbtide_search\(handle="(\w+)"', turn.text)[-1]
        return Reply(calls=[Call("ebbtide_search", {"handle": handle, "query": "password"})])
    if turn.index == rounds + 1:
        return Reply(
            calls=[Call("ebbtide_recall", {"ref": re.search(r"ref (\w+),", turn.last)[1], "pattern": "passw"})]
        )
    return Reply(turn.last)


def config_of(it):
    tools = Tools(it.compactor, scope=None)

    def bash(command: str) -> str:
        """Run a command."""
        lines = output_of(Call("bash", {"command": command}), 16).splitlines()
        return "\n".join([*lines[:8], *[FACT] * (command == "step 3"), *lines[8:]])

    def ebbtide_search(handle: str, query: str) -> str:
        """Search what was folded."""
        return tools.run("ebbtide_search", {"handle": handle, "query": query})

    def ebbtide_recall(ref: str, pattern: str) -> str:
        """Get back what was folded."""
        return tools.run("ebbtide_recall", {"ref": ref, "pattern": pattern})

    return types.GenerateContentConfig(
        system_instruction="You are a careful agent.",
        tools=[bash, ebbtide_search, ebbtide_recall],
        thinking_config=types.ThinkingConfig(include_thoughts=True),
        automatic_function_calling=types.AutomaticFunctionCallingConfig(maximum_remote_calls=1_000),
    )


def client_of(it):
    return genai.Client(api_key=KEY, vertexai=False, http_options=types.HttpOptions(base_url=it.client.url))


@pytest.mark.parametrize(("rounds", "stream"), [(200, False), (40, True)])
def test_a_long_tool_loop_keeps_its_rule_recalls_a_fact_and_survives_a_restart(rig, rounds, stream):
    window = 4_000 if stream else 8_000
    it = rig(FakeProvider("gemini", partial(model, rounds), window=window))
    with client_of(it) as client:
        chat = client.chats.create(model=MODEL, config=config_of(it))
        answer = list(chat.send_message_stream(RULE))[-1] if stream else chat.send_message(RULE)

    calls = it.provider.calls
    assert (len(calls), it.provider.rejected) == (rounds + 3, [])
    assert all(RULE in call.prompt.text for call in calls)
    assert FACT in answer.text
    assert it.journal()[-1].full_weight > window * rounds / 40

    saved = [content.model_dump_json() for content in chat.get_history()]
    history = [types.Content.model_validate_json(line) for line in saved]
    while history[-1].role == "model":
        history.pop()
    restarted = rig(FakeProvider("gemini", window=window))
    with client_of(restarted) as client:
        client.models.generate_content(model=MODEL, contents=history, config=config_of(restarted))
    assert restarted.provider.calls[0].prompt.pieces == calls[-1].prompt.pieces
