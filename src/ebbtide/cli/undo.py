import sys
from pathlib import Path
from typing import Annotated

import typer

from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import Scope, existing_store, write
from ebbtide.core.plan import Fold
from ebbtide.errors import InvalidRequestError, RecallError
from ebbtide.recall import parse_ref
from ebbtide.runtime import amendments, filing

_LARGEST_SUMMARY = 1_000_000


def command(
    handle: Annotated[
        str | None, typer.Argument(metavar="HANDLE", help="From a notice. By default, the latest conversation's.")
    ] = None,
    show: Annotated[bool, typer.Option("--show-summary", help="Print the summary, and change nothing.")] = False,
    correction: Annotated[
        str | None, typer.Option("--correct", metavar="FILE", help="Replace the summary's text; - is standard input.")
    ] = None,
    store: StorePlace = None,
    scope: Scope = None,
) -> None:
    """Take back the last fold or summary, or correct a summary."""
    if show and correction is not None:
        raise InvalidRequestError("Give --show-summary or --correct, not both.")
    with existing_store(store) as opened:
        row = amendments.newest(opened, scope, handle and parse_ref(handle))
        fold = filing.decode(row).fold
        if show:
            if not (fold and fold.summary):
                raise RecallError("This conversation has no summary.")
            write(f"{fold.summary}\n")
        elif correction is not None:
            plan = amendments.correct(opened, row, _read(correction))
            print(f"The summary is replaced from the next call on. The handle is now {plan.handle}.")
        else:
            plan = amendments.undo(opened, row)
            assert fold is not None
            print(f"{_undone(fold, plan.cut)} from the next call on, if it fits. The handle is now {plan.handle}.")
            later = [(r.handle, filing.decode(r).cut) for r in amendments.onward(opened, row)]
            if ahead := next((name for name, cut in reversed(later) if cut > fold.end), None):
                print(f"A conversation that went on from here has been folded again, and is unchanged: {ahead}.")


def _undone(fold: Fold, cut: int) -> str:
    if cut < fold.end:
        return f"Undone: the view holds messages #{cut}-#{fold.end - 1} again"
    return "Undone: the view is as before the summary"


def _read(name: str) -> str:
    with sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb") as file:
        data = file.read(_LARGEST_SUMMARY + 1)
    if len(data) > _LARGEST_SUMMARY:
        raise InvalidRequestError(f"{name}: a summary holds {_LARGEST_SUMMARY:,} bytes at most.")
    try:
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidRequestError(f"{name}: the file must be text, saved as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
