"""Timing and tables."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def times(action: Callable[[], object], repeat: int) -> list[float]:
    spent = []
    for _ in range(repeat):
        start = time.perf_counter()
        action()
        spent.append((time.perf_counter() - start) * 1e3)
    return spent


def best(action: Callable[[], object], repeat: int = 5) -> float:
    """In milliseconds."""
    return min(times(action, repeat))


def median(action: Callable[[], object], repeat: int = 21) -> float:
    """In milliseconds."""
    return statistics.median(times(action, repeat))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, row by row as they are measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
