import os
import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from ebbtide.cli.replaying import AsJson, Batch, ModelName, Window, choose, print_json
from ebbtide.cli.shared import PolicyName, say
from ebbtide.errors import InvalidRequestError
from ebbtide.replay.logs import places
from ebbtide.report import edits, terminal
from ebbtide.report.replayed import figures
from ebbtide.report.story import Story

OFFERED = 9


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Logs, requests or folders. With none, the newest logs are offered."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Also write the report as one page.")] = None,
    window: Window = None,
    policy: PolicyName = None,
    model: ModelName = None,
) -> None:
    """Show what ebbtide would have done to recorded conversations, and the bill. Calls no model."""
    choices = choose(policy, window, model)
    if not (files := files or _offer(to_stderr=as_json)):
        raise typer.Exit(1 if as_json or html else 0)
    batch = Batch(files)
    if html:
        _check_target(html := html.expanduser(), batch.paths)
        choices = structs.replace(choices, edit_chars=edits.STORY_CHARS * min(len(batch.paths), 4) // len(batch.paths))
    out = terminal.console()
    told: list[Story] = []
    for path, stories in batch.replay(choices):
        if as_json:
            print_json(figures(path, stories))
        else:
            out.print(end="\n" if told else "")
            terminal.show_file(out, stories)
        told += stories if html or not as_json else ()
    if not as_json and len(batch.paths) - len(batch.failures) > 1:
        out.print()
        terminal.show_overview(out, told, terminal.MOST_ROWS * 5)
    if html and told:
        from ebbtide.report.page import page

        # The page quotes the conversation, so it is as private as the store.
        with open(html, "w", encoding="utf-8", newline="", opener=partial(os.open, mode=0o600)) as file:
            file.write(page(told, list(batch.failures.values())))
        say(f"wrote {html}")
    batch.finish()


def _check_target(html: Path, inputs: list[Path]) -> None:
    if html.is_dir() or not html.parent.is_dir():
        raise InvalidRequestError(f"--html {html}: {'it is a folder' if html.is_dir() else 'there is no such folder'}")
    if html.exists() and (places.is_log(html) or any(path.exists() and path.samefile(html) for path in inputs)):
        raise InvalidRequestError(f"--html {html}: that would overwrite a log; name the page, such as report.html")


def _offer(to_stderr: bool) -> list[Path]:
    found = places.newest(Path.home(), os.environ, OFFERED)
    if not found:
        raise InvalidRequestError(f"name a file or a folder: there are no logs in {places.USUAL_FOLDERS}")
    out = terminal.console(stderr=to_stderr)
    out.print("The newest logs:")
    for number, (agent, path) in enumerate(found, 1):
        status = path.stat()
        line = f"{number}  {datetime.fromtimestamp(status.st_mtime):%Y-%m-%d %H:%M}  {agent:<11}"
        out.print(terminal.plain(out, f"{line}  {status.st_size / 1e6:5.1f} MB  {path}"), soft_wrap=True)
    if not sys.stdin.isatty():
        out.print("Replay one with: ebbtide replay FILE")
        return []
    while not 1 <= (chosen := typer.prompt("Replay which", default=1, type=int, err=to_stderr)) <= len(found):
        out.print(f"Give a number from 1 to {len(found)}.")
    return [found[chosen - 1][1]]
