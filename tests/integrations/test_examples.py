"""Each example runs as it stands, in a window that it outgrows."""

import runpy
from pathlib import Path

import pytest

from tests.fakes import Call, Reply

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
WINDOW, PAGES = 16_000, 12


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_reads_more_than_its_window_holds(example, provider, monkeypatch, capsys):
    def read_on(turn):
        return Reply(calls=[Call("read_log", {"page": turn.index + 1})]) if turn.index < PAGES else Reply("Test 3.7.")

    provider.agent, provider.window = read_on, WINDOW
    monkeypatch.setenv("EBBTIDE_WINDOW", str(WINDOW))
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out == "Test 3.7.\n"
    assert (provider.rejected, len(provider.calls)) == ([], PAGES + 1)
    assert provider.rewrites
