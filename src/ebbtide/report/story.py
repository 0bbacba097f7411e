"""One conversation as every report tells it, replayed or live."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, structs

from ebbtide.replay.billing import UNCOMPACTED, Bill, Line, Run
from ebbtide.report.edits import Edit

Json = dict[str, Any]
OURS = "ebbtide"


class Story(Struct, frozen=True, kw_only=True, dict=True):
    name: str
    source: str
    lines: Sequence[Line]
    others: Sequence[Run] = ()
    """Runs to set beside ours and no compaction."""
    terms: str
    """What the bill takes for granted."""
    notes: Sequence[str] = ()
    edits: Sequence[Edit] = ()
    errors: Sequence[float] = ()
    rereads: int = 0
    system_unlogged: bool = False
    """The log shows neither the system prompt nor the tools, so only their sum is known."""

    @cached_property
    def runs(self) -> list[Run]:
        """Ours first, and no compaction last."""
        ours, uncompacted = sides(self.lines)
        return [ours, *self.others, uncompacted]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(line.entry.model for line in self.lines))

    @property
    def about(self) -> str:
        window = self.lines[-1].entry.window
        return f"{self.source} · {', '.join(self.models)} · {count(len(self.lines), 'call')} · window {window:,}"

    def fill(self, line: Line) -> dict[str, int]:
        """The tokens of a call's view, by kind."""
        return shares(line.entry.fill, line.ours.tokens or 0, self.system_unlogged)


def shares(weights: Mapping[str, float], tokens: int, system_unlogged: bool) -> dict[str, int]:
    """Share the tokens out by weight, so that the parts add up to them exactly."""
    merged: defaultdict[str, float] = defaultdict(float)
    for kind, weight in weights.items():
        merged["system and tools" if system_unlogged and kind in ("system", "tools") else kind] += weight
    scale = tokens / (sum(merged.values()) or 1)
    parts = {kind: round(weight * scale) for kind, weight in merged.items()}
    if parts:
        parts[max(parts, key=parts.__getitem__)] += tokens - sum(parts.values())
    return parts


def sides(lines: Sequence[Line]) -> tuple[Run, Run]:
    return Run(OURS, [line.ours for line in lines]), Run(UNCOMPACTED, [line.uncompacted for line in lines])


def joined(stories: Sequence[Story]) -> list[Run]:
    """The runs that all of these stories have, each added up."""
    each = [{run.name: run for run in story.runs} for story in stories]
    return [Run.joined([runs[name] for runs in each]) for name in each[0] if all(name in runs for runs in each)]


def saving(run: Run, baseline: Run) -> float:
    """A share of the baseline's bill: in money where every price is known."""
    ours, theirs = (run.dollars, baseline.dollars) if run.dollars and baseline.dollars else (run.bill, baseline.bill)
    return 1 - ours.total / theirs.total if theirs.total else 0


def run_figures(runs: Sequence[Run]) -> list[Json]:
    return [
        {
            "name": run.name,
            "peak_tokens": run.peak_tokens,
            "tokens_billed": _amounts(run.bill, None),
            "dollars": (dollars := run.dollars) and _amounts(dollars, 6),
            "saving": round(saving(run, runs[-1]), 4),
        }
        for run in runs
    ]


def _amounts(bill: Bill, digits: int | None) -> Json:
    return {name: round(amount, digits) for name, amount in {"total": bill.total, **structs.asdict(bill)}.items()}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
