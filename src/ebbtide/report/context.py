"""What is in a conversation's window now."""

from pathlib import Path

from msgspec import Struct

from ebbtide.core.plan import Plan
from ebbtide.core.tally import Tally
from ebbtide.replay import logs, simulator
from ebbtide.replay.tape import Tape, parse
from ebbtide.report.replayed import Choices
from ebbtide.report.story import Story, shares
from ebbtide.runtime.filling import Filling


class Contents(Struct, frozen=True):
    tokens: int
    breakdown: dict[str, int]


class Context(Struct, frozen=True):
    """The last call's view. `as_given` is the same call as a file has it, without ebbtide."""

    name: str
    model: str
    calls: int
    window: int
    limit: int
    tokens: int
    full_tokens: int
    until_rewrite: int
    until_limit: int
    breakdown: dict[str, int]
    as_given: Contents | None


def of_story(story: Story, as_given: Contents | None = None) -> Context:
    line = story.lines[-1]
    entry, tokens = line.entry, line.ours.tokens or 0
    until_limit = max(0, entry.limit - tokens)
    return Context(
        name=story.name,
        model=entry.model,
        calls=len(story.lines),
        window=entry.window,
        limit=entry.limit,
        tokens=tokens,
        full_tokens=line.uncompacted.tokens or 0,
        until_rewrite=until_limit if entry.headroom is None else min(entry.headroom, until_limit),
        until_limit=until_limit,
        breakdown=_largest_first(story.fill(line)),
        as_given=as_given,
    )


def of_file(path: Path, choices: Choices) -> Context:
    """Of the file's main conversation."""
    recording = logs.read(path)[0]
    with logs.naming(path):
        tape = Tape(recording, choices.model)
        lines = simulator.play(tape, choices.policy, window=choices.window).lines
    envelope, history = parse(tape.dialect, tape.as_sent(-1))
    tally, usage = Tally(history, Plan()), tape.calls[-1].usage
    tokens = usage.prompt if usage else round((envelope.weight + tally.weight) * tape.ratio)
    weights = Filling(Plan(), tally).advance(history, tally, len(history)).within(envelope)
    given = Contents(tokens, _largest_first(shares(weights, tokens, tape.system_unlogged)))
    story = Story(name=path.name, source=recording.source, lines=lines, terms="", system_unlogged=tape.system_unlogged)
    return of_story(story, given)


def _largest_first(parts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(parts.items(), key=lambda part: -part[1]))
