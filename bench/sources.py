"""Conversations of any size for the store's benchmarks: an agent that reads Python's own library."""

import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ebbtide import Compactor, Tools, View
from ebbtide.core.estimate import weigh
from tests.postgres import NOT_INSTALLED, Postgres, find_programs

WINDOW = 200_000


@cache
def excerpts() -> list[tuple[str, str]]:
    root = Path(sysconfig.get_path("stdlib"))
    paths = sorted([*root.glob("*.py"), *root.glob("*/*.py")])
    texts = (
        (str(path.relative_to(root)), path.read_text("utf-8", "replace"))
        for path in paths
        if path.parent.name != "site-packages"
    )
    return [(name, text[start : start + 8_000]) for name, text in texts for start in range(0, len(text), 8_000)]


def stores() -> Iterator[tuple[str, Callable[[], str]]]:
    """The name of each kind of store, and a way to make an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        yield "local", lambda: tempfile.mkdtemp(dir=folder)
    if find_programs():
        with Postgres(durable=True) as server:
            yield "PostgreSQL", server.new_database
    else:
        print(NOT_INSTALLED, file=sys.stderr)


def history(tokens: int, first: int = 0) -> Iterator[list[dict[str, Any]]]:
    """The same list, a round longer each time."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Review the library from part {first} on."}]
    weight = 0.0
    for number, (name, text) in enumerate(excerpts()[first:], first):
        call = {"type": "tool_use", "id": f"t{number}", "name": "bash", "input": {"command": f"less {name}"}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": text}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        yield messages
        if (weight := weight + weigh(text)) >= tokens:
            return


def request(compactor: Compactor, messages: list[dict[str, Any]]) -> dict[str, Any]:
    tools = Tools(compactor, "anthropic", only=("recall", "search")).definitions
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 8_000,
        "system": "Be brief.",
        "tools": tools,
        "messages": messages,
    }


def play(compactor: Compactor, tokens: int) -> View:
    """The last view of a conversation of this size."""
    for messages in history(tokens):
        view = compactor.prepare(request(compactor, messages), window=WINDOW)
    return view
