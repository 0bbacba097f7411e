"""A scripted agent that goes back and forth among some files, and reads again whatever it needs and cannot see."""

import random
import tempfile
from dataclasses import dataclass
from itertools import pairwise

from bench.sources import excerpts
from ebbtide import Compactor
from ebbtide.replay.stand_in import DRAFT_SHARE, SUMMARY_TOKENS
from tests.fakes import Call, FakeProvider, Host, Reply, Turn, nine_sections


@dataclass
class Outcome:
    bill: float
    rereads: list[int]
    """The number of the edit that each was for."""
    rewrites: list[int]
    widest: float

    @property
    def shortest_calm(self) -> int:
        return min((later - earlier for earlier, later in pairwise(self.rewrites)), default=0)


class Agent:
    def __init__(self, files: int, edits: int) -> None:
        self._pick, self._edits = random.Random(1), edits
        texts = self._pick.sample([text for _, text in excerpts() if len(text) == 8_000 and text.isascii()], files)
        self._files = {f"/repo/module_{n}.py": text.split("\n") for n, text in enumerate(texts)}
        self._read: set[str] = set()
        self._steps = self._work()
        self._seen = ""
        self.rereads: list[int] = []

    def __call__(self, turn: Turn) -> Reply:
        self._seen = turn.text
        return next(self._steps, Reply("Done."))

    def _work(self):
        for number in range(self._edits):
            path = self._pick.choice(list(self._files))
            lines = self._files[path]
            at = self._pick.choice([n for n, line in enumerate(lines) if len(line) > 40 and lines.count(line) == 1])
            old = lines[at]
            if old not in self._seen:
                self.rereads += [number] * (path in self._read)
                self._read.add(path)
                yield Reply("", [Call("read", {"path": path})])
            lines[at] = f"{old}  # step {number}"
            yield Reply("", [Call("edit", {"path": path, "old_string": old, "new_string": lines[at]})])
            yield Reply("", [Call("bash", {"command": f"pytest -v -k step_{number}"})])

    def run_tool(self, call: Call) -> str:
        if call.name == "read":
            return "\n".join(self._files[call.arguments["path"]])
        if call.name == "edit":
            return "Edited."
        return "\n".join(f"{call.arguments['command']}: case {n} PASSED" for n in range(100))


def _summary(turn: Turn) -> Reply:
    """Of the length that `ebbtide replay` assumes."""
    filler = "More to say. " * (SUMMARY_TOKENS * 4 // 13)
    draft = filler[: int(len(filler) * DRAFT_SHARE)]
    return Reply(nine_sections(turn).text.replace("</a", f"{draft}</a").replace("</s", f"{filler}</s"))


def play(policy: str, window: int, files: int = 16, edits: int = 150) -> Outcome:
    agent, widest = Agent(files, edits), 0.0
    provider = FakeProvider("anthropic", agent, window=window, summarizer=_summary)
    host = Host("anthropic", tools=("read", "edit", "bash"), cache_control={"type": "ephemeral"}).say("Annotate it.")
    with (
        tempfile.TemporaryDirectory() as store,
        Compactor(window=window, store=store, policy=policy, summarizer=provider.send) as compactor,
    ):
        while True:
            view = compactor.prepare(host.request)
            compactor.record(view, response := provider.send(view.request))
            widest = max(widest, view.ticket.watch.plan.widened)
            if not host.take(response, agent.run_tool):
                break
    usages = [exchange.usage for exchange in provider.exchanges]
    bill = sum(u.total - 0.9 * u.read + 0.25 * u.written + 5 * u.output for u in usages)
    return Outcome(bill, agent.rereads, provider.rewrites, widest)
