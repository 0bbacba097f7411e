"""Hashes that name messages, histories and stored pieces."""

import hmac
import json
from hashlib import sha256
from string import ascii_lowercase
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode
_LETTERS = (ascii_lowercase.encode() * 10)[:256]


def digest(value: Any) -> bytes:
    """A hash of plain JSON that ignores key order."""
    try:
        return sha256(_encode(value)).digest()
    except UnicodeEncodeError:  # msgspec refuses lone surrogates
        return sha256(json.dumps(value, sort_keys=True).encode()).digest()


def root(scope: str) -> bytes:
    return digest(["ebbtide", scope])


def link(previous: bytes, message: bytes) -> bytes:
    return sha256(previous + message).digest()


def name(data: bytes) -> str:
    """Sixteen letters. All names weigh the same, so that chance never moves a decision."""
    return sha256(data).digest()[:16].translate(_LETTERS).decode()


def ref(secret: bytes, scope: str, text: str) -> str:
    """The same text has the same ref within a scope, and nobody without the secret can work it out."""
    return name(hmac.digest(secret + root(scope), text.encode("utf-8", "surrogatepass"), "sha256"))
