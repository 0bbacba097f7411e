from typing import Annotated

import typer

from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import Scope, existing_store, write
from ebbtide.errors import RecallError
from ebbtide.recall import parse_lines, parse_ref, recall


def command(
    ref: Annotated[str, typer.Argument(metavar="REF", help="From a notice or a search. A handle lists its refs.")],
    message: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the message #N.")] = None,
    lines: Annotated[str | None, typer.Option(metavar="A-B", help="Only these lines.")] = None,
    pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="Only matching lines, numbered.")] = None,
    store: StorePlace = None,
    scope: Scope = None,
) -> None:
    """Print text that left a view, exactly."""
    selected = None if lines is None else parse_lines(lines)
    with existing_store(store) as opened:
        text = recall(opened, scope, parse_ref(ref), message=message, lines=selected, pattern=pattern)
    if pattern is not None and not text:
        raise RecallError("No line matches.")
    write(text)
