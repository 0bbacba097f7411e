"""Runs every Python block of the README and of docs/ against the fake provider, a page at a time."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import anthropic
import pytest

from ebbtide import Compactor
from tests.fakes import FakeProvider, Host, tool_loop
from tests.integrations.stage import default_clients, obliging

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python[^\n]*\n(.*?)^\1```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Compiled with the page's own line numbers, so that a failure points at the line to mend."""
    text = page.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        source = "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        yield compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def assumed_names():
    """What a reference page takes for granted: a client, and a conversation that has been folded once."""
    host = Host("anthropic", tools=("bash", "ebbtide_recall", "ebbtide_search")).say("Find out why the build fails.")
    script = FakeProvider(agent=tool_loop(40))
    for _ in range(40):
        host.take(script.send(host.request))
    compactor, client = Compactor(), anthropic.Anthropic()
    view = compactor.compact(host.request)

    def send(request):
        return client.messages.create(**request)

    async def asend(request):
        return send(request)

    names = {"compactor": compactor, "client": client, "send": send, "asend": asend, "request": host.request}
    return {**names, "view": view, "handle": view.handle, "ref": view.events[-1].refs[0]}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_blocks_of_a_page_run(page, tmp_path):
    provider = FakeProvider(agent=obliging)
    with default_clients(provider, tmp_path) as loop:
        names = {"__name__": "__main__", **({} if page.name == "README.md" else assumed_names())}
        for block in blocks(page):
            if inspect.iscoroutine(started := eval(block, names)):
                loop.run_until_complete(started)
    assert provider.rejected == []
