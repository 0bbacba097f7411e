"""A history gives the same view in a process that has only the store."""

import json
import subprocess
import sys

from tests.fakes import DIALECTS
from tests.invariants.session import Session, filler

NEWCOMER = """
import json, sys
from ebbtide import Compactor

for store, policy, request in json.load(sys.stdin):
    with Compactor(store=store, policy=policy, window=8_000, clock=lambda: 1_800_000_000) as compactor:
        print(json.dumps(compactor.prepare(request).request))
"""


def test_another_process_gives_the_same_view(tmp_path):
    cases, views = [], []
    for dialect in DIALECTS:
        for policy in "default", "late", "classic", "pi":
            store = str(tmp_path / dialect / policy)
            with Session(store, dialect, window=8_000, policy=policy, host={"thinking": True}) as session:
                session.say("Mend the sea wall.").work_until(2)
                session.use("bash", filler("huge", 60_000), command="dump")
                views.append(session.compactor.prepare(session.host.request).request)
                cases.append((store, policy, session.host.request))
    child = subprocess.run([sys.executable, "-c", NEWCOMER], input=json.dumps(cases), capture_output=True, text=True)
    assert child.stdout.splitlines() == list(map(json.dumps, views)), child.stderr
