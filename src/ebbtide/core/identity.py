"""Hashes that name messages, histories and stored pieces."""

import hmac
import json
from base64 import b32encode
from hashlib import sha256
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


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
    """Sixteen characters that a model copies reliably."""
    return b32encode(data[:10]).decode().lower()


def ref(secret: bytes, scope: str, text: str) -> str:
    """The same text has the same ref within a scope, and nobody without the secret can work it out."""
    return name(hmac.digest(secret + root(scope), text.encode("utf-8", "surrogatepass"), "sha256"))
