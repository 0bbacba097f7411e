"""Every control in a seeded random order: views stay valid, pins stay in view, and nothing is lost."""

import random
from contextlib import suppress

import pytest

from ebbtide import Compactor, RecallError
from ebbtide.tools import VERBS
from tests.control.helpers import Talk, keeps_its_promises
from tests.fakes import DIALECTS


@pytest.mark.parametrize("seed", range(4))
def test_controls_in_any_order(tmp_path, seed):
    chance, pinned = random.Random(seed), []
    options = {"store": tmp_path, "window": 24_000, "policy": chance.choice(["default", "late", "classic"])}
    talk = Talk(Compactor(**options), DIALECTS[seed % 4], thinking=True, only=VERBS)
    talk.work("first", 40)

    def pin():
        text = chance.choice([f"Note {chance.random()}.", f"{chance.choice(talk.commands)}: line 7 of"])
        if text not in pinned:
            talk.compactor.pin(talk.host.request, text)
            pinned.append(text)

    def snip():
        first = chance.randrange(len(talk.host.history))
        talk.use("snip", first=first, last=first + chance.randrange(20), note="Finished.")

    def excursion():
        other = talk.fork()
        other.work(f"aside {chance.random()}", 3, say="An aside.")
        talk.compactor.branch(talk.host.say("Back here.").request, other.host.request)

    def restart():
        talk.compactor.close()
        talk.compactor = Compactor(**options)

    actions = [
        *(pin, snip, excursion, restart, talk.fold, talk.summarise),
        lambda: pinned and talk.compactor.unpin(talk.host.request, pinned.pop(chance.randrange(len(pinned)))),
        lambda: talk.compactor.undo(talk.handle),
        lambda: talk.compactor.correct(talk.handle, "Corrected."),
        lambda: talk.use("compact"),
    ]
    for number in range(20):
        for action in chance.choices(actions, k=2):
            with suppress(RecallError):  # there is nothing to undo or to correct
                action()
        seen = talk.work(f"step{number}", chance.randrange(8))
        assert [text for text in pinned if text not in seen] == []
    talk.fold()
    keeps_its_promises(talk)
