import asyncio
import re

import pytest

from ebbtide import Compactor
from tests.control.helpers import Talk, nine_sections_saying, refs_in, shows
from tests.fakes import DIALECTS, Call, Fault, Reply, replies

TOOLS = ("bash", "read", "write")


def touch(talk, name):
    read, write = Call("read", {"path": f"docs/{name}.md"}), Call("write", {"path": f"src/{name}.py", "content": "x"})
    talk.run(Reply(calls=[read]), Reply(calls=[write]), say=f"Try the {name} way.")
    talk.work(name, 3)


def leave(talk, length, say="Try another way.", **options):
    other = talk.fork(length)
    other.host.say(say)
    return other, talk.compactor.branch(other.host.request, talk.host.request, **options)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_what_was_tried_since_the_fork_is_summarised_and_carried_across(compactor, dialect):
    talk = Talk(compactor, dialect, tools=TOOLS, thinking=True)
    talk.work("shared", 3)
    fork = len(talk.host.history)
    touch(talk, "threads")
    talk.provider.summarizer = replies(Reply(nine_sections_saying("Threads deadlock.")))
    other, view = leave(talk, fork, instructions="Mind the locks.", summarizer=talk.provider.send)
    [asked] = (exchange.prompt.text for exchange in talk.provider.summaries)
    assert "threads 2" in asked and "Mind the locks." in asked and "shared 2" not in asked
    assert [event.outcome for event in view.events] == ["done"]
    compactor.branch(other.host.request, talk.host.request, summarizer=talk.provider.send)
    seen = other.work("onward", 2)
    order = ["shared 2", "Threads deadlock.", "Try the threads way.", "changed: src/threads.py", "Try another way."]
    assert sorted(order, key=seen.index) == order and len(talk.provider.summaries) == seen.count("deadlock") == 1
    assert shows(compactor.recall(refs_in(seen)[0]), "threads 1") and compactor.search(other.handle, "threads 1")
    assert "Another branch" not in talk.run()


def test_with_a_dead_summariser_the_trail_crosses(compactor):
    talk = Talk(compactor, tools=TOOLS)
    talk.run()
    touch(talk, "threads")
    talk.provider.faults = [Fault(status=500)] * 5
    other = talk.fork(2)
    request = other.host.say("Again.").request
    view = asyncio.run(compactor.abranch(request, talk.host.request, summarizer=talk.provider.asend))
    assert [event.outcome for event in view.events] == ["degraded"]
    assert "threads 2" in other.run()


def test_files_stay_cumulative_through_branches_and_summaries(compactor):
    talk = Talk(compactor, tools=TOOLS)
    talk.run()
    names = ["threads", "processes", "coroutines"]
    for name in names:
        touch(talk, name)
        talk.summarise()
        talk, _ = leave(talk, 2, say=f"Not {name}.")
    touch(talk, "actors")
    for number in range(3):
        talk.work(f"more{number}", 12)
        talk.summarise()
    seen = talk.run()
    assert "changed: src/coroutines.py, src/processes.py, src/threads.py" in seen
    assert "read: docs/coroutines.md, docs/processes.md, docs/threads.md" in seen
    assert "src/actors.py" in seen and "docs/actors.md" in seen
    [earlier] = re.findall(r'Original: \S+ and \S+ref="(\w+)"', seen)
    assert shows(compactor.recall(refs_in(compactor.recall(earlier))[0]), "processes 1")
    assert all(compactor.search(talk.handle, f"{name} 2: line 29")[0].excerpt.count(f"{name} 2:") for name in names)


def test_any_number_of_excursions_leaves_room(tmp_path):
    main = Talk(Compactor(store=tmp_path, window=12_000), tools=TOOLS)
    for number in range(30):
        main.run(say=f"Step {number}.")
        excursion = main.fork()
        touch(excursion, f"idea{number}")
        main.compactor.branch(main.host.say("Back here.").request, excursion.host.request)
    seen = main.run()
    assert all(f"src/idea{number}.py" in seen for number in range(30))
    assert seen.count("Another branch") < 8


def test_leaving_an_ancestor_carries_nothing(talk):
    talk.work("first", 3)
    assert not talk.compactor.branch(talk.host.request, talk.fork(3).host.request).changed
