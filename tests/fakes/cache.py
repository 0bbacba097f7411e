"""The provider's prefix cache."""

from dataclasses import dataclass

LOOKBACK = 20
IMPLICIT_TTL = 1_800


@dataclass(frozen=True)
class Usage:
    total: int
    read: int = 0
    written: int = 0
    output: int = 0


class PrefixCache:
    def __init__(self, clock, minimum):
        self._clock = clock
        self._minimum = minimum
        self._entries = {}

    def at_markers(self, model, prompt):
        """Anthropic: entries are written only at markers, and found only within a marker's reach."""
        pieces = prompt.pieces
        marked = [i for i, piece in enumerate(pieces) if piece.ttl and piece.total >= self._minimum]
        read = max((self._read(model, prompt, _within_reach(pieces, i)) for i in marked), default=0)
        for i in marked:
            self._write(model, prompt, pieces[i], pieces[i].ttl)
        return read, max(pieces[marked[-1]].total - read, 0) if marked else 0

    def implicitly(self, model, prompt):
        """The others: an entry is written at each prompt's end and at any marker, and the longest is found."""
        if prompt.tokens < self._minimum:
            return 0, 0
        read = self._read(model, prompt, reversed(prompt.pieces))
        for piece in prompt.pieces:
            if piece.ttl or piece is prompt.pieces[-1]:
                self._write(model, prompt, piece, IMPLICIT_TTL)
        return read, prompt.tokens - read

    def _read(self, model, prompt, candidates):
        for piece in candidates:
            expiry, ttl = self._entries.get(_key(model, prompt, piece), (None, 0))
            if expiry is not None and expiry > self._clock():
                self._write(model, prompt, piece, ttl)
                return piece.total
        return 0

    def _write(self, model, prompt, piece, ttl):
        self._entries[_key(model, prompt, piece)] = (self._clock() + ttl, ttl)


def _key(model, prompt, piece):
    return model, "" if piece.role in ("tools", "system") else prompt.settings, piece.prefix


def _within_reach(pieces, marker):
    steps = 0
    for i in range(marker, -1, -1):
        yield pieces[i]
        in_a_run = pieces[i].kind in ("call", "result") and pieces[i - 1].kind == pieces[i].kind
        steps += not in_a_run
        if steps >= LOOKBACK:
            return
