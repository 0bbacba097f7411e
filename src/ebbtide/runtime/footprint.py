"""About how many bytes a cached conversation keeps alive."""

from sys import getsizeof
from typing import Any

from msgspec import Raw, Struct, structs

from ebbtide.carry.ledger import Ledger
from ebbtide.core.conversation import Message
from ebbtide.runtime.snapshot import Snapshot

# What is not worth walking through: structs, their entries in indexes, and short strings. Fitted to tracemalloc.
TRACK = 8_000
_MESSAGE, _PART, _RAW = 280, 210, 230
_STEP, _FILE, _LINE = 900, 1_200, 125
_SHARED = frozenset({type(None), bool, int})


def of_message(message: Message, copy: Any) -> int:
    """A message as it was read, with the snapshot's copy of it."""
    size = _MESSAGE + _PART * len(message.parts)
    if type(copy) is not Raw:  # the two share most of their strings
        return size + of_values([copy, *(value for part in message.parts for value in (part.text, part.arguments))])
    for part in message.parts:
        size += getsizeof(part.text)
        if part.arguments or part.attached:
            size += of_values([part.arguments, part.attached])
    return size + _RAW + len(copy)


def of_ledger(ledger: Ledger) -> int:
    """Without its files' lines, which only a fold works out."""
    return _STEP * len(ledger.steps) + _FILE * len(ledger.files.all)


def of_lines(ledger: Ledger) -> int:
    return _LINE * sum(len(file.lines) for file in ledger.files.all)


def of_values(values: list[Any]) -> int:
    """Each object counts once. The keys of dicts are mostly shared, and do not count. It uses up the list."""
    sizes: dict[int, int] = {}
    for value in values:
        kind = type(value)
        if kind is str:
            sizes[id(value)] = getsizeof(value)
        elif kind not in _SHARED and id(value) not in sizes:
            sizes[id(value)] = getsizeof(value)
            if isinstance(value, dict):
                values += value.values()
            elif isinstance(value, list | tuple):
                values += value
            elif isinstance(value, Struct):
                values += structs.astuple(value)
            elif kind is Snapshot:
                values += (getattr(value, slot) for slot in kind.__slots__)
            elif hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields"):
                values.append(getattr(value, "__dict__", None))
    return sum(sizes.values())
