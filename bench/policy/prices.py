"""One conversation under each kind of price list, against no compaction."""

from itertools import accumulate

from bench.conversations import Conversation
from ebbtide.replay import simulator
from ebbtide.replay.logs import Call, Recording
from ebbtide.replay.tape import Tape

REGIMES = {
    "five-minute cache": ("anthropic", "claude-opus-5", {}),
    "one-hour cache": ("anthropic", "claude-opus-5", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
    "free writes": ("responses", "gpt-5.5", {}),
    "24-hour cache": ("responses", "gpt-5.5", {"prompt_cache_retention": "24h"}),
    "cheaper reads": ("anthropic", "claude-fable-5-1", {}),
    "dearer reads": ("chat", "gpt-4o", {}),
    "dearer long prompts": ("responses", "gpt-5.6", {}),
    "local server, no price": ("chat", "local-model", {}),
}


def shares(regime: str, calls: int, pause: float = 10, seed: int = 1) -> list[float]:
    """After each call, the bill so far as a share of that with no compaction. Every tenth call follows a `pause`."""
    dialect, model, fields = REGIMES[regime]
    conversation = Conversation(dialect, 4_000, seed=seed, speaks=False).grow(calls)
    history = conversation.messages
    head = {key: value for key, value in conversation.request.items() if key not in ("messages", "input")}
    first = len(history) - 2 * calls
    made = [Call(first + 2 * n, first + 2 * n + 1, 10 * n + pause * (n // 10), model) for n in range(calls)]
    played = simulator.play(Tape(Recording(regime, dialect, head | fields, history, made)))
    ours = accumulate(line.ours.bill.total for line in played.lines)
    whole = accumulate(line.uncompacted.bill.total for line in played.lines)
    return [bill / uncompacted for bill, uncompacted in zip(ours, whole, strict=True)]
