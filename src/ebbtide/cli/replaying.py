"""What the commands that read conversations from files share."""

import gc
import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ebbtide import settings
from ebbtide.cli.shared import say
from ebbtide.cli.stored import existing_store
from ebbtide.errors import EbbtideError, InvalidRequestError
from ebbtide.replay.logs import places
from ebbtide.report import terminal
from ebbtide.report.replayed import Choices, replay_file
from ebbtide.report.story import Story
from ebbtide.store.base import Store

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Window = Annotated[int | None, typer.Option(min=1, metavar="TOKENS", help="By default the file's or the model's.")]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="Use this model's window and prices instead.")]


def choose(policy: str | None, window: int | None, model: str | None, edit_chars: int = 0) -> Choices:
    settings.load(window=window, policy=policy)  # a bad setting is one error, and not one for each file
    logging.getLogger("ebbtide").setLevel(logging.ERROR)  # the report's notes say what the warnings would
    gc.set_threshold(100_000)  # a log is millions of lasting objects, and walking them again frees nothing
    return Choices(policy, window, model, edit_chars)


def journal_in(place: str | None) -> AbstractContextManager[Store]:
    """The usual store may not exist yet, which only means that there have been no calls."""
    return existing_store(place) if place else closing(settings.load().open_store())


def refuse_store_options(store: str | None, scope: str | None) -> None:
    if store is not None or scope is not None:
        raise InvalidRequestError("--store and --scope choose among live calls, so they cannot go with a file.")


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


class Batch:
    """Files and folders to replay. One that cannot be read is named, and the others still run."""

    def __init__(self, given: Sequence[Path]) -> None:
        self._given = [path.expanduser() for path in given]
        self.paths = list(dict.fromkeys(found for path in self._given for found in places.within(path)))
        if not self.paths:
            raise InvalidRequestError(f"{given[0]}: the folder holds no .json or .jsonl file")
        self.failures: dict[Path, str] = {}

    def replay(self, choices: Choices) -> Iterator[tuple[Path, list[Story]]]:
        for number, path in enumerate(self.paths, 1):
            try:
                with _progress(f"Replaying {number:,} of {len(self.paths):,}") as advance:
                    stories = replay_file(path, choices, advance)
            except EbbtideError as error:
                self.failures[path] = str(error)
                say(str(error))
            else:
                yield path, stories

    def finish(self) -> None:
        """A folder may hold other files, so those fail the command only if nothing in it ran."""
        if len(self.failures) == len(self.paths) or not self.failures.keys().isdisjoint(self._given):
            raise typer.Exit(1)


@contextmanager
def _progress(title: str) -> Iterator[Callable[[float], object]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.progress import Progress

    with Progress(console=terminal.console(stderr=True), transient=True) as progress:
        yield partial(progress.advance, progress.add_task(title, total=1))
