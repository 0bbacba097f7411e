"""python -m soak [CALLS]: exits with 1 if anything was invalid, oversized, crossed, lost or leaked."""

import itertools
import json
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
CALLS_PER_MEGABYTE = 1_000
"""Sets the cap of the cache, which the conversations then outgrow in the second stage."""
FULL_STAGE, FLAT = 3, 1.15
"""Memory is flat if no proxy is ever so much larger than the long-lived one was at the end of this stage."""
FAULTS = (
    "invalid requests",
    "oversized requests",
    "wrong answers",
    "crossed conversations",
    "refs that cannot be recalled",
    "results neither in view nor recalled",
    "warnings and errors in the logs",
    "stages in which memory was not flat",
)


class Soak:
    def __init__(self, conversations, referee, fleet):
        self.conversations, self.referee, self.fleet = conversations, referee, fleet
        self.attempts = itertools.count()
        self.megabytes = []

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
                for turn in range(rounds):
                    calls = pool.map(self.call, self.conversations)
                    if turn == 1:
                        next(calls)
                        self.fleet.restart(min(stage, 1))
                    list(calls)
                self.megabytes.append(self.fleet.megabytes())
                histories = sum(len(json.dumps(conversation.host.request)) for conversation in self.conversations)
                seconds = int(time.monotonic() - started)
                yield (stage + 1) * rounds * CONVERSATIONS, seconds, round(histories / 1e6), *self.megabytes[-1]

    def stages_not_flat(self):
        full = self.megabytes[FULL_STAGE - 1][0]
        return sum(max(sizes) > full * FLAT for sizes in self.megabytes[FULL_STAGE:])


def main(calls):
    conversations = [Conversation(number) for number in range(CONVERSATIONS)]
    referee, refs = Referee(conversations, WINDOW), 0
    findings = referee.findings
    rounds, cap = max(2, calls // (CONVERSATIONS * STAGES)), calls / CALLS_PER_MEGABYTE
    with Postgres() as postgres, FakeServer(referee) as upstream, tempfile.TemporaryDirectory() as logs:
        database = postgres.new_database()
        with Fleet(upstream.url, database, Path(logs), WINDOW, cap) as fleet:
            soak = Soak(conversations, referee, fleet)
            header = "Calls", "Seconds", "MB of JSON", "MB, long-lived proxy", "MB, proxy restarted in this stage"
            table(f"Soak: memory, with cache_megabytes = {cap:g}", header, soak.stages(rounds))
        print(f"The cap is below the default, so that the cache is full early. From stage {FULL_STAGE} on, ", end="")
        print(f"memory may grow by {FLAT - 1:.0%} at most.\n")
        findings["stages in which memory was not flat"] += soak.stages_not_flat()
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
