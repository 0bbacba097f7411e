"""The options that several commands take, and their voice."""

import sys
from typing import Annotated

import typer

Window = Annotated[int | None, typer.Option(min=1, metavar="TOKENS", help="By default the server's or the model's.")]
StorePlace = Annotated[str | None, typer.Option(metavar="PLACE", help="A folder or a postgresql:// URL.")]
PolicyName = Annotated[str | None, typer.Option(metavar="NAME", help="default, late, classic, classic-collapse or pi.")]
Shadow = Annotated[bool, typer.Option("--shadow", help="Forward untouched, and record what would have been done.")]


def say(text: str) -> None:
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    print(f"ebbtide: {printable}", file=sys.stderr, flush=True)
