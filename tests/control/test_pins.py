"""What must stay: pins, and the user's rules."""

import shutil

import pytest

from ebbtide import Compactor, InvalidRequestError, WindowTooSmallError
from ebbtide.tools import VERBS
from tests.control.helpers import Talk, shows
from tests.fakes import DIALECTS, Call, Reply
from tests.fakes.host import output_of

NOTE = "The staging password is in the vault, under ops/42."
LINE = "first 1: line 7 of the output"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("text", [NOTE, LINE])
@pytest.mark.parametrize("folded", [False, True])
def test_pinned_text_is_in_every_view_until_it_is_unpinned(tmp_path, dialect, text, folded):
    talk = Talk(Compactor(store=tmp_path, window=24_000), dialect, thinking=True)
    talk.work("first", 14)
    if folded:
        talk.fold()
    start = len(talk.provider.calls)
    talk.compactor.pin(talk.host.request, text)
    talk.compactor.pin(talk.host.request, text)
    talk.work("second", 50)
    talk.summarise()
    talk.run()
    talk.compactor.undo(talk.handle)
    talk.run()
    assert {call.prompt.text.count(text) for call in talk.provider.calls[start:]} == {1}
    talk.compactor.unpin(talk.host.request, text)
    assert text not in talk.work("third", 2)


def test_pinning_new_text_costs_no_cache_and_outlives_the_process(talk, tmp_path):
    talk.work("first", 3)
    talk.compactor.pin(talk.host.request, NOTE)
    talk.compactor = Compactor(store=tmp_path / "store", window=64_000)
    assert NOTE in talk.work("second", 3) and not talk.provider.rewrites


def test_a_running_process_keeps_its_pins_when_the_store_is_deleted(talk, tmp_path):
    talk.work("first", 3)
    talk.compactor.pin(talk.host.request, NOTE)
    shutil.rmtree(tmp_path / "store")
    assert talk.work("second", 3).count(NOTE) == 1


def test_a_pinned_message_comes_back_from_a_fold_a_snip_or_a_spill(compactor):
    talk = Talk(compactor, only=VERBS)
    talk.work("first", 20)
    talk.fold()
    start = len(talk.host.history)
    talk.work("second", 3)
    talk.use("snip", first=start + 2, last=start + 4, note="Done.")
    seen = talk.work("large", 1, output=lambda call: output_of(call, 1_100))
    assert not any(shows(seen, command) for command in ("first 0", "second 0")) and "large 0: line 500" not in seen
    for number in (2, start + 2, -2):
        compactor.pin(talk.host.request, message=number)
    for then in (lambda: None, lambda: talk.work("third", 12) and talk.fold(), lambda: compactor.undo(talk.handle)):
        then()
        seen = talk.run()
        assert shows(seen, "first 0") and shows(seen, "second 0") and "large 0: line 500" in seen
    compactor.unpin(talk.host.request, message=2)
    assert not shows(talk.run(), "first 0")


def test_one_pinned_line_does_not_bring_its_whole_spill_back_and_is_safe_from_snips(compactor):
    talk = Talk(compactor, only=VERBS)
    talk.work("first", 3)
    talk.work("large", 1, output=lambda call: output_of(call, 3_000))
    for text in (LINE, "large 0: line 1500 of"):
        compactor.pin(talk.host.request, text)
    seen = talk.use("snip", first=2, last=6, note="Done.")
    assert LINE in seen and "large 0: line 1500 of" in seen and "large 0: line 1501 of" not in seen


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_pin_between_a_call_and_its_results_parts_nothing(compactor, dialect):
    talk = Talk(compactor, dialect)
    talk.run(Reply(calls=[Call("bash", {"command": "a"}), Call("bash", {"command": "b"})]))
    compactor.pin(talk.fork(-2).host.request, NOTE)
    assert NOTE in Talk.run(talk.fork())


@pytest.mark.parametrize(
    ("verb", "what", "says"),
    [
        ("pin", {}, "either some text or"),
        ("pin", {"text": " "}, "either some text or"),
        ("pin", {"text": "a", "message": 1}, "either some text or"),
        ("pin", {"message": 2}, "there is no message 2"),
        ("unpin", {"message": 0}, "message 0 is not pinned"),
        ("unpin", {"text": "a"}, "that text is not pinned"),
    ],
)
def test_a_wrong_pin_is_named(talk, verb, what, says):
    talk.run()
    with pytest.raises(InvalidRequestError, match=says):
        getattr(talk.compactor, verb)(talk.host.request, **what)


def test_a_pin_that_cannot_fit_is_refused_and_the_conversation_goes_on(talk):
    talk.work("first", 3)
    with pytest.raises(WindowTooSmallError, match="pinned text"):
        talk.compactor.pin(talk.host.request, "many words " * 50_000)
    assert shows(talk.run(), "first 0")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_rule_and_its_correction_survive_twenty_summaries_that_omit_them(tmp_path, dialect):
    rule = "Fix the importer. Deploy only to   staging-eu, and keep `legacy_id` as it is."
    correction = "I was wrong about the region: it is staging-us."
    talk = Talk(Compactor(store=tmp_path, window=16_000, policy="late"), dialect)
    for number in range(23):
        chatter = f"Now look at part {number}. " + f"Here is some background on part {number}. " * 12
        seen = talk.work(f"part{number}", 10, say={0: rule, 3: correction}.get(number, chatter))
        if number >= 3:
            assert 0 <= seen.find(rule) < seen.find(correction), number
        assert [event.outcome for event in talk.summarise().events if event.level == "autocompact"] == ["done"]
    seen = talk.run()
    assert 0 <= seen.find(rule) < seen.find(correction) and "Scripted summary 22" in seen
