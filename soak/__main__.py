"""python -m soak [CALLS]: exits with 1 if anything was invalid, oversized, crossed, lost or leaked."""

import itertools
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from pathlib import Path

from bench.timing import table
from ebbtide.store import open_store
from soak.conversations import ATTEMPT_HEADER, Conversation, Referee
from soak.fleet import Fleet
from tests.fakes import FakeServer
from tests.postgres import Postgres
from tests.proxy.harness import Client, events_of

CONVERSATIONS, WINDOW, AT_ONCE, STAGES = 200, 8_000, 8, 10
MOST_ATTEMPTS = 50
LEAK = 1.25
"""The old proxy leaks if it is so much larger than the young one, which holds the same conversations."""
FAULTS = (
    "invalid requests",
    "oversized requests",
    "wrong answers",
    "crossed conversations",
    "refs that cannot be recalled",
    "results neither in view nor recalled",
    "warnings and errors in the logs",
    "memory leaks",
)


class Soak:
    def __init__(self, conversations, referee, fleet):
        self.conversations, self.referee, self.fleet = conversations, referee, fleet
        self.attempts = itertools.count()

    def call(self, conversation):
        """One model call, sent again as a client would while a proxy is away."""
        stream = len(conversation.results) % 2 == 1
        for _ in range(MOST_ATTEMPTS):
            attempt = f"{conversation.number} {next(self.attempts)}"
            client = Client(self.fleet.url_for(conversation.tenant), conversation.dialect, seconds=300)
            try:
                answer = client.post(conversation.host.request, stream, {ATTEMPT_HEADER: attempt})
            except (ConnectionError, HTTPException):
                continue
            if answer.status != 200:
                sys.exit(f"Attempt {attempt} got HTTP {answer.status}: {answer.data}")
            exchange = self.referee.answered.pop(attempt)
            if (answer.events != events_of(exchange)) if stream else (answer.json != exchange.response):
                self.referee.findings["wrong answers"] += 1
            return conversation.take(exchange)
        sys.exit("Neither proxy answers.")

    def stages(self, rounds):
        """Each stage opens with a restart under load. The first proxy is spared after the first, so that it ages."""
        started = time.monotonic()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for stage in range(STAGES):
                for round in range(rounds):
                    calls = pool.map(self.call, self.conversations)
                    if round == 1:
                        next(calls)
                        self.fleet.restart(min(stage, 1))
                    list(calls)
                yield (stage + 1) * rounds * CONVERSATIONS, int(time.monotonic() - started), *self.fleet.megabytes()


def main(calls):
    conversations = [Conversation(number) for number in range(CONVERSATIONS)]
    referee, refs = Referee(conversations, WINDOW), 0
    findings = referee.findings
    with Postgres() as postgres, FakeServer(referee) as upstream, tempfile.TemporaryDirectory() as logs:
        database = postgres.new_database()
        with Fleet(upstream.url, database, Path(logs), WINDOW) as fleet:
            soak = Soak(conversations, referee, fleet)
            header = "Calls", "Seconds", "MB, long-lived proxy", "MB, proxy restarted in this stage"
            table("Soak: memory", header, soak.stages(max(2, calls // (CONVERSATIONS * STAGES))))
            old, young = fleet.megabytes()
        findings["memory leaks"] += old > young * LEAK
        for complaint, count in Counter(fleet.complaints()).items():
            print(f"{count} times: {complaint}")
            findings["warnings and errors in the logs"] += count
        with closing(open_store(database)) as store:
            for recalled, found in (conversation.audit(store) for conversation in conversations):
                refs += recalled
                findings.update(found)
    answered = sum(len(conversation.results) for conversation in conversations)
    counts = {
        "calls": answered,
        "restarts": fleet.started - 2,
        "calls sent again while a proxy was away": next(soak.attempts) - answered,
        "rewrites": sum(conversation.rewrites for conversation in conversations),
        "summaries": referee.summaries_written,
        "refs recalled": refs,
    }
    table("Soak: outcome", ("", "Count"), [*counts.items(), *((fault, findings[fault]) for fault in FAULTS)])
    return int(any(findings.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
