"""Whatever is cut, the provider accepts the request. The strict fake is the judge."""

import json
import re

import pytest

from ebbtide import Policy
from tests.fakes import Call, Reply, shapes
from tests.invariants.session import filler


def pair(step):
    return [(Call("bash", {"command": f"job-{step}{side}"}), filler(f"out-{step}{side}", 900)) for side in "ab"]


@pytest.mark.parametrize("tail", range(1, 6))
def test_calls_and_results_stay_or_go_together_at_every_cut_twice_over(start, dialect, tail):
    session = start(dialect, window=100_000, policy=Policy.named("late", tail_rounds=tail, carry=("words",)))
    for batch in range(2):
        for step in range(6):
            session.use_all(pair(f"{batch}.{step}"), searches=step % 2)
        session.compactor.compact(session.host.request)
        kinds = [piece.kind for piece in session.look().pieces]
        assert kinds.count("call") == kinds.count("result") == 2 * tail
        assert next(m["role"] for m in session.sent if m.get("role") != "system") == "user"


def test_a_call_that_has_no_result_yet_stays_for_its_result(start, dialect):
    session = start(dialect, window=100_000)
    session.work(15)
    response, wire = session.call(Reply("", [Call("bash", {"command": "slow"})])), session.host.wire
    session.host.history += wire.said(response)
    session.compactor.compact(session.host.request, summarizer=session.provider.send)
    assert session.done("autocompact")
    session.host.history += wire.results([(id, name, "At last.") for id, name, _ in wire.calls(response)])
    assert [(piece.kind, piece.text) for piece in session.look().newest] == [("result", "At last.")]


@pytest.mark.parametrize("manual", [False, True])
def test_a_late_result_of_a_folded_call_is_quoted(start, manual):
    session = start(window=8_000)
    session.use("bash", "Started.", command="serve")
    [running] = session.host.history[-1]["content"]
    running["status"] = "running"
    session.work_until(2)
    session.host.history[-1]["content"].append({**running, "status": "completed", "content": "The server stopped."})
    if manual:
        session.compactor.compact(session.host.request)
    assert "The server stopped." in session.look().text
    session.work(3)


@pytest.mark.parametrize("thinking", [True, "manual"])
def test_reasoning_is_never_edited_or_reordered_and_goes_once(start, dialect, thinking):
    session = start(dialect, window=8_000, host={"thinking": thinking})
    session.work_until(3)
    session.work(2)
    gone, previous = set(), []
    for call in session.provider.calls:
        thoughts = [piece.text for piece in call.prompt.pieces if piece.kind == "thinking"]
        steps = [int(re.fullmatch(r"Thinking over step (\d+)\.", thought)[1]) for thought in thoughts]
        assert steps == sorted(set(steps)) and gone.isdisjoint(steps)
        gone, previous = gone | (set(previous) - set(steps)), steps
    assert gone and previous


def test_thinking_bound_to_another_system_prompt_is_stripped_once(start):
    session = start(window=100_000, host={"thinking": True})
    session.work(3)
    session.host.fields["system"] = "You are another agent."
    session.work(3)
    [refused] = session.provider.rejected
    assert "bound to a different conversation" in str(refused)
    assert [piece.kind for piece in session.shown.pieces].count("thinking") == 2
    session.provider.exchanges.clear()


def test_one_prompt_and_two_hundred_rounds_are_folded_inside_the_turn(start, dialect):
    session = start(dialect)
    session.work(200, 700)
    assert session.provider.rejected == []
    assert len(session.done("collapse", "autocompact")) >= 3
    assert all("Mend the sea wall." in call.prompt.text for call in session.provider.calls)


@pytest.mark.parametrize("offset", range(4))
def test_a_preview_never_splits_a_character(start, offset):
    session = start()
    original = "x" * offset + "🌊👩‍👩‍👧" * 20_000
    session.use("bash", original, command="waves")
    assert "\ufffd" not in session.look().text and session.done("spill")
    assert session.can_get(original)


def test_a_lone_surrogate_is_stored_as_it_is_and_never_written_into_a_view(start, dialect):
    session = start(dialect)
    original = "half \ud83c of an emoji\n" * 5_000
    session.use("bash", original, command="cat broken")
    session.work_until(1)
    session.restart()
    session.look().text.encode()
    assert session.can_get(original)


def test_call_arguments_are_whole_or_gone(start, dialect):
    session = start(dialect, window=8_000)
    body = filler("body", 5_000)
    session.use("write", "Written.", file_path="/repo/long.txt", content=body)
    session.work_until(3)
    for call in session.provider.calls:
        for piece in call.prompt.pieces:
            if piece.kind == "call" and piece.text.startswith("write"):
                assert json.loads(piece.text.removeprefix("write"))["content"] == body
    assert body in session.shown.text or 'shown="whole"' not in session.shown.text
    assert session.can_get(body)


def test_protocol_state_outlives_folds_in_its_own_role(start):
    session = start(window=8_000)
    change = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "grep"}}
    added = {"role": "system", "content": [change]}
    removed = {"role": "system", "content": [{**change, "type": "tool_removal"}]}
    standing = shapes.lasting_message("anthropic", "Be brief.")
    passing = {"role": "system", "content": "It is noon.", "clear_at": "next_user_message"}
    for message in added, standing, removed, passing, standing, added:
        session.work(1)
        session.host.history.append(message)
    session.work_until(3)
    assert [message for message in session.sent if message["role"] == "system"] == [added, removed, standing, added]


def test_the_providers_own_compaction_is_counted_and_kept(start):
    session = start(policy="late")
    session.work(20)
    before = session.shown.tokens
    checkpoint = {"type": "compaction", "content": "The wall is half mended."}
    session.host.history[-2]["content"].insert(0, checkpoint)
    assert session.compactor.prepare(session.host.request).tokens < before / 4
    session.work_until(2)
    assert [block for message in session.sent for block in message["content"]].count(checkpoint) == 1


def test_a_note_never_comes_between_a_system_message_and_the_reply(start):
    session = start()
    session.host.history.append(shapes.lasting_message("anthropic", "Be brief."))
    session.compactor.pin(session.host.request, "High water is at noon.")
    session.work(2)
    assert [message["role"] for message in session.sent[:4]] == ["user", "user", "system", "assistant"]
