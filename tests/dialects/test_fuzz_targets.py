"""The fuzzers' checks, on seeded mutations and on each kind of input that they have found a fault with."""

from importlib import import_module
from random import Random

import pytest

from ebbtide import Compactor, InvalidRequestError, Policy
from ebbtide.core.text import shorten
from fuzz import TARGETS
from fuzz.mutation import mutated
from tests.fakes import Host


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_mutations_pass(name):
    target, random = import_module(f"fuzz.{name}"), Random(0)
    for seed in target.seeds():
        for data in seed, *(mutated(seed, random) or seed for _ in range(5)):
            target.check(data)


def test_an_empty_text_is_short_enough_for_any_budget():
    assert shorten("", -5) == ""


@pytest.mark.parametrize(
    "answer", [{"content": [7]}, {"choices": [{"message": {"content": 7}}]}, {"output": 7}, {"candidates": 7}, [], None]
)
def test_a_malformed_answer_is_a_failed_summary(start, dialect, answer):
    session = start(dialect, window=100_000)
    session.work(12)
    view = session.compactor.compact(session.host.request, summarizer=lambda request: answer)
    assert [(event.level, event.outcome) for event in view.events] == [("autocompact", "failed"), ("collapse", "done")]


@pytest.mark.parametrize(
    ("dialect", "setting"), [("gemini", "generationConfig"), ("responses", "text"), ("anthropic", "output_config")]
)
def test_a_malformed_setting_is_left_for_the_provider_to_name(start, dialect, setting):
    session = start(dialect, window=100_000)
    session.work(12)
    view = session.compactor.compact({**session.host.request, setting: "odd"}, summarizer=pytest.fail)
    assert view.request[setting] == "odd" and "malformed" in view.events[0].reason


@pytest.mark.parametrize(
    "usage", [{"iterations": 7}, {"server_tool_use": 7}, {"input_tokens": 10**400}, {"input_tokens": "7"}, 7]
)
def test_malformed_usage_is_no_anchor(start, usage):
    session = start()
    view = session.compactor.prepare(session.host.request)
    session.compactor.record(view, {"usage": usage})
    assert session.compactor.prepare(session.host.request).tokens == view.tokens


def test_the_system_note_joins_each_form_of_geminis_system_instruction(tmp_path):
    request = Host("gemini").say("Hello.").request
    with Compactor(store=tmp_path, policy=Policy(system_note=True)) as compactor:
        for form in "Be brief.", {"parts": {"text": "Be brief."}}, {"parts": [{"text": "Be brief."}]}:
            first, note = compactor.prepare({**request, "systemInstruction": form}).request["systemInstruction"][
                "parts"
            ]
            assert first == {"text": "Be brief."} and "write it down" in note["text"]
        with pytest.raises(InvalidRequestError, match="'parts' must be a list, not a number"):
            compactor.prepare({**request, "systemInstruction": {"parts": 7}})
