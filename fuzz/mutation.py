"""Mutation that keeps JSON well formed, since changing bytes at random seldom gets past the parser."""

import json
from copy import deepcopy
from random import Random

LONG = "~"
"""Stands for a long text, so that small inputs reach the levels."""

_ODD = (
    None, True, False, 0, -1, 1.5, 10**30, 1e308, float("nan"), "", " ", "\ud800", "\x00", LONG, LONG * 20,
    "0001-01-01T00:00:00+23:59", "<system-reminder>~</system-reminder>", [], {}, [[]], [{}], [None], [""], {"": {}},
)  # fmt: skip


def expanded(data: bytes) -> bytes:
    return data.replace(LONG.encode(), b"An error came in with the tide.\\n" * 25, 100)


def mutated(data: bytes, random: Random) -> bytes | None:
    """JSON Lines with one value replaced, removed, repeated or moved. None if the data is not JSON Lines."""
    try:
        records = [json.loads(line) for line in data.splitlines()]
    except (ValueError, RecursionError):
        return None
    places = list(_places(records))
    if not places:
        return None
    (holder, key), (source, source_key) = random.choice(places), random.choice(places)
    namesakes = [other[name] for other, name in places if name == key]
    borrowed = deepcopy(source[source_key])
    match random.randrange(6):
        case 0 | 1:
            holder[key] = deepcopy(random.choice(_ODD))
        case 2:
            del holder[key]
        case 3:
            holder[key] = deepcopy(random.choice(namesakes))
        case 4 if isinstance(holder, list):
            holder.insert(random.randrange(len(holder)), deepcopy(holder[key]))
        case 4:
            holder[str(source_key)] = borrowed
        case 5:
            holder[key] = borrowed
    return lines(records)


def lines(records: list) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
