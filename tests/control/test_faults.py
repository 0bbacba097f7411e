"""Replicas and failing stores, as an agent meets them. The fake provider refuses any view that is invalid."""

import json
import os
import random
import shutil
import tempfile
import time
from functools import partial

import pytest

from ebbtide import NewerStoreError
from ebbtide.core import identity
from tests.control.helpers import Talk, keeps_its_promises, refs_in, weathers
from tests.control.jobs import compactor_at
from tests.store import helpers
from tests.store.helpers import finish, on_a_small_disk, together
from tests.store.test_local import snapshot

start = partial(helpers.start, module="tests.control.jobs")


def test_two_replicas_that_decide_at_once_end_on_one_plan_and_pay_for_one_summary(location, tmp_path):
    reports = together([start("replica", location, tmp_path / name) for name in "ab"])
    assert sorted(report.count("paid") > 0 for report in reports) == [False, True]
    assert reports[0][-1] == reports[1][-1] and reports[0][-1].endswith(" True")


def test_a_replica_killed_during_its_summary_is_taken_over(location, tmp_path):
    heir = start("replica", location, tmp_path / "b")
    with start("replica", location, tmp_path / "a", "hang") as doomed:
        doomed.stdout.readline()
        print(file=doomed.stdin, flush=True)
        assert doomed.stdout.readline() == "paid\n"
        doomed.kill()
    [report] = together([heir])
    assert report[0] == "paid" and report[-1].endswith(" True")


def test_after_kill_9_all_that_was_promised_comes_back_and_the_conversation_goes_on(location):
    moments, promised = random.Random(0), []
    for name in "abcd":
        with start("work_forever", location, name) as agent:
            promised.append(agent.stdout.readline().split())
            time.sleep(moments.uniform(0, 0.1))
            agent.kill()
            promised += [line.split() for line in agent.stdout if line.endswith("\n")]
    with compactor_at(location) as compactor:
        compactor.gc()
        for handle, *refs in promised:
            for ref in refs:
                assert identity.ref(compactor.store.secret(), "", compactor.recall(ref)) == ref
                assert ref in compactor.recall(handle)
        talk = Talk(compactor)
        for number in range(4):
            talk.work(f"d{number}", 20)
        keeps_its_promises(talk)


def test_eight_agents_on_one_store_lose_nothing_and_see_nothing_of_each_other(location):
    names = [f"agent{number}" for number in range(8)]
    reports = together([start("work_with_others", location, name) for name in names])
    with compactor_at(location) as compactor:
        for name, [handle] in zip(names, reports, strict=True):
            assert [other for other in names if compactor.search(handle, other)] == [name]


def test_a_full_disk(tmp_path):
    finish(start("full_disk", tmp_path, wrapper=on_a_small_disk(tmp_path)))


def test_a_read_only_store():
    with tempfile.TemporaryDirectory() as folder:
        finish(start("read_only", folder))


def test_a_deleted_store(tmp_path):
    weathers(Talk(compactor_at(tmp_path / "store")), lambda: shutil.rmtree(tmp_path / "store"), lambda: None)


def truncate(paths, kept):
    for path in filter(os.path.isfile, paths):
        os.truncate(path, int(path.stat().st_size * kept))


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
@pytest.mark.parametrize("pattern", ["*", "index.sqlite*", "*-wal"])
def test_a_truncated_index_is_made_again_from_the_history(tmp_path, pattern, kept):
    weathers(Talk(compactor_at(tmp_path)), lambda: truncate(tmp_path.rglob(pattern), kept), lambda: None)


def test_a_truncated_text_is_reported_and_never_served(tmp_path):
    talk = Talk(compactor_at(tmp_path))
    [ref, *_] = refs_in(talk.work("before", 30))
    truncate(tmp_path.rglob("*.txt"), 0.5)
    assert "is damaged, so it was not searched" in talk.tools.run(
        "ebbtide_search", {"handle": talk.handle, "query": "before"}
    )
    assert f"{ref} is damaged or was deleted. Asking again will not help" in talk.use("recall", ref=ref)


@pytest.mark.parametrize("crash", [False, True])
def test_postgresql_goes_away_and_comes_back(postgres, crash, caplog):
    def recover():
        postgres.start()
        helpers.eventually(compactor.gc)

    with compactor_at(postgres.new_database()) as compactor:
        weathers(Talk(compactor), lambda: postgres.stop(crash), recover)
    assert "cannot be recalled" in caplog.text


def test_a_newer_store_is_left_untouched_and_the_agent_goes_on(tmp_path, caplog):
    with compactor_at(tmp_path) as compactor:
        [ref, *_] = refs_in(Talk(compactor).work("earlier", 30))
    (tmp_path / "ebbtide.json").write_text(json.dumps({"format": 2}))
    before = snapshot(tmp_path)
    with compactor_at(tmp_path) as compactor:
        assert not refs_in(Talk(compactor).work("earlier", 60))
        with pytest.raises(NewerStoreError):
            compactor.recall(ref)
    assert snapshot(tmp_path) == before and "Upgrade ebbtide" in caplog.text
