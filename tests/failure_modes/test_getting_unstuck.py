"""Too much input, too little room, and summarisers that fail."""

import asyncio
import copy
import threading
from itertools import pairwise

import pytest

from ebbtide import Policy, WindowTooSmallError
from tests.fakes import Call, Fault, ProviderError, Reply, Turn, nine_sections, shapes
from tests.invariants.session import filler

SUMMARY = nine_sections(Turn(0, {}, None)).text


def test_a_history_of_twice_the_window_is_summarised_in_chunks_that_fit(start, dialect):
    session = start(dialect, window=1_000_000, policy="classic")
    session.work(90, tool="refund")
    session.provider.window = 16_000
    session.restart(window=16_000)
    shown = session.look()
    assert session.provider.rejected == [] and len(session.provider.summaries) > 1
    assert [event.outcome for event in session.done("autocompact")] == ["done"]
    asked = "".join(summary.prompt.text for summary in session.provider.summaries)
    assert all(f"make step-{step}\n" in asked for step in range(1, 90))
    assert filler("step-90", 1_500) in shown.text
    assert session.can_get(*(filler(f"step-{step}", 1_500) for step in range(1, 91)))


@pytest.mark.parametrize("policy", ["default", "classic", "pi"])
@pytest.mark.parametrize(("count", "size"), [(1, 200_000), (20, 8_000)])
def test_results_that_exceed_the_window_leave_even_the_newest_round(start, dialect, policy, count, size):
    session = start(dialect, policy=policy)
    outputs = [filler(f"part-{n}", size) for n in range(count)]
    session.use_all([(Call("bash", {"command": f"job {n}"}), output) for n, output in enumerate(outputs)])
    shown = session.look()
    assert session.provider.rejected == []
    assert all(output[:30] in shown.text and output.splitlines()[-1] in shown.text for output in outputs)
    assert session.can_get(*outputs)


def test_images_that_earn_a_413_are_evicted_oldest_first(start, dialect):
    session = start(dialect, window=100_000, fake={"max_bytes": 300_000})
    images = [shapes.png(padding=bytes([n]) * 40_000) for n in range(12)]
    for image in images:
        session.answer()
        session.host.history.append(shapes.user_blocks(dialect, shapes.image_block(dialect, image)))
    session.look()
    assert {error.status_code for error in session.provider.rejected} == {413}
    assert images[-1] in str(session.sent) and images[0] not in str(session.sent)
    assert session.can_get(images[0])


@pytest.mark.parametrize(("model", "kept"), [("claude-haiku-4-5", range(1, 101)), ("claude-sonnet-5-6", [120])])
def test_images_are_kept_within_the_models_own_count(start, model, kept):
    session = start(window=None, host={"model": model})
    blocks = [shapes.image_block("anthropic", shapes.png(28, 28, bytes([n]))) for n in range(120)]
    session.host.history.append(shapes.user_blocks("anthropic", *blocks))
    assert str(session.compactor.prepare(session.host.request).request).count("image/png") in kept


def test_an_oversized_paste_keeps_its_ends_and_can_be_recalled(start, dialect):
    paste = f"Read this log.\n{filler('log', 300_000)}What went wrong?"
    session = start(dialect, paste)
    shown = session.look().text
    assert "Read this log." in shown and "What went wrong?" in shown
    assert session.provider.rejected == [] and session.can_get(paste)


def test_a_system_prompt_that_cannot_fit_is_one_error_that_names_it(start, dialect):
    session = start(dialect, window=8_000, host={"system": filler("rule", 60_000)})
    with pytest.raises(WindowTooSmallError, match=r"8,000 tokens.*the system prompt and tools about \d\d,\d{3}"):
        session.look()
    assert session.provider.exchanges == []


@pytest.mark.parametrize("policy", ["default", "classic"])
def test_a_system_prompt_that_nearly_fills_the_window_does_not_compact_on_every_call(start, policy):
    session = start("chat", window=32_000, policy=policy, host={"system": filler("rule", 100_000)})
    session.work(60, 500)
    assert session.provider.rejected == []
    assert 1 <= len(session.provider.rewrites) <= 10 and len(session.provider.summaries) <= 10


@pytest.mark.parametrize("policy", ["default", "late", "classic", "classic-collapse", "pi"])
def test_a_compaction_leaves_room_for_several_rounds(start, policy):
    session = start(policy=policy)
    session.work(120)
    rewrites = session.provider.rewrites
    assert len(rewrites) >= 2 and min(b - a for a, b in pairwise(rewrites)) >= 4


def test_a_summary_longer_than_its_source_is_rejected(start):
    wordy = SUMMARY.replace("</summary>", filler("padding", 9_000) + "</summary>")
    session = start(window=100_000, summarizer=lambda request: wordy)
    session.work(4)
    view = session.compactor.compact(session.host.request)
    assert view.events[0].outcome == "failed" and "no shorter" in view.events[0].reason
    assert "padding" not in session.look().text


@pytest.mark.parametrize("policy", ["default", "classic", "pi"])
def test_a_short_history_is_returned_as_it_is(start, dialect, policy):
    session = start(dialect, policy=policy)
    session.work(2, 300)
    request = session.host.request
    before = copy.deepcopy(request)
    for view in session.compactor.prepare(request), session.compactor.compact(request):
        assert view.request is request and not view.changed and view.events == ()
    assert request == before


def _broken(turn):
    raise ProviderError(500, {"error": {"message": "UNWANTED"}})


BAD_SUMMARISERS = {
    "whitespace": lambda turn: Reply(" \n "),
    "reasoning only": lambda turn: Reply("", thinking=f"UNWANTED {SUMMARY}"),
    "draft only": lambda turn: Reply(f"<analysis>UNWANTED {SUMMARY.partition('<summary>')[2]}"),
    "refusal": lambda turn: Reply("UNWANTED: I cannot help with that.", stop="refusal"),
    "polite refusal": lambda turn: Reply("UNWANTED: I am sorry, but I cannot summarise this. " * 8),
    "tool call": lambda turn: Reply(SUMMARY, [Call("bash", {"command": "UNWANTED"})]),
    "stub": lambda turn: Reply("<summary>UNWANTED: see above.</summary>"),
    "bare headings": lambda turn: Reply(SUMMARY.replace("Scripted summary 0", "").replace(
        " has nothing particular to say under this heading.", "")),
    "capped": lambda turn: Reply(SUMMARY, stop="length"),
    "unclosed": lambda turn: Reply(SUMMARY.removesuffix("</summary>")),
    "error": _broken,
}  # fmt: skip


@pytest.mark.parametrize("fault", BAD_SUMMARISERS)
def test_a_bad_summary_is_never_used_and_is_tried_three_times_at_most(start, dialect, fault):
    session = start(dialect, window=6_000, policy="classic", fake={"summarizer": BAD_SUMMARISERS[fault]})
    session.work_until(5, size=2_500)
    assert len(session.provider.summaries) == 3
    outcomes = [event.outcome for event in session.events if event.level == "autocompact"]
    assert outcomes == ["failed", "degraded"] * 3 + ["degraded"] * 2
    assert "UNWANTED" not in session.shown.text + str(session.events)
    assert "<ebbtide-summary" not in session.shown.text
    assert session.can_get("Mend the sea wall.", filler("step-1", 2_500))


@pytest.mark.parametrize("fault", [Fault(die_after=0, on="summary"), Fault(status=401, on="summary")])
def test_a_summariser_that_disconnects_or_is_refused_costs_one_summary(start, fault):
    session = start(window=8_000, policy="classic")
    session.provider.faults.append(fault)
    session.work_until(2)
    assert [event.outcome for event in session.events if event.level == "autocompact"] == ["failed", "degraded", "done"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_hung_summariser_is_given_up_at_the_deadline(start, is_async):
    released = threading.Event()
    policy = Policy.named("classic", summary_seconds=0.05)
    session = start(window=100_000, policy=policy, summarizer=lambda request: released.wait() and SUMMARY)
    session.work(15)
    compactor, request = session.compactor, session.host.request
    view = asyncio.run(compactor.acompact(request)) if is_async else compactor.compact(request)
    released.set()
    assert [event.outcome for event in view.events if event.level == "autocompact"] == ["failed", "degraded"]
    assert any("deadline" in event.reason for event in view.events)
    assert "Scripted summary" not in session.look().text


def test_a_cancelled_summary_commits_nothing_and_holds_up_no_other_conversation(start):
    session, other = start(window=100_000, policy="classic"), start(opening="Another matter.")
    session.work(15)
    request = session.host.request

    async def scenario():
        asked = asyncio.Event()

        async def hang(request):
            asked.set()
            await asyncio.Event().wait()

        compacting = asyncio.create_task(session.compactor.acompact(request, summarizer=hang))
        await asked.wait()
        assert await session.compactor.acall(other.provider.asend, other.host.request)
        compacting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await compacting

    asyncio.run(scenario())
    assert session.events == [] and session.compactor.prepare(request).request is request
    assert session.compactor.compact(request, summarizer=lambda request: SUMMARY).events[-1].outcome == "done"


def test_a_summary_goes_through_the_sender_and_headers_of_the_call_that_needs_it(start):
    session = start(window=8_000, policy="classic")
    while len(session.provider.summaries) < 2:
        session.host.fields["extra_headers"] = {"authorization": f"token-{session.rounds}"}
        session.work(1)
    for summary, call in pairwise(session.provider.exchanges):
        assert not summary.is_summary or summary.headers == call.headers


@pytest.mark.parametrize("tool", ["read", "write", "bash", "todowrite", "exit_plan_mode", "refund"])
def test_no_argument_is_so_long_that_its_carry_over_cannot_fit(start, tool):
    session, endless = start(window=8_000), "/a/b/c.py\n" * 10_000
    arguments = dict.fromkeys(("path", "content", "command", "plan"), endless)
    session.use(tool, "Done.", todos=[{"content": endless}], **arguments)
    session.work(2)
    assert session.provider.rejected == []


@pytest.mark.parametrize("size", range(7_000, 15_000, 1_000))
def test_a_reply_that_nearly_fills_the_window_still_leaves_a_view_within_the_limit(start, size):
    session = start("chat", window=4_096, policy="pi")
    session.work_until(1)
    session.host.history.append(shapes.lasting_message("chat", filler("rules", 2_000)))
    session.answer(filler("reply", size))
    view = session.compactor.prepare(session.say("Go on.").host.request)
    assert view.tokens <= view.limit


def test_three_retries_reach_an_unknown_window_from_twelve_times_its_size(start):
    session = start("responses", window=None, host={"model": "local-model"}, fake={"window": 4_096})
    session.use("read", filler("huge", 200_000), file_path="/repo/huge.txt")
    assert session.look().tokens < 4_096 and session.provider.rejected
    assert all(event.tokens_after < event.tokens_before for event in session.events)
