"""Shortening and fencing text."""

import re

from stringzilla import contains

from ebbtide.core.estimate import weigh

ATTRIBUTE_CHARS = 500
_OUR_TAG = re.compile(r"<(?=\s*+/?\s*+ebbtide)", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Text that we write must encode as UTF-8, whatever it quotes."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def holds(text: str, part: str) -> bool:
    """As `in`, and many times faster on a long text."""
    return bool(contains(text, part)) if text.isascii() else part in text


def fence(tag: str, body: str, **attributes: object) -> str:
    """Enclose text so that nothing in it can close the fence or open another."""
    named = "".join(f' {key}="{_attribute(value)}"' for key, value in attributes.items() if value != "")
    return f"<ebbtide-{tag}{named}>\n{_OUR_TAG.sub('&lt;', body)}\n</ebbtide-{tag}>"


def _attribute(value: object) -> str:
    text = str(value)
    text = text if len(text) <= ATTRIBUTE_CHARS else f"{text[:ATTRIBUTE_CHARS]}…"
    return " ".join(text.replace('"', "'").replace("<", "&lt;").replace(">", "&gt;").splitlines())


def one_line(text: str, chars: int) -> str:
    line = " ".join(text[: chars * 3].split())
    return line if len(line) <= chars and len(text) <= chars * 3 else line[:chars] + "…"


def ends(text: str, head: int, tail: int) -> tuple[str, str]:
    """The start and the end of a longer text, cut at line ends where some are near."""
    first, last = text[:head], text[max(head, len(text.rstrip()) - tail) :][: 2 * tail + 200]
    if (cut := first.rfind("\n")) > head // 2:
        first = first[:cut]
    if 0 <= (cut := last.find("\n")) < tail // 3:
        last = last[cut + 1 :]
    return first, last


def shorten(text: str, weight: float) -> str:
    """The text if it is within this weight, else its start and end around a mark."""
    whole = weigh(text)
    if whole <= weight or not text:
        return text
    chars = max(160, int(len(text) * (weight - 12) / whole))
    if chars + 40 >= len(text):
        return text
    first, last = ends(text, chars * 2 // 5, chars * 3 // 5) if chars < 400 else ends(text, chars * 2 // 3, chars // 3)
    return f"{first}\n[… {len(text) - len(first) - len(last):,} characters left out …]\n{last}"
