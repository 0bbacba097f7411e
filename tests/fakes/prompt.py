"""A request as the model would be shown it: a flat run of pieces, each with a size and a hash of all before it."""

import base64
import hashlib
import math
import struct
from dataclasses import dataclass
from functools import cached_property

import msgspec

PIECE_OVERHEAD = 3
PAGE_TOKENS = 1_500


def dump(value):
    return msgspec.json.encode(value).decode()


def digest(*parts):
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def bare(value):
    """An object without its cache marker and null fields, neither of which the model sees."""
    return {k: v for k, v in value.items() if v is not None and k not in ("cache_control", "prompt_cache_breakpoint")}


def canonical(value):
    return msgspec.json.encode(bare(value), order="sorted").decode()


def image_tokens(data, patch):
    """By area for a PNG, whose size is in its header; otherwise a flat 1,000."""
    data = data.rpartition("base64,")[2]
    if not data.startswith("iVBORw0KGgo"):
        return 1_000
    width, height = struct.unpack(">II", base64.b64decode(data[:32])[16:24])
    return min(math.ceil(width / patch) * math.ceil(height / patch), 1_568)


@dataclass(slots=True)
class Piece:
    role: str  # "tools", "system", "user", "assistant" or "tool"
    kind: str  # "text", "call", "result", "thinking", "media" or "other"
    text: str
    key: str
    total: int  # tokens up to and including this piece
    prefix: str
    ttl: int | None  # the lifetime of a cache marker on it


class Prompt:
    def __init__(self, bytes_per_token):
        self.bytes_per_token = bytes_per_token
        self.pieces = []
        self.tools = []
        self.images = 0
        self.max_output = 0
        self.thinks = False
        self.settings = ""  # parameters whose change costs the cached messages
        self.notes = {}  # what a dialect's reader leaves for its writer

    def count(self, text):
        return math.ceil(len(text.encode()) / self.bytes_per_token)

    def add(self, role, kind, text, *, identity="", extra=0, ttl=None):
        key = digest(role, kind, text, identity)
        before = self.pieces[-1].prefix if self.pieces else ""
        total = self.tokens + self.count(text) + extra + PIECE_OVERHEAD
        self.pieces.append(Piece(role, kind, text, key, total, digest(before, key), ttl))

    @property
    def tokens(self):
        return self.pieces[-1].total if self.pieces else 0

    @cached_property
    def text(self):
        """All that the model can read, but for the tools' schemas."""
        return "\n".join(piece.text for piece in self.pieces if piece.role != "tools")

    @cached_property
    def newest(self):
        """The pieces after the model's last turn."""
        start = max((i for i, p in enumerate(self.pieces) if p.role in ("assistant", "tools")), default=-1)
        return [piece for piece in self.pieces[start + 1 :] if piece.role != "system"]

    @property
    def last(self):
        return "\n".join(piece.text for piece in self.newest)

    @property
    def asks_for_summary(self):
        texts = [piece.text for piece in self.newest if piece.role == "user" and piece.kind == "text"]
        return bool(texts) and "<analysis>" in texts[-1] and "<summary>" in texts[-1]

    def extends(self, earlier):
        size = len(earlier.pieces)
        return size <= len(self.pieces) and self.pieces[size - 1].prefix == earlier.pieces[-1].prefix
