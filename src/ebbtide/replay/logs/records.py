"""A file as a list of JSON values, each with the line on which it starts."""

import codecs
import gzip
import json
import re
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ebbtide.errors import InvalidRequestError, LimitError

MAX_BYTES = 1 << 30
_GZIP_MAGIC = b"\x1f\x8b"
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_parse = json.JSONDecoder().raw_decode

T = TypeVar("T")


class Record(NamedTuple):
    line: int
    value: Any

    def get(self, key: str) -> Any:
        return self.value.get(key) if isinstance(self.value, dict) else None

    def read_as(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(self.value, shape, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InvalidRequestError(f"line {self.line}: {error}") from None


def seconds(moment: datetime | None) -> float | None:
    """Seconds since the epoch. A time with no zone counts as UTC, so that it reads the same on every machine."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def load(path: Path) -> list[Record]:
    """Read JSON or JSON Lines, gzipped or not; "-" is standard input. A half-written last line is left out."""
    text = _text(path)
    records: list[Record] = []
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _parse(text, start)
        except json.JSONDecodeError as error:
            if records and "\n" not in text[start:].rstrip():
                break
            place = f"line {line}" if records else f"line {error.lineno}, column {error.colno}"
            raise InvalidRequestError(f"{place}: not JSON ({error.msg.removesuffix(' at')})") from None
        except (RecursionError, ValueError):
            raise LimitError(f"line {line}: the JSON nests too deeply or holds too long a number") from None
        records.append(Record(line, value))
    if not records:
        raise InvalidRequestError("the file is empty")
    return records


def _text(path: Path) -> str:
    with open(0 if str(path) == "-" else path, "rb") as file:
        try:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file).read(MAX_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InvalidRequestError(f"damaged gzip data ({error})") from None
    if len(data) > MAX_BYTES:
        raise LimitError(f"the file holds more than {MAX_BYTES >> 30} GiB")
    try:
        # An incremental decoder holds back a character that a half-written last line cut in two.
        return codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidRequestError(f"line {line}: not {error.encoding.upper()} text") from None
