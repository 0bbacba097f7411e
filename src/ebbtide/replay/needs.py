"""What each of the agent's actions takes from earlier in the conversation."""

from collections.abc import Iterator

from msgspec import Struct

from ebbtide.carry.files import File
from ebbtide.carry.ledger import Ledger, Step
from ebbtide.carry.sightings import sightings
from ebbtide.core import archive
from ebbtide.core.conversation import Envelope, History
from ebbtide.core.toolbox import Toolbox

SEARCH_WEIGHT = 300
"""What a search for a file's name returns."""
MOST_WEIGHT = 25_000
LOOKBACK = 40
"""An edit's old text is looked for in this many of the latest steps on its file."""


class Need(Struct, frozen=True):
    """An action on a file rests on these texts. Getting them back brings `weight` into the view."""

    path: str
    texts: tuple[str, ...]
    weight: float


def needs(envelope: Envelope, history: History, starts: list[int]) -> list[list[Need]]:
    """For each call, what its reply takes from earlier steps: the lines that it replaces, or a file's name."""
    found: list[list[Need]] = [[] for _ in starts]
    earlier: dict[File, list[Step]] = {}
    number = 0
    for step in Ledger(Toolbox(envelope, {}), "").advance(history).steps:
        while number + 1 < len(found) and starts[number + 1] <= step.index:
            number += 1
        for file in step.files if step.kind != "grep" else ():
            known = [each for each in earlier.get(file, [])[-LOOKBACK:] if each.end() < starts[number]]
            if known:
                found[number] += _needs(step, file, known)
        for file in step.files:
            earlier.setdefault(file, []).append(step)
    return found


def _needs(step: Step, file: File, known: list[Step]) -> Iterator[Need]:
    name = file.path.rpartition("/")[2]
    olds = [
        seen.old
        for seen in sightings(step.kind, step.call.arguments, step.outcome)
        if seen.path.endswith(name) and seen.kind in ("replaced", "patched")
    ]
    lines = {max(map(str.strip, old.splitlines()), key=len) for old in olds if old.strip()}
    sources = [(archive.body(each.call), each) for each in known] if lines else []
    seen = tuple(line for line in lines if any(line in each.result.text or line in body for body, each in sources))
    if seen:
        read = next((each.result.weight for each in reversed(known) if each.kind in ("read", "shell")), None)
        yield Need(file.path, seen, min(MOST_WEIGHT, read or max(each.call.weight for each in known)))
    elif name in archive.body(step.call):
        yield Need(file.path, (name,), SEARCH_WEIGHT)
