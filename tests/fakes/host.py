"""The other end: an agent loop that owns an append-only history, in any dialect."""

from .provider import WIRES, plain
from .script import Call

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def output_of(call, lines=30):
    """About 50 bytes a line, and different for every call."""
    label = " ".join(map(str, call.arguments.values()))[:40]
    return "\n".join(f"{label}: line {n} of the output, and nothing is amiss" for n in range(lines))


class Host:
    def __init__(self, dialect, *, system="You are a careful agent.", tools=("bash",), thinking=False, **fields):
        self.wire = WIRES[dialect]
        opening = self.wire.opening(system, [(name, SCHEMA) for name in tools], thinking)
        self.fields = {"model": self.wire.MODEL, **opening, **fields}
        self.history = self.fields.pop(self.wire.HISTORY, [])

    @property
    def request(self):
        return {**self.fields, self.wire.HISTORY: list(self.history)}

    def say(self, text):
        self.history.append(self.wire.user(text))
        return self

    def take(self, response, run_tool=output_of):
        """Append a response and the results of its calls. False when it made none."""
        response = plain(response)
        self.history += self.wire.said(response)
        answers = [(id, name, run_tool(Call(name, arguments))) for id, name, arguments in self.wire.calls(response)]
        if answers:
            self.history += self.wire.results(answers)
        return bool(answers)

    def run(self, send, run_tool=output_of):
        while self.take(send(self.request), run_tool):
            pass
        return self

    async def arun(self, send, run_tool=output_of):
        while self.take(await send(self.request), run_tool):
            pass
        return self
