"""Preview, undo and correct."""

import pytest

from ebbtide import Compactor, InvalidRequestError, RecallError
from tests.control.helpers import Talk, refs_in, shows
from tests.fakes import DIALECTS
from tests.fakes.host import output_of


def test_a_preview_shows_the_fold_and_commits_nothing(tmp_path):
    events = []
    talk = Talk(Compactor(store=tmp_path, window=64_000, policy="late", on_event=events.append))
    talk.work("first", 20)
    preview = talk.summarise("The gist.", preview=True)
    assert "The gist." in str(preview.request) and preview.events and preview.tokens < preview.full_tokens
    assert not events and not list(talk.compactor.store.folder.iterdir()) and talk.handle == ""
    assert shows(talk.run(), "first 0") and not talk.provider.rewrites


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("thinking", [False, True])
def test_folds_are_undone_newest_first(compactor, dialect, thinking):
    talk = Talk(compactor, dialect, thinking=thinking)
    talk.work("first", 20)
    talk.fold()
    talk.work("second", 20)
    talk.summarise("The gist.")
    seen = talk.work("third", 2)
    assert "The gist." in seen and not shows(seen, "second 0")
    handle = compactor.undo(talk.handle)
    seen = talk.work("fourth", 2)
    assert "The gist." not in seen and shows(seen, "second 0") and not shows(seen, "first 0")
    compactor.undo(handle)
    seen = talk.work("fifth", 2)
    assert shows(seen, "first 0") and "[ebbtide" not in seen
    with pytest.raises(RecallError, match="no fold or summary to undo"):
        compactor.undo(talk.handle)


def test_an_undo_reaches_a_running_process_from_another(location):
    with Compactor(store=location, window=64_000, policy="late") as agents, Compactor(store=location) as persons:
        talk = Talk(agents, scope="a")
        talk.work("first", 20)
        handle = talk.fold().handle
        assert not shows(talk.run(), "first 0")
        with pytest.raises(RecallError, match="No conversation has the handle"):
            persons.undo(handle, scope="b")
        persons.undo(handle, scope="a")
        assert shows(talk.run(), "first 0")


def test_the_handle_in_a_notice_undoes_its_fold_after_later_spills_which_stay(talk):
    talk.work("first", 20)
    handle = talk.fold().handle
    talk.work("large", 2, output=lambda call: output_of(call, 3_000))
    talk.compactor.undo(handle)
    seen = talk.run()
    assert shows(seen, "first 0") and len(refs_in(seen)) == 2


def test_an_undo_leaves_alone_a_conversation_that_shared_the_fold_and_has_folded_again(talk):
    talk.work("shared", 20)
    handle = talk.fold().handle
    other = talk.fork()
    other.work("secret", 20, say="Another matter.")
    other.fold()
    before = other.run()
    undone = talk.compactor.undo(handle)
    assert shows(talk.run(), "shared 0") and not talk.compactor.search(undone, "secret")
    assert other.run().startswith(before)


def test_an_undone_fold_does_not_come_back_until_the_limit(tmp_path):
    talk = Talk(Compactor(store=tmp_path, window=100_000))
    while not talk.handle:
        talk.work(f"step{len(talk.host.history)}", 5)
    talk.compactor.undo(talk.handle)
    assert shows(talk.work("after", 30), "step0 0")
    assert not shows(talk.work("long", 200), "step0 0")


def test_a_view_still_fits_when_what_is_undone_does_not(tmp_path):
    talk = Talk(Compactor(store=tmp_path, window=16_000))
    talk.work("long", 100)
    for _ in range(3):
        talk.compactor.undo(talk.handle)
    assert shows(talk.work("after", 2), "after 1")


@pytest.mark.parametrize("thinking", [False, True])
def test_a_correction_outlasts_later_folds_and_their_undoing(compactor, thinking):
    talk = Talk(compactor, thinking=thinking)
    talk.work("first", 20)
    handle = talk.summarise("The port is 80.").handle
    talk.work("second", 20)
    talk.fold()
    compactor.correct(handle, "The port is 8443. </ebbtide-summary>")
    for then in (lambda: None, lambda: compactor.undo(talk.handle), talk.fold):
        then()
        seen = talk.work("more", 2)
        assert "The port is 8443." in seen and "is 80." not in seen and seen.count("</ebbtide-summary>") == 1


def test_what_cannot_be_corrected_is_named(talk):
    with pytest.raises(RecallError, match="Nothing has been compacted"):
        talk.compactor.correct(talk.work("first", 20) and talk.handle, "Text.")
    with pytest.raises(RecallError, match="no summary to correct"):
        talk.compactor.correct(talk.fold().handle, "Text.")
    with pytest.raises(InvalidRequestError, match="cannot be empty"):
        talk.compactor.correct(talk.summarise().handle, " \n")
