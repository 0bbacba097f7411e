"""Plays a recording through the real engine, with no model. The agent's actions are held fixed."""

from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import Struct, structs

from ebbtide.compactor import Compactor
from ebbtide.core.events import Usage
from ebbtide.policy import Policy
from ebbtide.replay import billing, stand_in
from ebbtide.replay.billing import UNCOMPACTED, Bill, Charge, Line, Run, Simulated
from ebbtide.replay.memory import memory_store
from ebbtide.replay.rereads import Rereads
from ebbtide.replay.tape import Tape
from ebbtide.runtime import catalogue, journal
from ebbtide.runtime.view import View
from ebbtide.store.base import Store


class Played(Struct, frozen=True):
    lines: list[Line]
    rereads: int
    """How many extra calls were charged for."""

    def run(self, name: str) -> Run:
        return Run(name, [line.ours for line in self.lines])

    def uncompacted(self) -> Run:
        return Run(UNCOMPACTED, [line.uncompacted for line in self.lines])


def play(
    tape: Tape,
    policy: str | Policy | None = None,
    *,
    window: int | None = None,
    store: Store | None = None,
    step: Callable[[], object] = lambda: None,
) -> Played:
    """Give an empty `store` to keep the plans and what left the view. `step` is called after each call."""
    kept = store or memory_store()
    rereads, simulated = Rereads(tape), []
    number, size = 0, 0.0
    last: View | None = None

    def summarise(request: Any) -> Any:
        cached = (
            last.request if last and last.ticket and tape.warm(number, last.ticket.watch.situation.prices) else None
        )
        return stand_in.summary(tape, number, request, cached)

    try:
        with Compactor(
            window=window or tape.window,
            store=kept,
            policy=policy,
            summarizer=summarise,
            clock=lambda: tape.calls[number].time,
            dialect=tape.dialect,
        ) as compactor:
            for number, call in enumerate(tape.calls):
                view = compactor.prepare(tape.request(number))
                assert view.ticket is not None
                watch = view.ticket.watch
                grows = last is not None and last.handle == view.handle
                size = size + tape.growth(number, watch.tally) if grows else tape.size(number, watch.tally)
                prompt = max(1, round(size))
                compactor.record(view, tape.recording.response(call, Usage(prompt, output=tape.outputs[number])))
                warm = tape.warm(number, prices := watch.situation.prices)
                reread = rereads.charge(number, watch.plan, prompt, warm, prices)
                simulated.append(Simulated(warm, tape.shared(number), reread, tape.wholes[number]))
                last = view
                step()
        calls = [call for each in journal.entries(kept.calls(None, -inf)).values() for call in each]
    finally:
        if store is None:
            kept.close()
    return Played(billing.account(calls, simulated), rereads.count)


def recorded(tape: Tape) -> Run | None:
    """The run that the log reports, if it has usage. Its own summary calls are in no log."""
    if not any(call.usage for call in tape.calls):
        return None
    seconds = tape.dialect.cache_seconds(tape.envelope.marker) or tape.envelope.cache_seconds
    charges = []
    for call, model, output in zip(tape.calls, tape.models, tape.outputs, strict=True):
        prices, used = catalogue.lookup(model, seconds).prices, call.usage
        bill = Bill.of(structs.replace(used, output=output), prices) if used else Bill()
        charges.append(Charge(used.prompt if used else None, bill, prices.dollars))
    return Run("recorded", charges)
