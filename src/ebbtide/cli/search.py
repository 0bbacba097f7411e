import json
from typing import Annotated

import msgspec
import typer

from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import Scope, existing_store, write
from ebbtide.errors import RecallError
from ebbtide.recall import parse_ref, search
from ebbtide.runtime.amendments import newest


def command(
    query: Annotated[list[str], typer.Argument(metavar="QUERY...", help="A path, an identifier, an error, words.")],
    handle: Annotated[str | None, typer.Option(help="From a notice. By default, the latest conversation's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The most passages to show.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print the hits as JSON.")] = False,
    store: StorePlace = None,
    scope: Scope = None,
) -> None:
    """Search all that left one conversation's view."""
    with existing_store(store) as opened:
        handle = newest(opened, scope, None).handle if handle is None else parse_ref(handle)
        hits = search(opened, scope, handle, " ".join(query), limit)
    if as_json:
        write(json.dumps([msgspec.structs.asdict(hit) for hit in hits], indent=2) + "\n")
    elif hits:
        write("\n".join(f"{hit.ref} --lines {hit.first_line}-{hit.last_line}\n{hit.excerpt}\n" for hit in hits))
    if not hits:
        raise RecallError(f"Nothing matches in the conversation {handle}.")
