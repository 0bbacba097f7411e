"""The time that the library adds to a call, and its memory."""

import gc
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import psutil

from bench.conversations import DIALECTS, Conversation
from bench.timing import best, table
from ebbtide import Compactor, Policy

BALLAST = 64 * 2**20


@contextmanager
def fresh(**options: Any) -> Iterator[Compactor]:
    with tempfile.TemporaryDirectory() as store, Compactor(store=store, **options) as compactor:
        compactor.compact(Conversation("anthropic", seed=0).grow(30).request)
        yield compactor


def quiet_call(dialect: str, messages: int, cold: bool = False, **form: bool) -> tuple[float, float]:
    """The median of `prepare` and `record` on a new round that needs no rewrite, and of `==` on a deep copy.

    `cold` empties the processor's caches before each, as the wait for a model does on a shared machine.
    """
    conversation = Conversation(dialect, **form).grow(messages // 2 - 20)
    ballast = bytearray(BALLAST if cold else 0)
    requests = [conversation.grow().request for _ in range(41)]
    copy = deepcopy(conversation.messages)
    ours, compared = [], []
    with fresh(window=100_000_000, policy="late") as compactor:
        for request in requests:
            history = request.get("messages") or request.get("input") or request["contents"]
            snapshot = copy[: len(history)]
            ballast.reverse()
            start = time.perf_counter()
            view = compactor.prepare(request)
            compactor.record(view, conversation.response(view.tokens))
            ours.append(time.perf_counter() - start)
            ballast.reverse()
            start = time.perf_counter()
            assert history == snapshot
            compared.append(time.perf_counter() - start)
    return statistics.median(ours) * 1e3, statistics.median(compared) * 1e3


def first_sight(dialect: str, rounds: int, objects: bool) -> tuple[float, int]:
    """A history that the process has never seen, read and folded into a 200K window."""
    spent = []
    for seed in 1, 2, 3:
        request = Conversation(dialect, 4_000, objects, seed).grow(rounds).request
        with fresh(window=200_000) as compactor:
            start = time.perf_counter()
            view = compactor.prepare(request)
            spent.append(time.perf_counter() - start)
    return min(spent) * 1e3, view.full_tokens


def folds(policy: str | Policy, window: int, wanted: int) -> tuple[float, int]:
    """The median call that folds, storing included, and the median size of the view before it."""
    conversation, spent, sizes = Conversation("anthropic", 4_000), [], []
    with fresh(window=window, policy=policy) as compactor:
        while len(spent) < wanted:
            request = conversation.grow().request
            start = time.perf_counter()
            view = compactor.prepare(request)
            if view.events:
                spent.append(time.perf_counter() - start)
                sizes.append(view.events[0].tokens_before)
            compactor.record(view, conversation.response(view.tokens))
            compactor.flush()  # as happens while a model answers
    return statistics.median(spent) * 1e3, round(statistics.median(sizes))


def import_time() -> float:
    def python(code: str) -> float:
        return best(lambda: subprocess.run([sys.executable, "-c", code], check=True), 9)

    return python("import ebbtide") - python("pass")


def memory() -> Iterator[tuple[int, float]]:
    with fresh(window=200_000) as compactor:
        for number in range(1, 10_001):
            conversation = Conversation("anthropic", 2_000, seed=number).grow(8)
            view = compactor.prepare(conversation.request)
            compactor.record(view, conversation.response(view.tokens))
            if number % 2_500 == 0:
                compactor.flush()
                gc.collect()
                yield number, psutil.Process().memory_info().rss / 1e6


def main() -> None:
    forms = [(dialect, objects, "SDK objects" if objects else "dicts") for dialect in DIALECTS for objects in (0, 1)]

    def quiet(cold: bool) -> Iterator[tuple[object, ...]]:
        cases = [(dialect, form, {"objects": bool(objects)}) for dialect, objects, form in forms]
        for dialect, form, options in [*cases, ("responses", "dicts, with no words", {"speaks": False})]:
            short, long = (quiet_call(dialect, n, cold, **options) for n in (100, 10_000))
            runs = sorted((quiet_call(dialect, 1_000, cold, **options) for _ in range(5)), key=lambda r: r[0] / r[1])
            yield dialect, form, short[0], *(usual := runs[2]), usual[0] / usual[1], *long, long[0] / usual[0]

    def first() -> Iterator[tuple[object, ...]]:
        for dialect, objects, form in forms:
            (small, _), (large, tokens) = (first_sight(dialect, n, bool(objects)) for n in (130, 1_300))
            yield dialect, form, tokens, large, small, large / small

    header = "Dialect", "Messages as", "100", "1,000", "`==`", "Ratio", "10,000", "`==`", "Growth"
    table("A call that needs no rewrite, by number of messages (ms)", header, quiet(cold=False))
    table("The same, with the processor's caches emptied first", header, quiet(cold=True))
    table("First sight of a history (ms)", ("Dialect", "Messages as", "Tokens", "Whole", "A tenth", "Ratio"), first())
    cases = {
        "A fold under the default policy": ("default", 200_000, 15),
        "A fold at the limit": (Policy(early=False, microcompact=False), 233_000, 27),
        "Clearing at the limit": ("late", 233_000, 3),
    }
    table("A call that rewrites", ("", "ms", "Tokens before"), ((name, *folds(*case)) for name, case in cases.items()))
    table("Import", ("ms",), [(import_time(),)])
    table("Memory", ("Conversations", "MB resident"), memory())


if __name__ == "__main__":
    main()
