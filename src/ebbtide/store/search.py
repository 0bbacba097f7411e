"""Ranked passages from one conversation's pieces, for every store.

There is no index. A search covers one conversation, and SIMD scans a million tokens for a term in a tenth of a
millisecond, so a fold pays nothing for search and other conversations do not slow it. Matching by substring finds
paths, parts of identifiers and scripts without spaces alike.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import stringzilla

from ebbtide.store import query
from ebbtide.store.backend import boundary, decode, encode
from ebbtide.store.base import Hit

_REACH = 200
"""A passage is this many bytes to either side of its rarest term."""
_GAP = bytes(_REACH)
_SAMPLES = 400
"""The most occurrences of one term that are looked at, spread evenly over the text."""
_ALL_SAMPLES = 1500
_SHORTLIST = 80
_INSIDE_A_WORD = 0.7
_SAME_PIECE = 0.6
_WORTH_SHOWING = 0.25


class _Term(NamedTuple):
    text: bytes
    occurrences: int
    weight: float


class _Passage(NamedTuple):
    score: float
    piece: int
    start: int
    end: int


def search(pieces: Mapping[str, bytes], text: str, limit: int) -> list[Hit]:
    """`pieces` is oldest first; among equal passages the newer wins."""
    typed = query.phrase(text)
    refs, originals = list(pieces), list(pieces.values())
    folded = [query.fold(data) for data in originals]
    starts = [0, *accumulate(len(data) + len(_GAP) for data in folded)]
    corpus = _GAP.join(folded)
    terms = _weigh(corpus, query.terms(typed))
    passages = []
    for position, term in _shortlist(corpus, terms, max(_SHORTLIST, 4 * limit)):
        piece = bisect_right(starts, position) - 1
        start = position - starts[piece]
        around = slice(max(0, start - _REACH), start + len(term.text) + _REACH)
        score = _score(folded[piece][around], terms) * (1.05 if encode(typed) in originals[piece][around] else 1)
        passages.append(_Passage(score, piece, start, start + len(term.text)))
    return [_hit(refs[best.piece], originals[best.piece], best) for best in _varied(passages, limit)]


def _weigh(corpus: bytes, wanted: Mapping[bytes, float]) -> list[_Term]:
    """The terms that occur, the most telling first."""
    passages = len(corpus) / _REACH + 10
    terms = [
        _Term(text, count, weight * math.log(1 + passages / count))
        for text, weight in wanted.items()
        if (count := stringzilla.count(corpus, text))
    ]
    return sorted(terms, key=lambda term: -term.weight)


def _shortlist(corpus: bytes, terms: list[_Term], size: int) -> list[tuple[int, _Term]]:
    """The places where the most telling terms gather."""
    scores: dict[int, float] = {}
    anchors: dict[int, tuple[int, _Term]] = {}
    budget = _ALL_SAMPLES
    for term in terms:
        cells: set[int] = set()
        for position in _occurrences(corpus, term):
            cell = position // _REACH
            anchors.setdefault(cell, (position, term))
            cells.update((cell - 1, cell, cell + 1))
        for cell in cells:
            scores[cell] = scores.get(cell, 0) + term.weight
        if (budget := budget - min(term.occurrences, _SAMPLES)) <= 0:
            break
    best = heapq.nlargest(size, anchors, key=lambda cell: (anchors[cell][1] is terms[0], scores[cell], _spread(cell)))
    gathered = heapq.nlargest(size // 2, anchors, key=scores.__getitem__)
    return [anchors[cell] for cell in {*best, *gathered}]


def _spread(cell: int) -> int:
    """Breaks ties evenly over the text, so that one stretch does not fill the shortlist."""
    return cell * 2654435761 % 2**32


def _occurrences(corpus: bytes, term: _Term) -> Iterator[int]:
    stride = max(1, len(corpus) // _SAMPLES if term.occurrences > _SAMPLES else len(term.text))
    position = stringzilla.find(corpus, term.text)
    while position >= 0:
        yield position
        position = stringzilla.find(corpus, term.text, position + stride) if position + stride < len(corpus) else -1


def _score(passage: bytes, terms: list[_Term]) -> float:
    score = 0.0
    for text, _, weight in terms:
        if (start := passage.find(text)) >= 0:
            end = start + len(text)
            inside = passage[start - 1 : start].isalnum() or passage[end : end + 1].isalnum()
            score += weight * _INSIDE_A_WORD if inside else weight
    return score


def _varied(passages: list[_Passage], limit: int) -> Iterator[_Passage]:
    """The best passages that do not overlap. Each one from a piece makes the next from that piece count less."""
    floor = max(passages).score * _WORTH_SHOWING if passages else 0
    left = [passage for passage in passages if passage.score >= floor]
    shown: Counter[int] = Counter()
    while left and shown.total() < limit:
        best = max(left, key=lambda p: (p.score * _SAME_PIECE ** shown[p.piece], p.piece, p.end - p.start, p.start))
        yield best
        shown[best.piece] += 1
        left = [p for p in left if p.piece != best.piece or abs(p.start - best.start) > 2 * _REACH]


def _hit(ref: str, data: bytes, passage: _Passage) -> Hit:
    """The passage in whole lines, except where a line is longer than it."""
    start, end = _unfolded(data, passage.start), _unfolded(data, passage.end)
    low, high = boundary(data, max(0, start - _REACH)), boundary(data, min(len(data), end + _REACH))
    if low and (newline := data.find(b"\n", low - 1, start)) >= 0:
        low = newline + 1
    if (high < len(data) or data.endswith(b"\n")) and (newline := data.rfind(b"\n", end, high + 1)) >= 0:
        high = newline
    first = stringzilla.count(memoryview(data)[:low], b"\n") + 1
    return Hit(ref, first, first + data.count(b"\n", low, high), decode(data[low:high]))


def _unfolded(data: bytes, offset: int) -> int:
    """Where an offset into the folded text lies in the original. A few letters change length when folded."""

    def folded_length(end: int) -> int:
        return len(query.fold(memoryview(data)[: boundary(data, end)]))

    if offset <= len(data) and folded_length(offset) == offset:
        return offset
    return bisect_left(range(len(data)), offset, key=folded_length)
