"""Agents that the fault tests run in other processes: `python -m tests.control.jobs NAME ARGUMENT...`."""

import itertools
import os
import sys
import time

from ebbtide import Compactor
from tests.control.helpers import Talk, keeps_its_promises, weathers
from tests.fakes import nine_sections
from tests.store.helpers import fill_disk, set_mode, wait_for_the_others


def compactor_at(location, **options):
    return Compactor(store=location, window=16_000, **options)


def work_forever(location, name):
    talk = Talk(compactor_at(location, on_event=lambda event: print(event.handle, *event.refs, flush=True)))
    for number in itertools.count():
        talk.work(f"{name}{number}", 20)


def work_with_others(location, name):
    """All begin with the same rounds, and then part."""
    talk = Talk(compactor_at(location))
    wait_for_the_others()
    talk.work("shared", 30)
    talk.work(name, 30, say=name)
    talk.compactor.gc()
    keeps_its_promises(talk)
    print(talk.handle)


def replica(location, tmp_path, hang=""):
    """Meet a history that needs a summary."""

    def summarise(turn):
        print("paid", flush=True)
        time.sleep(3600 if hang else 0.3)
        return nine_sections(turn)

    talk = Talk(Compactor(store=tmp_path, policy="late"))
    talk.work("step", 40)
    talk.provider.summarizer = summarise
    compactor = compactor_at(location, policy="classic", summarizer=talk.provider.send)
    wait_for_the_others()
    view = compactor.prepare(talk.host.request)
    print(view.handle, "Scripted summary" in str(view.request))


def full_disk(disk):
    filler = f"{disk}/filler"
    weathers(Talk(compactor_at(f"{disk}/store")), lambda: fill_disk(filler), lambda: os.unlink(filler))


def read_only(location):
    with compactor_at(location) as before:
        Talk(before).work("earlier", 30)  # which also imports all that is needed, while it can be read
    set_mode(location, 0o700)
    if os.geteuid() == 0:
        os.setuid(os.stat(location).st_uid)
    weathers(Talk(compactor_at(location)), lambda: set_mode(location, 0o500), lambda: set_mode(location, 0o700))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
