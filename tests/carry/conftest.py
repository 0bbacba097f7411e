import re

import pytest

from ebbtide import Compactor


class Work:
    """An agent's history, written step by step, and what a fold makes of it."""

    def __init__(self, compactor):
        self.compactor = compactor
        self.messages = [{"role": "user", "content": "Tidy the code."}]

    def use(self, tool, result="ok", failed=False, **arguments):
        id = f"call_{len(self.messages)}"
        answer = {"type": "tool_result", "tool_use_id": id, "content": result, "is_error": failed}
        self.messages += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]},
            {"role": "user", "content": [answer]},
        ]

    def run(self, command, result="ok"):
        self.use("bash", result, command=command)

    def read(self, path, lines):
        self.use("read", "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 1)), path=path)

    def edit(self, path, old, new, result="ok"):
        self.use("edit", result, path=path, old_string=old, new_string=new)

    def folded(self):
        for n in range(16):
            self.run(f"echo {n}", "filler " * 60)
        tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "edit", "bash")]
        view = self.compactor.compact({"model": "m", "max_tokens": 100, "tools": tools, "messages": self.messages})
        return "\n".join(block["text"] for block in view.request["messages"][0]["content"])

    def section(self, tag):
        found = re.search(rf"<ebbtide-{tag}\b[^\n]*>\n(.*?)\n</ebbtide-{tag}>", self.folded(), re.DOTALL)
        return found[1] if found else ""

    def files(self):
        """By path, the attributes and the lines of each file that is carried."""
        found = re.findall(r'<ebbtide-file path="(.*?)"([^\n]*)>\n(.*?)\n</ebbtide-file>', self.folded(), re.DOTALL)
        return {path: (attributes, body.split("\n")) for path, attributes, body in found}


@pytest.fixture
def start(tmp_path):
    with Compactor(window=200_000, store=tmp_path) as compactor:
        yield lambda: Work(compactor)


@pytest.fixture
def work(start):
    return start()
