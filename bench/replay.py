"""The commands that read logs, start-up included, and the page in Chromium."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import synthetic_log
from bench.browser import CHROMIUM, chromium
from bench.timing import best, table

CALLS_IN_3_MB = 460
SHOWN = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def ebbtide(*arguments: object, repeat: int = 1) -> float:
    """In seconds."""
    command = [sys.executable, "-m", "ebbtide", *map(str, arguments)]
    return best(lambda: subprocess.run(command, check=True, capture_output=True), repeat) / 1e3


def size(log: Path) -> str:
    return f"{log.stat().st_size / 1e6:.2f} MB"


def commands(folder: Path) -> Iterator[list[object]]:
    for calls, repeat in (10, 2), (CALLS_IN_3_MB, 2), (CALLS_IN_3_MB * 10, 1):
        log = synthetic_log.write(folder / f"{calls}.jsonl", calls)
        before = sum(os.times()[2:4])
        elapsed = ebbtide("replay", log, "--html", folder / "report.html", repeat=repeat)
        yield [
            size(log),
            calls,
            elapsed,
            (sum(os.times()[2:4]) - before) / repeat,
            ebbtide("context", log),
            ebbtide("stats", log),
            ebbtide("compact", log, "--store", folder / f"store-{calls}"),
        ]


def page(folder: Path) -> Iterator[list[object]]:
    log, report = synthetic_log.write(folder / "many.jsonl", 10_000, lines=12), folder / "many.html"
    yield [f"Replay the log ({size(log)})", ebbtide("replay", log, "--html", report) * 1e3]
    with chromium() as browser:
        tab = browser.new_page()
        chart = tab.locator("#waterline")
        actions = {
            f"Open the page ({size(report)})": lambda: tab.goto(report.as_uri()),
            "Choose an edit": lambda: tab.select_option("#edits", index=50),
            "Move along the waterline": lambda: chart.press("ArrowLeft"),
            "Draw both charts again": lambda: tab.set_viewport_size({"width": 900, "height": 700}),
        }
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            tab.evaluate(SHOWN)
            yield [name, (time.perf_counter() - start) * 1e3]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = "Log", "Calls", "replay --html", "of which CPU", "context", "stats", "compact"
        table("Commands on a synthetic Claude Code log, in seconds", header, commands(Path(folder)))
        if CHROMIUM:
            table("A conversation of 10,000 calls, until the next frame", ("Action", "ms"), page(Path(folder)))


if __name__ == "__main__":
    main()
