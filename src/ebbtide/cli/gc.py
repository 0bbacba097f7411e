from typing import Annotated

import typer

from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import existing_store


def command(
    erase: Annotated[str | None, typer.Option(metavar="TENANT", help="Remove all of this tenant instead.")] = None,
    store: StorePlace = None,
) -> None:
    """Apply the size cap and the retention period now, and say what went."""
    with existing_store(store) as opened:
        removed = opened.collect() if erase is None else opened.erase(erase)
    counts = {"text": removed.pieces, "plan": removed.plans, "journal line": removed.calls}
    listed = ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    print(f"Removed {listed}: {removed.bytes:,} bytes." if removed.bytes else "There was nothing to remove.")
