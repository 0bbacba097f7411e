"""Search: how often the right piece is in the top five, and how long a search takes."""

import random
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from bench import sources
from bench.timing import table, times
from ebbtide import Compactor, Tools
from ebbtide.replay.logs import read
from ebbtide.store import open_store

TRANSCRIPTS = Path(__file__).parents[2] / "shared" / "transcripts"
EACH = 40
KINDS = {
    "a path": r"(?:[\w.-]{1,60}/){1,12}[\w-]{1,60}\.\w{1,5}\b",
    "an identifier": r"\b[A-Za-z]{2,}(?:_[A-Za-z0-9]+|[A-Z][a-z]+)+\b",
    "an error line": r"(?m)^.{0,100}(?:Error|error:|Exception|FAILED|fatal:).{5,100}$",
    "words of a user": r"(?ms)^=== #\d+ user ===\n(?!<)(.*?)(?=^=== #|\Z)",
}


def queries(pieces: dict[str, str], chance: random.Random) -> Iterator[tuple[str, str, str, str]]:
    """The kind, the query, the piece that it is drawn from, and the text there."""
    for kind, pattern in KINDS.items():
        found = [(text.strip(), ref) for ref in pieces for text in sorted({*re.findall(pattern, pieces[ref])})]
        for text, ref in chance.sample(found, min(EACH, len(found))):
            if kind != "words of a user":
                yield kind, text, ref, text
            elif len(words := list(re.finditer(r"\S+", text))) >= 6:
                run = words[(start := chance.randrange(len(words) - 5)) : start + 6]
                source = text[run[0].start() : run[-1].end()]
                yield kind, " ".join(word[0] for word in run[:4]), ref, text[run[0].start() : run[3].end()]
                yield "four of six such words, shuffled", " ".join(w[0] for w in chance.sample(run, 4)), ref, source


def pieces_of(compactor: Compactor, handle: str) -> dict[str, str]:
    refs = (Path(line.partition("\t")[0]).stem for line in compactor.recall(handle).splitlines())
    return {ref: compactor.recall(ref) for ref in refs}


def recorded(compactor: Compactor) -> Iterator[str]:
    """The last handle of each recorded conversation."""
    for path in sorted(TRANSCRIPTS.glob("*/*.gz")):
        for recording in read(path):
            tools = [*recording.head.get("tools", ()), *Tools(compactor, recording.form, only="recall").definitions]
            for call in recording.calls:
                view = compactor.prepare(recording.request(call) | {"tools": tools}, dialect=recording.form)
            if view.handle:
                yield view.handle


def accuracy(compactor: Compactor, title: str, handles: list[str]) -> None:
    chance = random.Random(0)
    found: defaultdict[str, defaultdict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for handle in handles:
        pieces = pieces_of(compactor, handle)
        lowered = [text.lower() for text in pieces.values()]
        for kind, query, ref, source in queries(pieces, chance):
            hits = compactor.search(handle, query)
            same = any(hit.ref == ref for hit in hits)
            marks = {"holds": any(source in pieces[hit.ref] for hit in hits), "same": same}
            if sum(source.lower() in text for text in lowered) <= 5:
                marks["rare"] = same
            for mark, hit in marks.items():
                found[kind][mark].append(hit)
                found["~all"][mark].append(hit)
    table(
        f"In the top five: {title}",
        ["Query", "A piece that holds it", "The very piece it was drawn from", "The same, if 5 pieces at most hold it"],
        ([kind.strip("~"), *(rate(found[kind][mark]) for mark in ("holds", "same", "rare"))] for kind in sorted(found)),
    )


def rate(hits: list[bool]) -> str:
    return f"{statistics.fmean(hits):.1%} of {len(hits):,}" if hits else "none"


def speed(name: str, place: str) -> list[object]:
    with Compactor(store=place) as compactor:
        requests = (sources.request(compactor, [*sources.history(6_000, first)][-1]) for first in count(1))
        others = set(islice(filter(None, (compactor.compact(request).handle for request in requests)), 1_000))
        assert len(others) == 1_000
        handle = sources.play(compactor, 1_050_000).handle
        asked = [query for _, query, _, _ in queries(pieces_of(compactor, handle), random.Random(1))]
        warm = [times(lambda query=query: compactor.search(handle, query), 1)[0] for query in asked]
    cold = []
    for query in asked[::8]:
        with closing(open_store(place)) as store:
            store.secret()
            fresh = Compactor(store=store)
            cold += times(lambda fresh=fresh, query=query: fresh.search(handle, query), 1)
    return [name, len(warm), statistics.median(warm), statistics.quantiles(warm, n=20)[-1], statistics.median(cold)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Compactor(store=folder, window=64_000) as compactor:
        if TRANSCRIPTS.is_dir():
            handles = list(recorded(compactor))
            accuracy(compactor, f"{len(handles)} recorded conversations at a 64K window", handles)
        else:
            print(f"There are no recorded conversations in {TRANSCRIPTS}, so those are left out.")
        accuracy(compactor, "1M tokens of Python source", [sources.play(compactor, 1_050_000).handle])
        table(
            "Searching 1M tokens in a store with 1,000 other conversations (ms)",
            ["Store", "Queries", "Median", "95th percentile", "First in a process"],
            (speed(name, place()) for name, place in sources.stores()),
        )


if __name__ == "__main__":
    main()
