"""Request bodies: read under a limit, unpacked, and written."""

import gzip
import io
import json
import zlib
from collections.abc import Callable
from typing import IO, Any

import msgspec
import zstandard

from ebbtide.dialects.plain import plain
from ebbtide.proxy.asgi import Incoming, Refusal

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}
_PIECE = 2**20


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The request body is over ebbtide's limit of {limit:,} bytes.")


async def read(request: Incoming, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "The request body ended early.")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise _too_large(limit)
        if not message.get("more_body"):
            return b"".join(chunks)


def unpack(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in _UNPACKERS:
        raise Refusal(415, f"ebbtide reads bodies that are plain, gzip or zstd, not {encoding!r}.")
    unpacked = io.BytesIO()
    try:
        with _UNPACKERS[encoding](io.BytesIO(data)) as reader:
            while piece := reader.read(_PIECE):
                if unpacked.tell() + len(piece) > limit:
                    raise _too_large(limit)
                unpacked.write(piece)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise Refusal(400, f"The request body is not valid {encoding}: {error}") from error
    return unpacked.getvalue()


def encode(body: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        return json.dumps(body, default=plain, separators=(",", ":")).encode()
