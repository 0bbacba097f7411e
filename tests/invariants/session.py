"""A host, a Compactor and the fake provider, stepped one call at a time."""

import re
from pathlib import Path

from ebbtide import Compactor
from tests.fakes import Call, FakeProvider, Host, Reply, shapes

RECALL = "ebbtide_recall"
TOOLS = ("bash", "read", "edit", "write", "grep", "todowrite", "ask_user", "task", "refund")
WAYS_BACK = {
    "tools": (*TOOLS, RECALL),
    "all tools": (*TOOLS, RECALL, "ebbtide_search", "ebbtide_snip", "ebbtide_compact"),
    "files": TOOLS,
    "none": ("grep", "edit", "write", "ask_user", "refund"),
}
_REF = re.compile(r"(?:ref |^|/text/)([a-z2-7]{16})(?![a-z0-9])", re.MULTILINE)
_NAMED_REF = re.compile(r'ref="([a-z2-7]{16})"')
_NAMED_FILE = re.compile(r"(/\S+/)([a-z2-7]{16})\.txt")


def filler(label, size):
    """About `size` bytes of tool output that no other label shares a line with."""
    line = "{label} line {n}: the tide went out, and nothing is amiss\n"
    return "".join(line.format(label=label, n=n) for n in range(max(1, size // (len(line) + len(str(label)) - 8))))


class Session:
    def __init__(self, store, dialect="anthropic", *, window=16_000, way_back="tools", host=(), fake=(), **options):
        """`host` and `fake` are options for those two; the rest are the Compactor's."""
        self.dialect, self.store = dialect, store
        self.now = 1_800_000_000.0
        self.events = []
        self.rounds = 0
        self.provider = FakeProvider(dialect, **{"window": window, "clock": lambda: self.now, **dict(fake)})
        self.host = Host(dialect, **{"tools": WAYS_BACK[way_back], **dict(host)})
        self.options = {"window": window, "clock": lambda: self.now, "on_event": self.events.append, **options}
        self.compactor = Compactor(store=store, **self.options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def restart(self, **changes):
        self.close()
        self.options |= changes
        self.compactor = Compactor(store=self.store, **self.options)

    def close(self):
        self.compactor.close()

    def say(self, text):
        self.host.say(text)
        return self

    def call(self, reply, request=None):
        """One model call, whose response is not yet in the history."""
        self.provider.agent = lambda turn: reply
        self.now += 5
        return self.compactor.call(self.provider.send, request or self.host.request)

    def answer(self, text="OK."):
        """A call that the model ends with text. Returns what the model was shown."""
        self.host.take(self.call(Reply(text)))
        return self.shown

    def look(self):
        """What the model is shown of the history as it stands."""
        self.call(Reply("OK."))
        return self.shown

    def use(self, tool, output, says="", **arguments):
        self.use_all([(Call(tool, arguments), output)], says)

    def use_all(self, uses, says="", shape="string", searches=0):
        response = self.call(Reply(says, [call for call, _ in uses], searches=searches))
        wire = self.host.wire
        made = zip(wire.calls(response), uses, strict=True)
        answers = [(id, name, output, shape) for (id, name, _), (_, output) in made]
        self.host.history += wire.said(response) + shapes.results(self.dialect, answers)

    def work(self, rounds, size=1_500, tool="bash"):
        for _ in range(rounds):
            self.rounds += 1
            label = f"step-{self.rounds}"
            self.use(tool, filler(label, size), f"On to {label}.", command=f"make {label}")

    def work_until(self, count, *levels, size=1_500, tool="bash"):
        """Work until there have been `count` more folds or summaries."""
        goal = len(self.done(*levels or ("collapse", "autocompact"))) + count
        for _ in range(150 * count):
            self.work(1, size, tool)
            if len(self.done(*levels or ("collapse", "autocompact"))) >= goal:
                return
        raise AssertionError(f"too few compactions: {self.events}")

    def done(self, *levels):
        return [event for event in self.events if event.level in levels and event.outcome != "failed"]

    @property
    def shown(self):
        return self.provider.calls[-1].prompt

    @property
    def sent(self):
        return self.provider.calls[-1].request[self.host.wire.HISTORY]

    def reachable(self, text=None):
        """Every stored text that can be had by following only what the last view says."""
        text = self.shown.text if text is None else text
        if RECALL in self.shown.tools:
            assert not _NAMED_FILE.search(text)
            waiting, fetch = _NAMED_REF.findall(text), self.compactor.recall
        else:
            assert not _NAMED_REF.search(text)
            named = _NAMED_FILE.findall(text)
            waiting = [ref for _, ref in named]

            def fetch(ref):
                return Path(named[0][0], f"{ref}.txt").read_bytes().decode("utf-8", "surrogatepass")

        found = {}
        while waiting:
            if (ref := waiting.pop()) not in found:
                found[ref] = fetch(ref)
                waiting += _REF.findall(found[ref])
        return list(found.values())

    def can_get(self, *texts):
        places = [self.shown.text, *self.reachable()]
        return all(any(text in place for place in places) for text in texts)
