"""What an `apply_patch` call does to files."""

import re
from collections.abc import Iterator

from ebbtide.carry.sightings.base import Sighting

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?", re.MULTILINE)
_HUNK = re.compile(r"^@@(.*)\n", re.MULTILINE)


def patch(text: str) -> Iterator[Sighting]:
    _, *sections = _FILE.split(text.partition("*** End Patch")[0])
    for verb, path, target, body in zip(*(sections[n::4] for n in range(4)), strict=True):
        path = path.strip()
        if target:
            yield Sighting("copied", target.strip(), old=path)
        if verb == "Delete" or target:
            yield Sighting("deleted", path)
        if verb == "Add":
            yield Sighting("written", path, "".join(line[1:] for line in body.splitlines(keepends=True)))
        elif verb == "Update":
            yield from _hunks((target or path).strip(), body)


def _hunks(path: str, body: str) -> Iterator[Sighting]:
    pieces = ["", *_HUNK.split(body)]
    for anchor, hunk in zip(pieces[::2], pieces[1::2], strict=True):
        lines = [line for line in hunk.removesuffix("\n").split("\n") if not line.startswith("***")]
        old = "\n".join(line[1:] for line in lines if line[:1] != "+")
        new = "\n".join(line[1:] for line in lines if line[:1] != "-")
        if old.strip():
            yield Sighting("patched", path, new, old, anchor=anchor.strip())
        elif hunk.strip():
            yield Sighting("altered", path)
