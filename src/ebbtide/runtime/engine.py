"""One call, from the caller's request to a view, and back with what the provider said."""

import logging
import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import structs

from ebbtide import dialects
from ebbtide.core import identity
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Overflow
from ebbtide.core.events import Event, Usage
from ebbtide.core.watch import Trigger
from ebbtide.dialects.failures import Refusal, error_in, refusal
from ebbtide.errors import InvalidRequestError
from ebbtide.runtime import amendments, filing, journal, render
from ebbtide.runtime.asking import Asker
from ebbtide.runtime.decision import Decider, Demand, Hooks
from ebbtide.runtime.drivers import HEAVY, LIGHT, Invoke, Steps, summarising
from ebbtide.runtime.situations import Situations, stalled
from ebbtide.runtime.tracks import Running, Track, Tracks
from ebbtide.runtime.view import Options, Send, Ticket, View
from ebbtide.runtime.writeback import Writeback
from ebbtide.store.base import Store

log = logging.getLogger("ebbtide")

MANY_MESSAGES = 200


class Engine:
    def __init__(
        self, store: Store, situations: Situations, hooks: Hooks, clock: Callable[[], float], cache_megabytes: float
    ) -> None:
        self.store, self.situations, self.hooks, self.clock = store, situations, hooks, clock
        self.writeback = writeback = Writeback(store)
        # Rows that wait to be written keep their tracks alive, also those that the cache has dropped.
        self.tracks = Tracks(cache_megabytes, lambda: threading.Thread(target=writeback.flush, daemon=True).start())
        self._local = store.folder is not None
        self._warn = situations.warn
        self._erasures: dict[str, int] = {}
        self._decider = Decider(store, situations, hooks)

    def call(self, send: Send, request: Mapping[str, Any], options: Options) -> Steps[Any]:
        view: View | None = yield from self.prepare(request, options)
        while view:
            outcome = yield Invoke(send, view.request)
            view = yield from self.record(view, outcome)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def prepare(self, request: Mapping[str, Any], options: Options, demand: Demand | None = None) -> Steps[View]:
        dialect = _dialect_of(request, options)
        if summarising.get():
            return View(request, 0)
        if dialect.is_delta(request):
            self._warn("a request that carries only new messages cannot be compacted, and is passed through")
            return View(request, 0)
        lead, messages = dialect.split(request)
        heavy = not self._local
        if heavy:
            yield HEAVY
        track = self.tracks.take(options.scope, dialect, messages)
        if not heavy and (track.running is None or len(messages) - len(track.history.messages) > MANY_MESSAGES):
            heavy = True
            yield HEAVY
        track.extend(messages)
        try:
            generation = self.store.generation()
            if generation is None or generation != track.generation:
                filing.refresh(self.store, track, generation, self._warn)
            self.situations.update(track, request, lead, options.window)
            running = track.running
            if running is None or running.model != track.situation.envelope.model:
                running = track.running = self._inherit(track)
            watch, history, now = track.watching(), track.history, self.clock()
            meter = running.meter.following(history, running.length, watch.tally.cut, track.plan.unthought)
            if meter is not running.meter:
                running = track.running = structs.replace(running, meter=meter)
            weight = track.situation.envelope.weight + watch.tally.weight
            tokens = meter.expect(weight)
            idle = self._idle(track, now) if options.purpose in ("turn", "shadow") else 0
            events: tuple[Event, ...] = ()
            summaries: tuple[Usage, ...] = ()
            decided = watch.settled and watch.basis == watch.plan.basis
            if demand or watch.notable or (not decided and watch.due(history, tokens, idle)):
                if not heavy:
                    heavy = True
                    yield HEAVY
                watch, events, summaries = yield from self._decider.decide(
                    track, request, options, demand or Demand(), idle
                )
                weight = watch.situation.envelope.weight + watch.tally.weight
                tokens = (track.running or running).meter.expect(weight)
            if options.purpose != "count" and not demand:
                track.last_call = len(messages), now
            repairs, erasures = demand.repairs if demand else (), self._erasures.get(options.scope, 0)
            ticket = Ticket(options, track, watch, len(messages), weight, now, summaries, repairs, erasures)
            rendered = render.request_for(track, watch, request, lead, messages)
        finally:
            self.tracks.give_back(track)
        if heavy:
            yield LIGHT
        if events and options.purpose != "count" and not (demand and demand.preview):
            self._emit(events)
        return View(rendered, tokens, rendered is not request, events, ticket, request)

    def forget(self, scope: str) -> None:
        """Drop a scope from memory. Its calls in flight then leave no trace."""
        self._erasures[scope] = self._erasures.get(scope, 0) + 1
        self.writeback.flush()
        self.tracks.forget(scope)

    def fallback(self, request: Mapping[str, Any], options: Options) -> View:
        track = self._read_afresh(request, options)
        if not track.plan.handle:
            return View(request, 0)
        lead, messages = track.dialect.split(request)
        layout, _ = render.lay_out(track.dialect, track.history, track.plan, messages, (None, None), labelled=False)
        return View(track.dialect.join(request, render.assemble(layout, lead, messages)), 0, True)

    def branch(
        self, request: Mapping[str, Any], leaving: Mapping[str, Any], instructions: str, options: Options
    ) -> Steps[View]:
        yield HEAVY
        left = self._read_afresh(leaving, options)
        amend = amendments.branching(left.history, left.plan, instructions)
        return (yield from self.prepare(request, options, Demand(amend=amend)))

    def _read_afresh(self, request: Mapping[str, Any], options: Options) -> Track:
        track = Track(options.scope, _dialect_of(request, options))
        track.extend(track.dialect.split(request)[1])
        filing.refresh(self.store, track, None, self._warn)
        return track

    def _inherit(self, track: Track) -> Running:
        """The state for a history that is new to this process, or that has turned to another model."""
        model, plan = track.situation.envelope.model, track.plan
        found = track.running or self.writeback.waiting(track.history.keys) or filing.inherited_state(self.store, track)
        conversation = found.conversation if found else identity.name(os.urandom(10))
        if found and found.model == model and found.length >= track.history.sure(plan.length):
            track.last_call = found.length, found.time
            return found
        if track.running:
            track.last_call = 0, 0
        return Running(
            conversation,
            model,
            meter=plan.meter
            if plan.basis.model == model and plan.handle
            else self.situations.meter(track.scope, model),
        )

    @staticmethod
    def _idle(track: Track, now: float) -> float:
        """The time since the call before this one; 0 if another process may have made a later one."""
        length, then = track.last_call
        rounds = track.history.rounds
        if not (length and rounds):
            return 0
        return now - then if length == rounds[-1] or length == track.history.sure(rounds[-1]) else 0

    def _emit(self, events: tuple[Event, ...]) -> None:
        for event in events:
            level = logging.INFO if event.outcome == "done" else logging.WARNING
            log.log(
                level, "%s: %s (%d to %d tokens)", event.level, event.reason, event.tokens_before, event.tokens_after
            )
            try:
                if self.hooks.on_event:
                    self.hooks.on_event(event)
            except Exception:
                log.exception("on_event failed")

    def record(self, view: View, outcome: Any) -> Steps[View | None]:
        if not isinstance(view, View):
            raise InvalidRequestError(f"record takes the view that prepare gave, not a {type(view).__name__}")
        ticket = view.ticket
        if ticket is None or ticket.erasures != self._erasures.get(ticket.options.scope, 0):
            return None
        shadow = ticket.options.purpose == "shadow"
        if error_in(outcome):
            found = None if shadow else refusal(outcome)
            return (yield from self._repair(view, ticket, found)) if found else None
        track, watch = ticket.track, ticket.watch
        usage = track.dialect.usage(outcome) or dialects.twin(track.dialect).usage(outcome)
        running, envelope = track.running, watch.situation.envelope
        assert running is not None
        if ticket.length >= running.length and running.model == envelope.model:
            meter, epoch = running.meter, running.epoch
            counted = Usage(round(usage.prompt * view.tokens / view.full_tokens)) if usage and shadow else usage
            current = watch.plan.rewritten_at, envelope.digest
            extends = current == epoch
            stuck = counted and extends and stalled(meter.tokens, view.tokens - meter.tokens, counted.prompt)
            if counted and not stuck and meter.believes(ticket.weight, counted):
                meter, epoch = meter.observe(ticket.weight, counted, extends), current
            elif counted:
                self.situations.truncated(track, counted.prompt, view.tokens)
            length = track.history.sure(ticket.length)
            track.running = running = Running(running.conversation, running.model, length, ticket.time, meter, epoch)
            self.writeback.state(track, running)
        self.writeback.call(partial(journal.row, ticket, view.tokens, view.events, usage, running.conversation))
        return None

    def _repair(self, view: View, ticket: Ticket, found: Refusal) -> Steps[View | None]:
        """A view that mends what the provider refused, unless that has been tried often enough."""
        kind = found if isinstance(found, str) else "overflow"
        allowed = ticket.watch.situation.policy.overflow_retries if kind == "overflow" else 1
        if ticket.repairs.count(kind) >= allowed:
            return None

        def amend(draft: Draft, track: Track, _: Asker | None) -> Steps[None]:
            if found == "binding":
                draft.strip_thinking()
            elif isinstance(found, Overflow) and not found.in_bytes:
                draft.overflowed(found, ticket.weight, view.tokens)
                assert track.running is not None
                track.running = structs.replace(track.running, meter=draft.meter, epoch=(-1, b""))
            yield from ()

        trigger: Trigger | None = "thinking" if found == "modified" else None
        if isinstance(found, Overflow):
            trigger = "size" if found.in_bytes else "overflow"
        demand = Demand(trigger, amend=amend, repairs=(*ticket.repairs, kind))
        retry = yield from self.prepare(view.original, ticket.options, demand)
        if (
            retry.ticket is None
            or retry.handle == view.handle
            or (kind == "overflow" and retry.ticket.weight >= ticket.weight)
        ):
            return None
        carried = structs.replace(retry.ticket, summaries=ticket.summaries)
        return structs.replace(retry, events=view.events + retry.events, ticket=carried)


def _dialect_of(request: Mapping[str, Any], options: Options) -> dialects.Dialect:
    if type(request) is not dict and not isinstance(request, Mapping):
        raise InvalidRequestError(f"not a request: expected a dict, not {type(request).__name__}")
    return options.dialect or dialects.detect(request)
