"""How well the engine predicts the size of each prompt that the recorded agent sent."""

from collections.abc import Callable, Sequence
from contextlib import closing
from math import ceil

from ebbtide.compactor import Compactor
from ebbtide.policy import Policy
from ebbtide.replay.memory import memory_store
from ebbtide.replay.tape import Tape

_HANDS_OFF = Policy(spill=False, snip=False, microcompact=False, collapse=False, autocompact=False)


def estimate_errors(tape: Tape, step: Callable[[], object] = lambda: None) -> list[float]:
    """Relative errors, leaving out the first call with usage and the first after each of the log's own compactions."""
    errors: list[float] = []
    anchored, compaction = False, None
    with (
        closing(memory_store()) as store,
        Compactor(window=10**9, store=store, policy=_HANDS_OFF, dialect=tape.dialect) as compactor,
    ):
        for number, call in enumerate(tape.calls):
            if call.usage:
                view = compactor.prepare(tape.as_sent(number))
                compactor.record(view, tape.recording.response(call))
                if anchored and call.compaction is compaction:
                    errors.append(abs(view.tokens / call.usage.prompt - 1))
                anchored, compaction = True, call.compaction
            step()
    return errors


def p95(errors: Sequence[float]) -> float | None:
    """By nearest rank."""
    return sorted(errors)[ceil(len(errors) * 0.95) - 1] if errors else None
