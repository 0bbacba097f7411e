import re
import time
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from ebbtide.cli.replaying import AsJson, Batch, choose, journal_in, print_json, refuse_store_options
from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import Scope
from ebbtide.errors import SettingsError
from ebbtide.report import stats, terminal

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def command(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Add up replays of these, instead of live calls.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="Such as 30m, 12h, 7d, 2w or 2026-03-01.")] = "all",
    as_json: AsJson = False,
    store: StorePlace = None,
    scope: Scope = None,
) -> None:
    """Show the net saving by model and by level. It may be negative."""
    start, batch = _moment(since.strip()), Batch(files) if files else None
    if batch:
        refuse_store_options(store, scope)
        stories = (story for _, some in batch.replay(choose(None, None, None)) for story in some)
        conversations = [[line for line in story.lines if line.time >= start] for story in stories]
    else:
        with journal_in(store) as opened:
            conversations = stats.journalled(opened, scope, start)
    found = stats.stats(conversations)
    if batch and len(batch.failures) == len(batch.paths):
        batch.finish()
    if as_json:
        print_json(found)
    else:
        period = f" since {datetime.fromtimestamp(start):%Y-%m-%d %H:%M}" if start > 0 else ""
        terminal.show_stats(terminal.console(), found, period + (", replayed" if batch else ""))
    if batch:
        batch.finish()


def _moment(since: str) -> float:
    if since == "all":
        return -inf
    if span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", since):
        return time.time() - float(span[1]) * _UNITS[span[2]]
    try:
        return datetime.fromtimestamp(datetime.fromisoformat(since).timestamp()).timestamp()
    except (ValueError, OverflowError):
        raise SettingsError(f"--since cannot be {since!r}: give a span such as 12h or 7d, a date, or all") from None
