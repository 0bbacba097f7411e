"""Puts the core's summary requests to the caller's model."""

import time
from collections.abc import Mapping
from typing import Any

from ebbtide import dialects
from ebbtide.core.effects import Failure, Overflow, Reply, Summarise
from ebbtide.core.events import Usage
from ebbtide.dialects.failures import error_in, refusal
from ebbtide.dialects.shape import MALFORMED
from ebbtide.errors import SettingsError
from ebbtide.runtime import render
from ebbtide.runtime.drivers import Invoke, Steps
from ebbtide.runtime.tracks import Track
from ebbtide.runtime.view import Send


class Asker:
    """The summary requests of one decision. They share a deadline, and none is paid for twice."""

    def __init__(self, track: Track, request: Mapping[str, Any], send: Send) -> None:
        self._track, self._request, self._send = track, request, send
        self.deadline = time.monotonic() + track.situation.policy.summary_seconds
        self._answers: dict[str, Reply | Failure] = {}
        self.usages: list[Usage] = []

    def ask(self, ask: Summarise) -> Steps[Reply | Failure]:
        if ask.instruction not in self._answers:
            try:
                request = self._build(ask)
            except MALFORMED:
                return Failure("a setting of the request is malformed")
            seconds = self.deadline - time.monotonic()
            outcome = (yield Invoke(self._send, request, seconds)) if seconds > 0 else TimeoutError()
            self._answers[ask.instruction] = answer = self._read(outcome)
            if isinstance(answer, Reply) and answer.usage:
                self.usages.append(answer.usage)
        return self._answers[ask.instruction]

    def _build(self, ask: Summarise) -> dict[str, Any]:
        track, request = self._track, self._request
        dialect, history, situation = track.dialect, track.history, track.situation
        if ask.fork is None:
            built = dialect.summary_request(request, None, 0, ask)
            return {**built, "model": model} if (model := situation.policy.summary_model) else built
        lead, messages = dialect.split(request)
        markers = render.marking(history, ask.fork, situation.envelope)
        layout, _ = render.lay_out(dialect, history, ask.fork, messages, markers, situation.labelled)
        view = render.assemble(layout, lead, messages)
        newest = len(history) - max(ask.fork.cut, history.rounds[-1] if history.rounds else 0)
        if history.messages[-1].role == "assistant" and any(
            p.kind == "call" for _, p in history.parts(len(history) - newest)
        ):
            view, newest = view[: len(view) - newest], 0  # calls that have no results yet
        if track.adorned:
            request = dialect.adorn(dialect.join(request, view), situation.policy)
            view = request[dialect.list_key]
        return dialect.summary_request(request, view, newest, ask)

    def _read(self, outcome: Any) -> Reply | Failure:
        if isinstance(outcome, TimeoutError):
            return Failure("the deadline passed")
        if isinstance(outcome, SettingsError):
            return Failure(str(outcome))
        if error_in(outcome):
            found = refusal(outcome)
            # An error's text may quote the conversation, and events are logged.
            status = getattr(outcome, "status_code", None)
            name = type(outcome).__name__ if isinstance(outcome, BaseException) else "an error"
            return Failure(
                f"the summariser gave {name}" + (f" ({status})" if status else ""),
                found if isinstance(found, Overflow) else None,
            )
        if isinstance(outcome, str):
            return Reply(outcome)
        own = self._track.dialect
        for dialect in own, dialects.twin(own):
            try:
                reply = dialect.reply(dialect.plain(outcome))
            except MALFORMED:
                continue
            if reply.text or dialect is dialects.twin(own) or reply.stop != "end":
                return reply
        return Failure("the summariser's answer held no text")
