"""Getting back what left the view: exactly for a program, a page at a time for a model."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ebbtide.core.archive import message_lines
from ebbtide.core.plan import Plan
from ebbtide.errors import InvalidRequestError, RecallError
from ebbtide.store.backend import boundary, decode, encode
from ebbtide.store.base import Hit, Store

PAGE_BYTES = 16_000
_LONG_LINE = 400
_MOST_MATCHES = 1000

Lines = tuple[int, int | None]
"""The first and last line, counted from 1. None is the end."""


class _Stretch(NamedTuple):
    ref: str
    first_line: int
    data: bytes


def recall(
    store: Store,
    scope: str | None,
    ref: str,
    *,
    message: int | None = None,
    lines: Lines | None = None,
    pattern: str | None = None,
) -> str:
    """The text under a ref, or one message or range of lines in it. With a pattern, the lines that match, numbered.

    With `message`, the ref may also be a handle.
    """
    stretch = _select(store, scope, ref, message, lines)
    if pattern is None:
        return decode(stretch.data)
    matches = _matches(stretch, pattern, whole_lines=True)
    return "".join(f"{number}:{decode(stretch.data[start:end])}\n" for number, start, end in matches)


def recall_page(
    store: Store,
    scope: str | None,
    ref: str,
    *,
    message: int | None = None,
    lines: Lines | None = None,
    pattern: str | None = None,
    page: int = 1,
    page_bytes: int = PAGE_BYTES,
) -> str:
    """One page of what `recall` gives, under one line that says where it is and how to go on."""
    stretch = _select(store, scope, ref, message, lines)
    data, about = stretch.data, ""
    if pattern is not None:
        data, about = _listing(stretch, pattern, page_bytes)
    cuts = _page_cuts(data, page_bytes)
    if not 1 <= page < len(cuts):
        raise InvalidRequestError(f"There is no page {page}: the last is {len(cuts) - 1}.")
    body = data[cuts[page - 1] : cuts[page]]
    if pattern is None:
        first = stretch.first_line + data.count(b"\n", 0, cuts[page - 1])
        last = first + body.count(b"\n", 0, -1)
        about = f"lines {first}-{last}"
    if len(cuts) > 2:
        about += f", page {page} of {len(cuts) - 1}"
    if page < len(cuts) - 1:
        about += f"; for more, repeat the call with page={page + 1}, or narrow it with pattern"
    return f"[ebbtide: stored text {stretch.ref}, {about}]\n{decode(body)}"


def search(store: Store, scope: str | None, handle: str, query: str, limit: int = 5) -> list[Hit]:
    """The best passages of all that had left the view when this handle was printed, or of the one text of a ref."""
    row = store.plan(scope, handle)
    refs = [piece.ref for piece in Plan.decode(row.body).pieces] if row else [handle]
    hits = store.search(scope, refs, query, limit)
    if refs and not hits:  # "No match" must not hide a loss, and the oldest text is the first to go.
        try:
            store.get(scope, refs[0])
        except RecallError:
            if row is None:
                raise
            raise RecallError(
                "Nothing matches, but some text has expired or is damaged, so it was not searched."
            ) from None
    return hits


def parse_ref(text: str) -> str:
    """A ref or handle also comes in quotes, or as the path of its file."""
    return found[0] if (found := re.search(r"\b[a-z0-9]{16}(?=(?:\.txt)?\W*$)", text[-200:].lower())) else text


def parse_lines(text: str) -> Lines:
    """Read `10-20`, `10-` or `10`."""
    first, dash, last = (part.strip() for part in text.replace(":", "-").replace(",", "-").partition("-"))
    try:
        return int(first), int(last) if last else None if dash else int(first)
    except ValueError:
        raise InvalidRequestError(f"lines must be a range such as 10-20, not {text[:40]!r}.") from None


def _select(store: Store, scope: str | None, ref: str, message: int | None, lines: Lines | None) -> _Stretch:
    if message is None:
        stretch = _Stretch(ref, 1, encode(store.get(scope, ref)))
    else:
        stretch = _message(store, scope, ref, message)
    return stretch if lines is None else _lines(stretch, lines)


def _message(store: Store, scope: str | None, ref: str, number: int) -> _Stretch:
    if row := store.plan(scope, ref):
        pieces = Plan.decode(row.body).pieces
        holders = [p.ref for p in reversed(pieces) if p.kind == "span" and p.start <= number < p.end]
        parts = [p.ref for p in pieces if p.kind == "part" and p.start == number]
    else:
        holders, parts = [ref], []
    failure = RecallError(f"Message #{number} is not stored under {ref}. It may still be in the conversation.")
    for holder in holders:
        try:
            text = store.get(scope, holder)
        except RecallError as error:
            failure = error
            continue
        if found := message_lines(text, number):
            return _lines(_Stretch(holder, 1, encode(text)), found)
    if len(parts) > 1:
        raise InvalidRequestError(f"Message #{number} is stored in parts. Recall each by its ref: {', '.join(parts)}.")
    if parts:
        return _select(store, scope, parts[0], None, None)
    raise failure


def _lines(stretch: _Stretch, lines: Lines) -> _Stretch:
    """Line numbers are always those of the whole piece, as in search hits and in grep."""
    (first, last), (ref, base, data) = lines, stretch
    final = base + data.count(b"\n", 0, -1)
    if not base <= first <= final or (last is not None and last < first):
        raise InvalidRequestError(f"There are no lines {first}-{last or ''}: the text has lines {base}-{final}.")
    rest = data.split(b"\n", first - base)[-1]
    if last is not None and last < final:
        rest = rest[: len(rest) - len(rest.split(b"\n", last - first + 1)[-1])]
    return _Stretch(ref, first, rest)


def _matches(stretch: _Stretch, pattern: str, *, whole_lines: bool) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each matching line, or of the surroundings of each match in a long line."""
    from ebbtide.patterns import Finder

    finder, data = Finder(pattern, stretch.data), stretch.data
    number, line_start, line_end, position = stretch.first_line, 0, -1, 0
    while match := finder.next(position):
        if match[0] > line_end:
            previous, line_start = line_start, data.rfind(b"\n", 0, match[0]) + 1
            number += data.count(b"\n", previous, line_start)
            line_end = found if (found := data.find(b"\n", match[0])) >= 0 else len(data)
        start, end = line_start, line_end
        if not whole_lines and end - start > _LONG_LINE:
            start = boundary(data, max(start, match[0] - _LONG_LINE // 2))
            end = boundary(data, min(end, min(match[1], match[0] + _LONG_LINE) + _LONG_LINE // 2))
        yield number, start, end
        position = end + 1 if end == line_end else boundary(data, max(min(match[1], end), end - _LONG_LINE // 4))


def _listing(stretch: _Stretch, pattern: str, page_bytes: int) -> tuple[bytes, str]:
    data, rows = stretch.data, []
    cuts = _page_cuts(data, page_bytes)
    for number, start, end in islice(_matches(stretch, pattern, whole_lines=False), _MOST_MATCHES):
        whole = data[max(0, start - 1) : start] in b"\n" and data[end : end + 1] in b"\n"
        where = f"{number}:" if whole else f"{number} (in part; page {bisect_right(cuts, start)}):"
        rows.append(where.encode() + data[start:end] + b"\n")
    count = f"the first {len(rows)}" if len(rows) == _MOST_MATCHES else len(rows) or "no"
    return b"".join(rows), f"{count} match{'' if count == 1 else 'es'}" + (", by line number" if rows else "")


def _page_cuts(data: bytes, size: int) -> list[int]:
    """Where each page starts, then the end. Pages end with a line, unless that would leave them half empty."""
    cuts = [0]
    while (end := cuts[-1] + size) < len(data):
        cuts.append(data.rfind(b"\n", end - size // 2, end) + 1 or boundary(data, end))
    return [*cuts, len(data)]
