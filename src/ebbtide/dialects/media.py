"""The size of what is not text. Images and PDFs are priced by their pixels and pages, never by their encoded length."""

import binascii
import re
import struct
from math import ceil
from typing import Any

from ebbtide.core.conversation import TEXT_FRAME, Part, as_text
from ebbtide.core.estimate import weigh
from ebbtide.dialects.plain import Json, essence

PATCH, MOST_IMAGE_TOKENS, USUAL_IMAGE_TOKENS, PAGE_TOKENS = 28, 4_784, 1_600, 2_600
SEALED_CHARS_PER_TOKEN = 6

_MEDIA_TYPES = {
    "image",
    "image_url",
    "input_image",
    "computer_screenshot",
    "document",
    "file",
    "input_file",
    "input_audio",
}
_MEDIA_KEYS = {"inlineData", "inline_data", "fileData", "file_data"}
_DATA_KEYS = {"data", "url", "image_url", "audio_url", "file_data", "result", "base64"}
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xc2]\x00[\x0b\x11\x14]\x08(..)(..)", re.DOTALL)
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


def is_media(block: Json) -> bool:
    return str(block.get("type")) in _MEDIA_TYPES or not _MEDIA_KEYS.isdisjoint(block)


def attachment(block: Json, fixed: bool | None = None) -> Part:
    """An image, a file, or a block that we do not know. Only media may be replaced."""
    block = essence(block)
    weight, media, size = measure(block)
    fixed = not is_media(block) if fixed is None else fixed
    return Part("attachment", weight + TEXT_FRAME, fixed=fixed, attached=block, media=media, media_bytes=size)


def measure(block: Json) -> tuple[float, int, int]:
    """A block's weight, its images or pages, and their encoded bytes."""
    payloads: list[str] = []
    sealed: list[str] = []
    weight = weigh(as_text(_lift(block, payloads, sealed))) + sum(map(len, sealed)) / SEALED_CHARS_PER_TOKEN
    if not payloads and is_media(block) and weight < 200:
        return USUAL_IMAGE_TOKENS, 1, 0
    media = 0
    for payload in payloads:
        tokens, pages = _payload(payload)
        weight, media = weight + tokens, media + pages
    return weight, media, sum(map(len, payloads))


def _lift(value: Any, payloads: list[str], sealed: list[str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _lift(item, payloads, sealed, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_lift(item, payloads, sealed, key) for item in value]
    if isinstance(value, str) and len(value) > 64 and " " not in value[:200]:
        if key in _DATA_KEYS and not value.startswith("http"):
            payloads.append(value)
            return ""
        if "encrypted" in key or "ignature" in key:
            sealed.append(value)
            return ""
    return value


def _payload(payload: str) -> tuple[float, int]:
    start = payload.find(",", 0, 100) + 1
    is_pdf = payload.startswith("JVBER", start)
    try:
        data = binascii.a2b_base64(payload[start:] if is_pdf else payload[start : start + 131_072])
    except ValueError:
        return USUAL_IMAGE_TOKENS, 1
    if is_pdf:
        pages = len(_PDF_PAGE.findall(data)) or ceil(len(data) / 100_000)
        return pages * PAGE_TOKENS, pages
    if data.startswith(b"\x89PNG\r\n") and data[12:16] == b"IHDR" and len(data) >= 24:
        width, height = struct.unpack(">II", data[16:24])
    elif data.startswith(b"\xff\xd8") and (frames := _JPEG_FRAME.findall(data)):
        height, width = (int.from_bytes(side) for side in frames[-1])
    else:
        return USUAL_IMAGE_TOKENS, 1
    return min(MOST_IMAGE_TOKENS, ceil(width / PATCH) * ceil(height / PATCH)), 1
