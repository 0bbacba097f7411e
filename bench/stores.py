"""Both stores, the tools, MCP and the commands, on a conversation of 200K tokens and on one of ten times that."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from mcp import Client, StdioServerParameters

from bench import sources
from bench.timing import best, median, table, times
from ebbtide import Compactor, Tools

SIZES = {"200K": 200_000, "2M": 2_000_000}
QUERY = "raise ValueError invalid literal"


def folds(compactor: Compactor, tokens: int) -> dict[str, float]:
    """Each fold is of another tenant, so that nothing is stored already. Reading the history is not timed."""
    request = sources.request(compactor, [*sources.history(tokens)][-1])
    options = {"window": 4 * tokens}
    previewed, stored = [], []
    for scope in map(str, range(7)):
        compactor.compact(request, preview=True, scope=scope, **options)
        previewed += times(lambda scope=scope: compactor.compact(request, preview=True, scope=scope, **options), 1)
        stored += times(lambda scope=scope: compactor.compact(request, scope=scope, **options), 1)
    scopes = map(str, itertools.count())
    return {
        "fold it all at once, as a preview": statistics.median(previewed),
        "fold it all at once, and store it": statistics.median(stored),
        "erase that tenant": median(lambda: compactor.erase(next(scopes)), 7),
    }


async def over_mcp(place: str, calls: dict[str, tuple[str, dict[str, object]]]) -> dict[str, float]:
    spent, start = {}, time.perf_counter()
    server = StdioServerParameters(command=sys.executable, args=["-m", "ebbtide", "mcp", "--store", place])
    async with Client(server) as client:
        await client.list_tools()
        spent["MCP: start and list the tools"] = (time.perf_counter() - start) * 1e3
        for name, call in calls.items():
            each = []
            for _ in range(11):
                start = time.perf_counter()
                assert not (await client.call_tool(*call)).is_error
                each.append((time.perf_counter() - start) * 1e3)
            spent[f"MCP: {name}"] = statistics.median(each)
    return spent


def measure(place: str, tokens: int) -> dict[str, float]:
    with Compactor(store=place, policy="late") as compactor:
        spent = folds(compactor, tokens)
    with Compactor(store=place) as compactor:
        handle = sources.play(compactor, tokens).handle
        ref, request = (
            compactor.search(handle, QUERY)[0].ref,
            sources.request(compactor, [*sources.history(tokens)][-1]),
        )
        spent["a call with nothing to do"] = median(lambda: compactor.prepare(request, window=sources.WINDOW))
        calls: dict[str, tuple[str, dict[str, object]]] = {
            "recall a page": ("recall", {"ref": ref}),
            "recall a message": ("recall", {"ref": handle, "message": 8}),
            "recall by pattern": ("recall", {"ref": ref, "pattern": r"def \w+\(self"}),
            "search": ("search", {"handle": handle, "query": QUERY}),
        }
        tools = Tools(compactor, prefix="")
        spent |= {f"tool: {name}": median(lambda call=call: tools.run(*call)) for name, call in calls.items()}
        spent |= asyncio.run(over_mcp(place, calls))
        spent["gc"] = median(compactor.gc, 5)
        spent["undo"] = best(lambda: compactor.undo(handle), 1)
    for command in ["recall", ref], ["search", QUERY], ["gc"], ["undo"]:
        line = [sys.executable, "-m", "ebbtide", *command, "--store", place]
        spent[f"`ebbtide {command[0]}`"] = best(
            lambda line=line: subprocess.run(line, check=True, capture_output=True), 2
        )
    return spent


def columns() -> Iterator[tuple[str, dict[str, float]]]:
    for name, place in sources.stores():
        for size, tokens in SIZES.items():
            yield f"{name}, {size}", measure(place(), tokens)


def main() -> None:
    measured = dict(columns())
    rows = ([name, *(spent[name] for spent in measured.values())] for name in measured["local, 200K"])
    table("Stores, tools, MCP and commands, by tokens of history (ms)", ["", *measured], rows)


if __name__ == "__main__":
    main()
