"""What a summariser is asked, which answers count, and the guards around it."""

import asyncio

import pytest

from ebbtide import Policy
from ebbtide.core.effects import Reply as Answer
from ebbtide.levels.summary_text import accept
from tests.fakes import SECTIONS, Fault, Reply, Turn, nine_sections
from tests.invariants.session import filler

SUMMARY = nine_sections(Turn(0, {}, None)).text
BODY = SUMMARY.partition("<summary>")[2].removesuffix("</summary>").strip()


def summarise(session, instructions="", **options):
    return session.compactor.compact(session.host.request, instructions, summarizer=session.provider.send, **options)


def test_the_request_is_a_fork_that_asks_for_nine_sections_and_no_tool(start, dialect):
    session = start(dialect, window=100_000, policy="classic")
    session.work(4)
    before = session.look()
    summarise(session, "Dwell on the mortar.")
    [summary] = session.provider.summaries
    question = summary.prompt.pieces[-1].text
    assert summary.prompt.extends(before) and len(summary.prompt.pieces) == len(before.pieces) + 1
    assert all(f"{number}. {title}:" in question for number, title in enumerate(SECTIONS, 1))
    assert "Call no tool" in question[:60] and "Call no tool" in question[-60:]
    assert "Dwell on the mortar." in question and "follow-up" not in question


def test_the_view_is_boundary_summary_carry_over_and_hook_output(start, dialect):
    seen = []
    hooks = {
        "before_summary": lambda trigger: seen.append(trigger) or "Mind the tide tables.",
        "after_summary": lambda summary: seen.append(summary) or "Memory reloaded.",
    }
    session = start(dialect, policy="classic", **hooks)
    session.use("todowrite", "Noted.", todos=[{"content": "Mix mortar", "status": "pending"}])
    session.work_until(1)
    question, shown = session.provider.summaries[0].prompt.last, session.shown.text
    assert seen == ["auto", BODY]
    assert "Mind the tide tables." in question and "ask no follow-up questions" in question
    places = [shown.index(text) for text in ("A summary (auto) was written at", BODY, "Mix mortar", "Memory reloaded.")]
    assert places == sorted(places) and "Scripted draft" not in shown


def test_hooks_that_raise_stop_nothing(start, caplog):
    def broken(argument):
        raise RuntimeError("a bug in the host")

    session = start(window=100_000, before_summary=broken, after_summary=broken, on_event=broken)
    session.work(15)
    assert summarise(session).events[-1].outcome == "done"
    assert caplog.text.count("RuntimeError: a bug in the host") >= 3


PORTUGUESE = "\n".join(f"## Secção {letter}\nO muro está meio consertado." for letter in "ABCDEFGHI")
QUOTING = f"{BODY}\nThe parser chokes on an <analysis> tag, and on </summary> too."


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        (SUMMARY, BODY),
        (BODY, BODY),
        (f"Here it is.\n{SUMMARY}\nAnything else?", BODY),
        (f"<think>I must write <summary> tags.</think>\n<summary>{BODY}</summary>", BODY),
        (f"<analysis>I must write <summary> tags.</analysis><summary>{BODY}</summary>", BODY),
        (f"<analysis>Draft.</analysis><summary>{QUOTING}</summary>", QUOTING),
        (f"<summary>{QUOTING}</summary>", QUOTING),
        (f"<summary>{PORTUGUESE}</summary>", PORTUGUESE),
    ],
    ids=["tagged", "untagged", "chatty", "thinking", "tag in draft", "tags quoted", "no draft", "translated"],
)
def test_a_summary_is_found_however_a_model_wraps_it(reply, summary):
    assert accept(Answer(reply)) == summary


def test_three_failures_open_the_breaker_across_restarts_and_another_model_resets_it(start):
    session = start("chat", window=8_000, policy="classic")
    session.provider.faults += [Fault(status=500, on="summary")] * 3
    session.work_until(3)
    session.restart()
    session.work_until(2)
    assert len(session.provider.summaries) == 3
    assert sum("no more are tried" in event.reason for event in session.events) == 1
    session.host.fields["model"] = "gpt-5.5"
    session.work_until(1)
    assert session.events[-1].outcome == "done"


def test_a_success_resets_the_breaker_and_other_conversations_have_their_own(start):
    session = start(window=8_000, policy="classic")
    for failures in 2, 2, 3:
        session.provider.faults += [Fault(status=500, on="summary")] * failures
        session.work_until(3)
    assert len(session.provider.summaries) == 9
    session.host.history[1:] = []
    session.work_until(1)
    assert session.events[-1].outcome == "done"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_summariser_that_leads_back_to_ebbtide_triggers_no_second_summary(start, is_async):
    session = start(window=100_000, policy="classic")
    session.work(30, tool="refund")
    compactor, provider, request = session.compactor, session.provider, session.host.request
    if is_async:
        asyncio.run(compactor.acall(lambda r: compactor.acall(provider.asend, r, window=4_000), request, window=16_000))
    else:
        compactor.compact(request, summarizer=lambda r: compactor.call(provider.send, r, window=4_000))
    first = provider.summaries[0].prompt
    assert filler("step-1", 1_500) in first.text and first.text.count("[ebbtide summary request]") == 1


@pytest.mark.parametrize(
    ("words", "purpose"),
    [
        ("Your task is to write a detailed summary of the conversation so far.", "turn"),
        ("[ebbtide summary request] From another process.", "turn"),
        ("Wrap up.", "summary"),
    ],
)
def test_a_clients_own_summary_request_is_only_fitted(start, words, purpose):
    session = start(window=100_000, policy="classic")
    session.work(30, tool="refund")
    session.answer()
    session.say(words)
    session.compactor.call(session.provider.send, session.host.request, window=8_000, purpose=purpose)
    assert session.provider.summaries == [] and session.shown.tokens < 8_000 and session.shown.last == words


def test_a_summariser_with_a_smaller_window_gets_chunks_that_each_build_on_the_last(start, dialect):
    session = start(dialect, window=100_000, policy="classic")
    session.work(40, tool="refund")
    session.provider.window = 6_000
    assert summarise(session).events[-1].outcome == "done"
    chunks = [summary.prompt.text for summary in session.provider.summaries if summary.usage]
    assert all(f"Scripted summary {n}" in chunk for n, chunk in enumerate(chunks[1:])) and len(chunks) > 2
    assert all(f"make step-{step}\n" in "".join(chunks) for step in range(1, 41))
    assert f"Scripted summary {len(chunks) - 1}" in session.look().text


def test_another_model_gets_a_transcript_and_no_tools(start, dialect):
    session = start(dialect, window=100_000, policy=Policy(summary_model="small-model"), host={"thinking": True})
    session.work(15)
    summarise(session)
    [summary] = session.provider.summaries
    assert summary.request["model"] == "small-model" and summary.prompt.tools == []
    assert "make step-1\n" in summary.prompt.text and "Thinking over" not in summary.prompt.text


def test_pi_cuts_results_to_two_thousand_characters_and_keeps_a_long_tail(start):
    session = start("chat", window=200_000, policy="pi")
    session.work_until(1, size=40_000)
    [summary] = session.provider.summaries
    assert session.provider.calls[-2].usage.total > 170_000
    assert summary.prompt.text.count("step-1 line") * 50 < 2_100
    assert 15_000 < session.shown.tokens < 35_000


def test_a_note_on_a_fold_is_written_from_the_originals(start):
    note = {"summarizer": lambda turn: Reply("<summary>The wall is sound.</summary>")}
    session = start(policy=Policy(fold_notes=True), fake=note)
    session.use("bash", filler("first", 1_500), command="survey")
    session.work_until(1)
    assert filler("first", 1_500) in session.provider.summaries[0].prompt.text
    assert "The wall is sound." in session.shown.text


def test_an_async_summariser_in_a_sync_call_fails_without_a_stray_coroutine(start):
    session = start(window=100_000)
    session.work(15)
    view = session.compactor.compact(session.host.request, summarizer=session.provider.asend)
    assert view.events[0].outcome == "failed" and "needs acall" in view.events[0].reason


def test_a_manual_compaction_folds_into_the_tail_when_little_comes_before_it(start):
    session = start(window=200_000, policy="late")
    session.work(1, 50)
    session.work(10, 3_000)
    before = session.compactor.prepare(session.host.request).tokens
    assert summarise(session).tokens < before / 2
