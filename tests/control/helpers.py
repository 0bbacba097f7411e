"""A conversation that runs through a Compactor, against the strict fake."""

import re
from contextlib import suppress

from ebbtide import StoreError
from ebbtide.tools import Tools
from tests.fakes import Call, FakeProvider, Host, Reply, nine_sections, replies
from tests.fakes.host import output_of


class Talk:
    """A host with ebbtide's tools, whose model is scripted a few steps at a time."""

    def __init__(self, compactor, dialect="anthropic", *, scope="", thinking=False, tools=("bash",), **choice):
        self.compactor, self.scope, self.commands = compactor, scope, []
        self.tools = Tools(compactor, dialect, scope=scope, **{"only": ("recall", "search")} | choice)
        self.host = Host(dialect, thinking=thinking, tools=tools)
        self.host.fields["tools"] = [*self.host.fields["tools"], *self.tools.definitions]
        self.provider = FakeProvider(dialect, window=compactor.settings.for_model("").window or 200_000)

    def run(self, *script, say="Go on.", output=output_of):
        """The model gives these replies and then ends its turn. Return what it saw last."""
        steps = iter(script)
        self.provider.agent = lambda turn: next(steps, Reply("Done."))
        self.host.say(say).run(
            lambda request: self.compactor.call(self.provider.send, request, scope=self.scope),
            lambda call: self.tools.run(call.name, call.arguments) if call.name in self.tools.names else output(call),
        )
        assert not self.provider.rejected
        return self.provider.calls[-1].prompt.text

    def work(self, name, rounds=12, **options):
        """Run the commands `<name> 0`, `<name> 1`..."""
        commands = [f"{name} {n}" for n in range(rounds)]
        self.commands += commands
        return self.run(*(Reply(calls=[Call("bash", {"command": command})]) for command in commands), **options)

    def use(self, verb, **arguments):
        [name] = (name for name in self.tools.names if name.endswith(verb))
        return self.run(Reply(calls=[Call(name, arguments)]))

    def fold(self, **options):
        return self.compactor.compact(self.host.request, scope=self.scope, **options)

    def summarise(self, *texts, **options):
        summaries = [Reply(nine_sections_saying(text)) for text in texts]
        self.provider.summarizer = replies(*summaries) if texts else nine_sections
        return self.fold(summarizer=self.provider.send, **options)

    def fork(self, length=None):
        """Another conversation that begins with these messages."""
        other = Talk(self.compactor, self.provider.dialect, scope=self.scope)
        other.tools, other.host.fields, other.host.history = self.tools, self.host.fields, self.host.history[:length]
        return other

    @property
    def handle(self):
        return self.compactor.prepare(self.host.request, scope=self.scope).handle


def nine_sections_saying(text):
    return nine_sections(type("Turn", (), {"index": 0})).text.replace("</summary>", f"{text}\n</summary>")


def shows(seen, command):
    """Whether a command's whole output is in this text."""
    return output_of(Call("bash", {"command": command})) in seen


def refs_in(seen):
    return re.findall(r'recall\(ref="(\w+)"', seen)


def keeps_its_promises(talk):
    """The output of every command so far is in the next view, or is reached from it."""
    texts, reached = [talk.run()], set()
    for text in texts:
        for ref in {*refs_in(text), *re.findall(r"(\w{16})(?:\.txt)?\t", text)} - reached:
            reached.add(ref)
            texts.append(talk.compactor.recall(ref, scope=talk.scope))
    everything = "\n".join(texts)
    assert reached and all(shows(everything, command) for command in talk.commands)


def weathers(talk, fail, recover):
    """While the store fails, views are valid and promise nothing false. By the next fold nothing is missing."""
    talk.work("before", 30)
    fail()
    for number in range(2):
        for ref in refs_in(talk.work(f"during{number}", 30)):
            with suppress(StoreError):
                talk.compactor.recall(ref)
    recover()
    talk.work("after", 40)
    keeps_its_promises(talk)
