"""The story of a recorded conversation, replayed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from ebbtide.policy import Policy
from ebbtide.replay import logs, simulator, stand_in
from ebbtide.replay.accuracy import estimate_errors, p95
from ebbtide.replay.billing import Line
from ebbtide.replay.memory import memory_store
from ebbtide.replay.tape import Tape
from ebbtide.report import edits
from ebbtide.report.notes import notes_on
from ebbtide.report.story import Json, Story, count, joined, run_figures

PASSES = 3
"""Ours, classic, and the check of the estimates."""
TERMS = (
    "A replay holds the agent's actions fixed, so it shows cost, not whether the task would have gone as well. "
    "Where an action rests on lines or a file name that had left the view, a re-read is charged."
)


class Choices(Struct, frozen=True):
    policy: str | Policy | None = None
    window: int | None = None
    model: str | None = None
    edit_chars: int = 0
    """How much text of the edits to keep for each file; 0 for none."""


def replay_file(path: Path, choices: Choices, advance: Callable[[float], object] = lambda share: None) -> list[Story]:
    """`advance` is given each further share of the work that is done."""
    recordings = logs.read(path)
    calls = sum(len(recording.calls) for recording in recordings)
    share = 1 / calls / PASSES
    with logs.naming(path):
        return [
            _story(
                f"{path.name}, {recording.part}" if recording.part else path.name,
                Tape(recording, choices.model),
                choices,
                choices.edit_chars * len(recording.calls) / calls,
                lambda: advance(share),
            )
            for recording in recordings
        ]


def _story(name: str, tape: Tape, choices: Choices, edit_chars: float, step: Callable[[], object]) -> Story:
    with closing(memory_store()) as store:
        ours = simulator.play(tape, choices.policy, window=choices.window, store=store, step=step)
        shown = edits.edits(ours.lines, store, None, round(edit_chars)) if edit_chars else []
    classic = simulator.play(tape, Policy.named("classic"), window=choices.window, step=step)
    recorded = simulator.recorded(tape)
    return Story(
        name=name,
        source=tape.recording.source,
        lines=ours.lines,
        others=[classic.run("classic"), *([recorded] if recorded else [])],
        terms=TERMS,
        notes=[*_notes(tape, [*ours.lines, *classic.lines], ours.rereads), *notes_on(ours.lines)],
        edits=shown,
        errors=estimate_errors(tape, step),
        rereads=ours.rereads,
        system_unlogged=tape.system_unlogged,
    )


def _notes(tape: Tape, lines: Sequence[Line], rereads: int) -> Iterator[str]:
    summarised = any(line.entry.summaries for line in lines)
    yield stand_in.NOTE if summarised else "No model was called. No run needed a summary, so nothing stood in for one."
    if rereads:
        yield f"ebbtide's bill includes {count(rereads, 're-read')}."
    yield from tape.recording.notes
    if tape.hidden:
        yield f"About {tape.hidden:,} tokens of the first prompt are not in the log. They count in every run."
    if excess := tape.unexplained():
        yield f"Another {sum(excess):,} unlogged tokens arrived later, on {count(len(excess), 'call')}. They count too."
    if not any(call.usage for call in tape.calls):
        yield "The file reports no usage, so every size is an estimate, and prompts count as cached."
    if missed := _misses(tape, lines):
        yield f"The recorded run missed the cache on {count(missed, 'call')} within its lifetime. Other runs hit it."
    if own := sum(call.follows_compaction for call in tape.calls):
        yield f"The recorded agent compacted {count(own, 'time')}. The log omits what its summaries cost."


def _misses(tape: Tape, lines: Sequence[Line]) -> int:
    return sum(
        call.usage.cached * 2 < last.usage.prompt and tape.warm(number, lines[number].entry.prices)
        for number, (last, call) in enumerate(pairwise(tape.calls), 1)
        if last.usage and call.usage and last.compaction is call.compaction
    )


def figures(path: Path, stories: Sequence[Story]) -> Json:
    """What `--json` prints for a file: the sums over its conversations, then each of them."""
    conversations = [
        {"name": story.name, "models": story.models, **_figures([story]), "notes": [story.terms, *story.notes]}
        for story in stories
    ]
    return {"file": str(path), "source": stories[0].source, **_figures(stories), "conversations": conversations}


def _figures(stories: Sequence[Story]) -> Json:
    runs = run_figures(joined(stories))
    ours, levels = runs[0], [event.level for story in stories for line in story.lines for event in line.entry.events]
    error = p95([error for story in stories for error in story.errors])
    return {
        "calls": sum(len(story.lines) for story in stories),
        "bill": ours["tokens_billed"]["total"],
        "dollars": ours["dollars"] and ours["dollars"]["total"],
        "saving": ours["saving"],
        "peak_tokens": ours["peak_tokens"],
        "estimate_error_p95": None if error is None else round(error, 4),
        "edits": {level: levels.count(level) for level in dict.fromkeys(levels)},
        "rereads": sum(story.rereads for story in stories),
        "runs": runs,
    }
