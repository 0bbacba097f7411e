from pathlib import Path
from typing import Annotated

import typer

from ebbtide.cli.replaying import AsJson, ModelName, Window, choose, journal_in, print_json, refuse_store_options
from ebbtide.cli.shared import PolicyName, StorePlace
from ebbtide.cli.stored import Scope
from ebbtide.errors import InvalidRequestError
from ebbtide.report import context, live, terminal


def command(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A request or a log. By default, the latest live call.")
    ] = None,
    as_json: AsJson = False,
    window: Window = None,
    policy: PolicyName = None,
    model: ModelName = None,
    store: StorePlace = None,
    scope: Scope = None,
) -> None:
    """Show what fills the window, and how far off the next rewrite is."""
    if file:
        refuse_store_options(store, scope)
        found = context.of_file(file.expanduser(), choose(policy, window, model))
    elif window or policy or model:
        raise InvalidRequestError("--window, --policy and --model need a file: a live conversation has its own.")
    else:
        with journal_in(store) as opened:
            stories = live.recent(opened, scope, 1)
        if not stories:
            raise InvalidRequestError("The store has no record of a model call yet. Name a request or a log instead.")
        found = context.of_story(stories[0])
    if as_json:
        print_json(found)
    else:
        terminal.show_context(terminal.console(), found)
