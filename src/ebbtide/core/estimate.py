"""Token estimates with no tokenizer. The meter scales them by a ratio learned from reported usage.

A byte-pair tokenizer first cuts text into runs (a word, a number, some punctuation, line ends) and then spends more
tokens on the longer and rarer ones. So each run has a price for starting, and each byte a price of its own. Prices are
written into translation tables, those of runs as set bits, so that they are added up at C speed.
"""

from string import ascii_lowercase, ascii_uppercase, digits, punctuation

from stringzilla import bytesum, translate

from ebbtide.core.limits import MAX_TEXT_CHARS, too_many

_RUN_UNIT, _BYTE_UNIT = 0.5, 0.12

# Bytes, the bits that a run of them pays once, and the units that each one pays. Later rows override earlier ones.
# Fitted to four open tokenizers and to Claude's reported usage, whose scale it has. OpenAI counts about 0.8 of it.
_PRICES = (
    (bytes(range(0x80)), 0, 7),  # control characters merge with nothing
    (b" \t", 0, 1),  # a space joins the word after it
    (b"\r\n", 0b00000001, 1),
    (ascii_lowercase.encode(), 0b00000010, 1),
    (ascii_uppercase.encode(), 0, 4),
    (punctuation.encode(), 0b00001100, 1),
    (digits.encode(), 0b01110000, 3),
    (bytes(range(0x80, 0xC0)), 0b10000000, 1),  # UTF-8 continuation
    (bytes(range(0xC0, 0xE0)), 0b10000000, 2),  # accented Latin, Greek, Cyrillic, Hebrew, Arabic
    (bytes(range(0xE0, 0xF0)), 0b10000000, 5),  # Chinese, Japanese, Korean, Indic scripts
    (b"\xe2", 0b10000000, 2),  # typographic marks, arrows, box drawing
    (bytes(range(0xF0, 0x100)), 0b10000000, 8),  # emoji
)
_BY_BYTE = {byte: (run, units) for members, run, units in _PRICES for byte in members}
_RUN_BITS = bytes(_BY_BYTE[byte][0] for byte in range(256))
_BYTE_UNITS = bytes(_BY_BYTE[byte][1] for byte in range(256))
_as_int = int.from_bytes


def weigh(text: str) -> float:
    """About how many tokens a current tokenizer makes of this text."""
    if len(text) > MAX_TEXT_CHARS:
        raise too_many(len(text), "characters in one text", MAX_TEXT_CHARS)
    data = text.encode("utf-8", "surrogatepass")
    runs = _as_int(translate(data, _RUN_BITS))
    starts = runs ^ (runs & (runs >> 8))
    units: int = bytesum(translate(data, _BYTE_UNITS))
    return starts.bit_count() * _RUN_UNIT + units * _BYTE_UNIT
