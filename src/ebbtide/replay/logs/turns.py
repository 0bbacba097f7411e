"""What every reader makes of its log, a list of turns, and how turns become a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

from ebbtide.core.events import Usage
from ebbtide.replay.logs.forms import NO_INPUT, WRITERS, Writer
from ebbtide.replay.logs.recording import Call, Compaction, Form, Json, Recording

UNKNOWN_MODEL = "unknown"
ASSUMED_GAP = 10.0
UNTIMED = f"The file has no times, so calls count as {ASSUMED_GAP:.0f} seconds apart and the cache as warm."
_MAX_TOKENS = 8_192
_LARGEST_PROMPT = 10_000_000


@dataclass
class Input:
    """Parts that the user, the harness or a tool added."""

    parts: list[Json]


@dataclass
class Reply:
    """One response of the model."""

    parts: list[Json]
    time: float | None = None
    model: str | None = None
    usage: Usage | None = None


@dataclass
class Reset:
    """The recorded agent's own compaction: `turns` took the place of everything before."""

    turns: list["Turn"]


Turn = Input | Reply | Reset


def text_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def abandoned(calls: int) -> tuple[str, ...]:
    """The note for calls that a rewind left behind."""
    return (f"The branch that ends the log is replayed; calls on abandoned branches are left out: {calls}.",) * (
        calls > 0
    )


def assemble(
    source: str,
    form: Form,
    turns: Sequence[Turn],
    *,
    head: Json | None = None,
    part: str = "",
    window: int | None = None,
    notes: tuple[str, ...] = (),
    reads_with: Json | None = None,
) -> Recording:
    """Join turns into one history. The log's own summaries stay out of it, since it keeps what they replaced.

    `reads_with` is a call of the tool with which this agent can read files, whether or not it did.
    """
    writer = WRITERS[form]
    history, calls = _weave(writer, turns)
    if history and history[-1].get("content") == text_blocks(NO_INPUT):
        history.pop()
    head = ({"max_tokens": _MAX_TOKENS} if form == "anthropic" else {}) | (head or {})
    if tools := writer.tools(history + (writer.reply([reads_with]) if reads_with else [])):
        head["tools"] = tools
        notes += ("The file omits the tool schemas, so the names of the tools that were called stand in for them.",)
    if not any(isinstance(turn, Reply) and turn.time for turn in turns):
        notes += (UNTIMED,)
    return Recording(source, form, head, history, calls, part, window, notes)


def _plausible(usage: Usage) -> bool:
    """Aborted calls report zeros, and some gateways a total for the whole session."""
    counts = usage.cached, usage.written, usage.output, usage.prompt - usage.cached - usage.written
    return min(counts) >= 0 < usage.prompt and usage.prompt + usage.output <= _LARGEST_PROMPT


def _weave(writer: Writer, turns: Sequence[Turn]) -> tuple[list[Json], list[Call]]:
    history: list[Json] = []
    calls: list[Call] = []
    reply: list[Json] = []
    waiting: list[Json] = []
    shortened: list[Turn] | None = None
    compaction = None
    replies = [turn for turn in turns if isinstance(turn, Reply)]
    model = next((turn.model for turn in replies if turn.model), UNKNOWN_MODEL)
    time = next((turn.time for turn in replies if turn.time), 0.0)
    for turn in turns:
        if isinstance(turn, Reset) and calls:
            shortened = list(turn.turns)
        elif isinstance(turn, Reset):  # a resumed log opens with the summary, which is all there is of its past
            waiting = [part for opening in turn.turns if isinstance(opening, Input) for part in opening.parts]
        elif isinstance(turn, Input):
            waiting += turn.parts
            if shortened is not None:
                shortened.append(turn)
        elif entries := writer.reply(turn.parts):
            history += writer.inputs(reply, waiting)
            if shortened is not None:
                compaction, shortened = Compaction(_weave(writer, shortened)[0], len(history)), None
            reply, waiting = entries, []
            time, model = max(time, turn.time) if turn.time else time + ASSUMED_GAP, turn.model or model
            usage = turn.usage if turn.usage and _plausible(turn.usage) else None
            calls.append(Call(len(history), len(history) + len(entries), time, model, usage, compaction))
            history += entries
    return history + writer.inputs(reply, waiting), calls
