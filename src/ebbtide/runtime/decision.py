"""One decision: run the ladder, pay for its summaries once, and put its plan in force."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct, structs

from ebbtide.carry.scene import Reader
from ebbtide.core import identity, ladder
from ebbtide.core.draft import Draft
from ebbtide.core.effects import Failure, Reply
from ebbtide.core.events import Event, Usage
from ebbtide.core.summary_requests import asks_for_summary
from ebbtide.core.watch import Trigger, Watch
from ebbtide.errors import StoreError
from ebbtide.runtime import filing
from ebbtide.runtime.asking import Asker
from ebbtide.runtime.drivers import Pause, Steps
from ebbtide.runtime.situations import Situations
from ebbtide.runtime.tracks import Track
from ebbtide.runtime.view import Options
from ebbtide.store.base import Store

log = logging.getLogger("ebbtide")

CLAIM_POLL = 0.05


class Hooks(Struct, frozen=True):
    on_event: Callable[[Event], object] | None = None
    before_summary: Callable[[str], str | None] | None = None
    after_summary: Callable[[str], str | None] | None = None
    reader: Reader | None = None


class Demand(Struct, frozen=True):
    """A decision that the caller asks for, whatever the size of the view."""

    trigger: Trigger | None = None
    instructions: str = ""
    preview: bool = False
    amend: Callable[[Draft, Track, Asker | None], Steps[None]] | None = None
    """Changes the draft before the ladder runs."""
    repairs: tuple[str, ...] = ()


class Decider:
    def __init__(self, store: Store, situations: Situations, hooks: Hooks) -> None:
        self.store, self.situations, self.hooks = store, situations, hooks
        self._warn = situations.warn
        self._spare_secret = os.urandom(32)

    def decide(
        self, track: Track, request: Mapping[str, Any], options: Options, demand: Demand, idle: float
    ) -> Steps[tuple[Watch, tuple[Event, ...], tuple[Usage, ...]]]:
        """Run the ladder and file its plan; if the store fails, run it again for a view that promises no recall."""
        if track.generation is not None:  # a lost index leaves the generation as it was
            filing.refresh(self.store, track, track.generation, self._warn)
        history, key = track.history, track.history.keys[-1]
        send = None if options.purpose in ("count", "shadow") else options.summarizer
        asker = Asker(track, request, send) if send else None
        fit_only = options.purpose == "summary" or track.dialect.asks_provider_to_compact(request)
        call = ladder.Call(
            ledger=track.ledger,
            demand=demand.trigger,
            refusals=demand.repairs.count("overflow"),
            idle=idle,
            fit_only=fit_only or asks_for_summary(history),
            can_summarise=asker is not None,
            instructions=demand.instructions,
            reader=self.hooks.reader and partial(self._hook, self.hooks.reader, None),
            before_summary=partial(self._hook, self.hooks.before_summary, ""),
            after_summary=partial(self._hook, self.hooks.after_summary, ""),
        )
        claimed = False
        try:
            for stored in True, False:
                try:
                    draft = self._draft(track, stored)
                    if demand.amend:
                        yield from demand.amend(draft, track, asker)
                    steps = ladder.climb(draft, call)
                    answer: Reply | Failure | None = None
                    while ask := _resume(steps, answer):
                        assert asker is not None
                        if stored and not claimed and not demand.preview:
                            claimed = yield from self._claim(track, key, asker.deadline)
                            if track.plan is not draft.base:
                                return track.watching(), (), ()
                        answer = yield from asker.ask(ask)
                    usages = tuple(asker.usages) if asker else ()
                    if demand.preview or options.purpose == "count":
                        return Watch(history, draft.plan, draft.situation), tuple(draft.events), usages
                    return self._watch_after(track, draft, stored), self._own_events(track, draft), usages
                except StoreError as error:
                    self._warn(f"the store cannot be written, so what leaves the view cannot be recalled: {error}")
            raise AssertionError("a decision without the store does not use it")
        finally:
            if claimed:
                self._release(key)

    def _draft(self, track: Track, stored: bool) -> Draft:
        assert track.running is not None
        ref = partial(identity.ref, self.store.secret() if stored else self._spare_secret, track.scope)
        situation = structs.replace(track.situation, stored=stored)
        return Draft(track.history, track.plan, situation, track.running.meter, identity.name(os.urandom(10)), ref)

    def _watch_after(self, track: Track, draft: Draft, stored: bool) -> Watch:
        """Put the draft in force, if it changes anything."""
        if draft.changes_nothing():
            watch = track.watching()
            watch.notable = False
            return watch
        texts = {**track.unsaved, **draft.texts}
        plan = draft.finished()
        if stored:
            key = filing.key_for(track.history, plan)
            track.filed = plan = filing.file(self.store, track.scope, key, plan, texts)
        track.stored, track.unsaved, track.situation = stored, {} if stored else texts, draft.situation
        track.use(plan)
        if draft.events and not plan.basis.way and stored:
            self._warn(
                "the request has no recall tool and no tool that can read the store's files, so the model has no "
                "way back to what leaves the view; only what cannot fit is removed"
            )
        self.situations.learn(track, plan)
        return track.watching()

    @staticmethod
    def _own_events(track: Track, draft: Draft) -> tuple[Event, ...]:
        if track.plan.handle != draft.plan.handle:
            return ()
        return tuple(event if track.stored else structs.replace(event, refs=()) for event in draft.events)

    def _claim(self, track: Track, key: bytes, deadline: float) -> Steps[bool]:
        """Wait until this process may pay for the summary, or another has filed its plan."""
        plan = track.plan
        while True:
            claimed = self.store.claim(key, max(1.0, deadline - time.monotonic()) + 5)
            filing.refresh(self.store, track, None, self._warn)
            if claimed or track.plan is not plan or time.monotonic() > deadline:
                return claimed
            yield Pause(CLAIM_POLL)

    def _release(self, key: bytes) -> None:
        try:
            self.store.release(key)
        except StoreError as error:
            log.debug("a claim was left to expire: %s", error)

    @staticmethod
    def _hook(hook: Callable[[str], str | None] | None, default: Any, argument: str) -> Any:
        try:
            found = hook(argument) if hook else None
        except Exception:
            log.exception("a hook failed")
            return default
        return found if isinstance(found, str) else default


def _resume(steps: ladder.Climb, answer: Reply | Failure | None) -> Any:
    try:
        return steps.send(answer)  # type: ignore[arg-type]
    except StopIteration:
        return None
