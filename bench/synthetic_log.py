"""A seeded Claude Code log of any length: an agent reads, edits and tests the files of an invented project."""

import json
import random
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_WORDS = "order total price cart item user cache index parse token limit value result config path state".split()  # noqa: SIM905
_START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
FILES = 60


class _Agent:
    def __init__(self, lines: int) -> None:
        self.random = random.Random(1)
        self.lines = lines
        self.files: dict[str, list[str]] = {}

    def code(self) -> str:
        a, b, c, d = self.random.choices(_WORDS, k=4)
        return f"    {a}_{b} = {c}.get_{d}({self.random.randrange(10**5)}, default={b}_{c})"

    def act(self, number: int) -> tuple[str, dict[str, Any], str]:
        """A tool, its arguments and its result."""
        if number % 3 == 0:
            path = f"/project/src/module_{(number // 30 + self.random.randrange(8)) % FILES}.py"
            text = self.files[path] = self.files.pop(path, None) or [self.code() for _ in range(self.lines)]
            return "Read", {"file_path": path}, "\n".join(f"{n:6}→{line}" for n, line in enumerate(text, 1))
        if number % 3 == 1:
            path = self.random.choice(list(self.files)[-4:])
            text, at = self.files[path], self.random.randrange(self.lines)
            old, text[at] = text[at], self.code()
            return "Edit", {"file_path": path, "old_string": old, "new_string": text[at]}, f"{path} was updated."
        tests = (f"tests/test_{self.random.choice(_WORDS)}.py::test_{number}_{n} PASSED" for n in range(self.lines))
        return "Bash", {"command": f"pytest -v -k case_{number}"}, "\n".join(tests)


def write(path: Path, calls: int, lines: int = 150) -> Path:
    """`lines` is the length of each file and test run."""
    agent, records, prompt, cached = _Agent(lines), [], 16_000, 0

    def add(role: str, content: object, **more: object) -> None:
        number = len(records)
        stamp = datetime.fromtimestamp(_START + 6 * number + 900 * (number // 400), UTC).isoformat()
        link = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None, "timestamp": stamp}
        records.append(json.dumps({"type": role, **link, "message": {"role": role, "content": content, **more}}))

    add("user", "Tidy the pricing code, and keep the tests green.")
    for number in range(calls):
        tool, arguments, result = agent.act(number)
        said = {"type": "text", "text": f"Step {number}: next is {agent.random.choice(_WORDS)}."}
        use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments}
        usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": prompt - cached, "output_tokens": 90}
        add("assistant", [said, use], id=f"m{number}", model="claude-sonnet-4-5", usage=usage)
        add("user", [{"type": "tool_result", "tool_use_id": f"t{number}", "content": result}])
        cached, prompt = prompt, prompt + 90 + len(result) // 3
        if prompt > 165_000:
            add("user", "A summary of the work so far. " * 300)
            records[-1] = json.dumps(json.loads(records[-1]) | {"isCompactSummary": True})
            cached, prompt = 16_000, 18_500
    path.write_text("\n".join(records) + "\n", encoding="utf-8")
    return path
