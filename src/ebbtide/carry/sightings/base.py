"""One thing that was learned of one file."""

from typing import Literal

from msgspec import Struct

EVERY_FILE = "*"


class Sighting(Struct, frozen=True, gc=False):
    """
    | kind      | meaning                                                                  |
    | shown     | `text` was read, from `line` on                                          |
    | matched   | `text` is grep's numbered lines                                          |
    | glimpsed  | `text` is from an unknown place in the file                              |
    | written   | `text` is the whole file                                                 |
    | replaced  | `old` became `text`                                                      |
    | patched   | the whole lines `old`, the next after the line `anchor`, became `text`   |
    | altered   | it changed in a way that was not seen                                    |
    | doubted   | it may have changed                                                      |
    | copied    | it is a copy of the path `old`                                           |
    | restored  | git put back the revision `old`, or else the last commit                 |
    """

    kind: Literal[
        "shown", "matched", "glimpsed", "written", "replaced", "patched", "altered", "doubted", "deleted", "copied",
        "restored", "committed",
    ]  # fmt: skip
    path: str
    text: str = ""
    old: str = ""
    line: int = 1
    whole: bool = False
    """All of the file was asked for, or every occurrence replaced."""
    numbered: bool | None = None
    """Whether shown lines bear their numbers. None if the tool's habit is unknown."""
    anchor: str = ""
