"""What the commands that work on a store share."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from ebbtide import settings
from ebbtide.errors import StoreError
from ebbtide.store.backend import encode
from ebbtide.store.base import Store

Scope = Annotated[str | None, typer.Option(metavar="TENANT", help="See this tenant alone. By default, every one.")]

_STEERS_A_TERMINAL = re.compile("\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@contextmanager
def existing_store(place: str | None) -> Iterator[Store]:
    """A mistyped folder is an error, and is not made into a store."""
    with closing(settings.load(store=place).open_store()) as store:
        if store.folder and not store.folder.is_dir():
            raise StoreError(f"There is no store at {store.folder.parent}.")
        yield store


def write(text: str) -> None:
    """A file or a pipe gets the exact bytes. A terminal is shown control characters, and does not obey them."""
    if sys.stdout.isatty():
        shown = _STEERS_A_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text.removesuffix("\n"))
        print(shown.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)
    else:
        sys.stdout.buffer.write(encode(text))
        sys.stdout.buffer.flush()
