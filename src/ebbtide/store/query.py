"""A search query, taken apart into the strings to look for."""

import re
import unicodedata
from collections.abc import Iterator

import stringzilla

from ebbtide.store.backend import encode

MAX_CHARACTERS = 2000
_MAX_TERMS = 24

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[^\W{_UNSPACED}]{{2,}}")
_WORD_BREAK = re.compile("_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_ENDING = re.compile("(?<=[a-z]{4})(?:ing|ed|es|s|e)$")
_WRAPPING = "\"'`“”‘’«»()[]{}<>,;:.!?*"


def fold(text: bytes | memoryview) -> bytes:
    """UTF-8 without regard to case."""
    folded: bytes = stringzilla.utf8_uncased_fold(text)
    return folded


def phrase(query: str) -> str:
    """The query as it would stand in the text."""
    typed = query[:MAX_CHARACTERS].replace("\0", " ").strip()
    return typed[1:-1] if len(typed) > 2 and typed[0] == typed[-1] and typed[0] in "\"'`" else typed


def terms(typed: str) -> dict[bytes, float]:
    """Each folded term and its weight. A long query keeps its longest terms, which are likely the rarest."""
    weights: dict[bytes, float] = {}
    for term, weight in _candidates(typed):
        for form in (term, unicodedata.normalize("NFC", term), unicodedata.normalize("NFD", term)):
            if form and not (form != term and weight < 1):
                weights.setdefault(fold(encode(form)), weight)
    return dict(sorted(weights.items(), key=lambda item: -len(item[0]) * item[1])[:_MAX_TERMS])


def _candidates(typed: str) -> Iterator[tuple[str, float]]:
    yield typed, 2
    for token in typed.split():
        if len(bare := token.strip(_WRAPPING)) > 1:
            yield bare, 1
    words = _WORD.findall(typed)
    yield from ((word, 1) for word in words)
    for run in _UNSPACED_RUN.findall(typed):
        yield run, 1
        yield from ((run[start : start + 2], 0.7) for start in range(len(run) - 1))
    for word in words:
        yield from ((part, 0.5) for part in _WORD_BREAK.split(word) if len(part) > 2)
        yield _ENDING.sub("", word), 0.4
