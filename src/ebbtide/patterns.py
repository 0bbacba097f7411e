"""Matching a pattern that a model wrote. RE2 never backtracks, and its memory is capped."""

import re
import time
from contextlib import suppress
from typing import Any

import re2

from ebbtide.errors import InvalidRequestError

MAX_CHARACTERS = 1000
SECONDS = 2.0
_STEPS = 30_000_000
"""A match costs at most the text's length times the program's. The clock is read after this much of that."""
_LARGEST_PROGRAM = 10_000


class Finder:
    """Finds a pattern in UTF-8 text. No match crosses a line, and case is ignored unless the pattern has a capital.

    A pattern that is no regular expression, or matches nowhere as one, is taken as plain text.
    """

    def __init__(self, pattern: str, data: bytes) -> None:
        if not 0 < len(pattern) <= MAX_CHARACTERS:
            raise InvalidRequestError(f"A pattern must have 1 to {MAX_CHARACTERS:,} characters.")
        self._data = data
        self._deadline = time.monotonic() + SECONDS
        self._compiled = expression = _compile(pattern, literal=False)
        if not self.next(0):
            self._compiled = _compile(pattern, literal=True)
            if expression is None and not self.next(0):
                raise InvalidRequestError(
                    "The pattern is not in the text, and is no valid regular expression. "
                    "Look-around, back-references and repeats over 1,000 are not supported."
                )

    def next(self, position: int) -> tuple[int, int] | None:
        """The start and end of the first match from here on."""
        while self._compiled and position < len(self._data):
            if time.monotonic() > self._deadline:
                raise InvalidRequestError("The pattern takes too long to match. Use a simpler one, or a line range.")
            window = _STEPS // self._compiled.programsize
            end = position + window
            if match := self._compiled.search(self._data, position, end):
                past_the_last_line = match.start() == len(self._data) and self._data.endswith(b"\n")
                return None if past_the_last_line else match.span()
            if end >= len(self._data):
                break
            position = max(self._data.rfind(b"\n", position, end) + 1, position + window // 2)
        return None


def _compile(pattern: str, literal: bool) -> Any:
    options = re2.Options()
    options.literal, options.never_nl, options.never_capture, options.log_errors = literal, True, True, False
    options.case_sensitive = any(map(str.isupper, re.sub(r"\\.", "", pattern)))
    options.max_mem = 2**21
    with suppress(re2.error):
        compiled = re2.compile((pattern if literal else f"(?m){pattern}").encode("utf-8", "surrogatepass"), options)
        if compiled.programsize <= _LARGEST_PROGRAM:
            return compiled
    return None
