"""What must hold in every framework's own agent loop."""

import pytest

from ebbtide import Policy
from tests.fakes import Fault
from tests.integrations.rigs import Mode, anthropic_runner, langchain_agent, openai_agent, openai_loop, pydantic_agent
from tests.integrations.stage import FACT, PROMPT, RULE, SYSTEM, Errand, bash

WINDOW, SMALL = 16_384, 6_000
MANUAL = {"type": "enabled", "budget_tokens": 1_024}
SYNC, ASYNC, STREAM, ASYNC_STREAM = (False, False), (True, False), (False, True), (True, True)


def cases(*rows):
    def name(rig, api, way):
        return f"{rig.__name__}-{api}-{'async' if way[0] else 'sync'}{'-stream' * way[1]}"

    return pytest.mark.parametrize(
        ("rig", "mode"),
        [pytest.param(rig, Mode(api, *way), id=name(rig, api, way)) for rig, api, *ways in rows for way in ways],
    )


EACH_MODULE = cases(
    (anthropic_runner, "anthropic", SYNC),
    (openai_loop, "responses", SYNC),
    (langchain_agent, "anthropic", SYNC),
    (pydantic_agent, "anthropic", ASYNC),
    (openai_agent, "responses", ASYNC),
)
EACH_WAY = cases(
    (anthropic_runner, "anthropic", SYNC, ASYNC, STREAM, ASYNC_STREAM),
    (openai_loop, "chat", SYNC, STREAM, ASYNC_STREAM),
    (openai_loop, "responses", ASYNC, STREAM, ASYNC_STREAM),
    (langchain_agent, "anthropic", ASYNC, STREAM),
    (langchain_agent, "chat", SYNC),
    (langchain_agent, "responses", ASYNC_STREAM),
    (pydantic_agent, "anthropic", ASYNC_STREAM),
    (pydantic_agent, "chat", SYNC),
    (pydantic_agent, "responses", ASYNC_STREAM),
    (openai_agent, "responses", ASYNC, ASYNC_STREAM),
    (openai_agent, "chat", ASYNC_STREAM),
)
ON_CLAUDE = cases(*((rig, "anthropic", SYNC) for rig in (anthropic_runner, langchain_agent, pydantic_agent)))


def assert_whole(saved, rounds):
    """The framework's own history holds every result to its last line, and no word of ebbtide's."""
    assert all(bash(f"step {n}").splitlines()[-1].encode() in saved for n in range(rounds))
    assert b"was folded" not in saved
    assert b"Scripted summary" not in saved


@EACH_MODULE
def test_200_rounds_in_a_window_that_holds_a_fifth(rig, mode, provider, start):
    provider.agent, provider.window = Errand(200), WINDOW
    saved, shown = rig(mode, start(window=WINDOW), None, PROMPT)

    assert provider.rejected == []
    assert len(provider.calls) == 203
    assert (provider.calls[2].usage.total - provider.calls[1].usage.total) * 200 >= 5 * WINDOW
    assert all(RULE in call.prompt.text and SYSTEM in call.prompt.text for call in provider.calls)
    assert FACT not in provider.agent.view_before_looking
    assert shown.endswith(f"Found: {FACT}.")
    assert len(provider.rewrites) < 40
    assert_whole(saved, 200)

    rig(mode, start(window=WINDOW), saved, "And now?")
    assert provider.rejected == []
    assert provider.calls[-1].prompt.extends(provider.calls[-2].prompt)


@EACH_WAY
def test_usage_anchors_the_count_and_summaries_stay_out_of_sight(rig, mode, provider, start):
    """Tokens are far more than an estimate says, so only the reported usage keeps the requests in the window."""
    provider.agent, provider.window, provider.bytes_per_token = Errand(13, looks_back=False), 2 * SMALL, 1.5
    policy = Policy(early=False, collapse=False, microcompact=False)
    saved, shown = rig(mode, start(window=2 * SMALL, policy=policy), None, PROMPT)

    assert provider.rejected == []
    summary, last = provider.summaries[0], provider.calls[-1]
    assert (summary.request["model"], bool(summary.request.get("stream"))) == (last.request["model"], False)
    assert summary.usage.read > summary.usage.total / 2
    assert "Scripted summary" in last.prompt.text
    assert shown.endswith("Done.")
    assert "Scripted" not in shown
    assert_whole(saved, 13)


@EACH_WAY
def test_an_overflow_is_recovered_from_and_a_restart_keeps_the_prefix(rig, mode, provider, start):
    provider.agent, provider.window = Errand(14, looks_back=False), SMALL
    provider.overflow_in_stream = mode.asynchronous
    saved, shown = rig(mode, start(policy="late"), None, PROMPT)

    assert {error.kind for error in provider.rejected} == {"overflow"}
    assert shown.endswith("Done.")
    assert RULE in provider.calls[-1].prompt.text
    assert_whole(saved, 14)

    rig(mode, start(policy="late"), saved, "And now?")
    assert provider.calls[-1].prompt.extends(provider.calls[-2].prompt)


@EACH_MODULE
def test_the_agent_goes_on_when_its_summaries_fail(rig, mode, provider, start):
    provider.agent, provider.window = Errand(20, looks_back=False), SMALL
    provider.faults += [Fault(status=403, on="summary")] * 20
    _, shown = rig(mode, start(window=SMALL, policy=Policy(record_tokens=1)), None, PROMPT)
    assert (provider.rejected, shown[-5:]) == ([], "Done.")
    assert provider.summaries


@EACH_MODULE
def test_the_compactors_own_summariser_comes_first(rig, mode, provider, start):
    summary = "\n\n".join(f"{n}. A section:\nOur own summariser wrote this part of the summary." for n in range(1, 10))
    provider.agent = Errand(14, looks_back=False)
    policy = Policy(collapse=False, microcompact=False)
    rig(mode, start(window=SMALL, policy=policy, summarizer=lambda _: f"<summary>{summary}</summary>"), None, PROMPT)
    assert provider.summaries == []
    assert "Our own summariser" in provider.calls[-1].prompt.text


@EACH_MODULE
def test_another_model_can_summarise_and_the_system_note_is_sent(rig, mode, provider, start):
    other = "claude-haiku-4-5" if mode.api == "anthropic" else "gpt-5-mini"
    provider.agent = Errand(14, looks_back=False)
    policy = Policy(collapse=False, microcompact=False, summary_model=other, system_note=True)
    rig(mode, start(window=SMALL, policy=policy), None, PROMPT)
    assert provider.rejected == []
    assert {summary.request["model"] for summary in provider.summaries} == {other}
    assert "Scripted summary" in provider.calls[-1].prompt.text
    assert all(call.prompt.text.count("write it down in your reply") == 1 for call in provider.calls)


@ON_CLAUDE
def test_manual_thinking_stays_legal_across_folds(rig, mode, provider, start):
    provider.agent, provider.window = Errand(20, looks_back=False), SMALL
    rig(mode._replace(thinking=MANUAL, claude="claude-haiku-4-5"), start(window=SMALL), None, PROMPT)
    assert provider.rejected == []
    assert provider.rewrites
