"""Works out what a request is for: its model, window, prices and tools."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import structs

from ebbtide.core.meter import Meter
from ebbtide.core.plan import Plan
from ebbtide.core.situation import Situation
from ebbtide.core.text import encodable
from ebbtide.core.toolbox import Toolbox
from ebbtide.dialects.plain import plain
from ebbtide.dialects.shape import MALFORMED
from ebbtide.errors import EbbtideError, InvalidRequestError
from ebbtide.policy import Policy
from ebbtide.runtime import catalogue
from ebbtide.runtime.snapshot import Snapshot
from ebbtide.runtime.tracks import Track

log = logging.getLogger("ebbtide")

MAX_REMEMBERED = 4_096
LEAST_GROWTH = 100


class Situations:
    def __init__(self, policy: Callable[[str], Policy], window: Callable[[str], int | None], folder: str) -> None:
        self._policy, self._window, self._folder = policy, window, folder
        self._limits: dict[tuple[str, str], tuple[int, bool]] = {}
        """What errors have taught of each scope's models: the window, and whether output counts against it."""
        self._meters: dict[tuple[str, str], Meter] = {}
        self._doubted: dict[tuple[str, str], tuple[int, int]] = {}
        """For each scope's conversations, the last usage that was far too low, and what was expected."""
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        """Log this, once."""
        if message not in self._said and len(self._said) < MAX_REMEMBERED:
            self._said.add(message)
            log.warning("%s", message)

    def update(self, track: Track, request: Mapping[str, Any], lead: list[Any], window: int | None) -> None:
        """Bring the track's situation up to date, which is rarely needed."""
        dialect, plan, marked = track.dialect, track.plan, track.history.marked
        values = [[*map(request.get, dialect.envelope_keys), lead]]
        marker = marked[max(marked)][-1] if marked else None
        context = window, marker, plan.learned_window, plan.counts_output, track.stored
        if track.fields and context == track.context and not track.fields.changed(values):
            return
        try:
            fields = {key: plain(request[key]) for key in dialect.envelope_keys if request.get(key)}
            envelope = dialect.envelope(fields, [dialect.plain(message) for message in lead])
        except EbbtideError:
            raise
        except MALFORMED as error:
            raise InvalidRequestError(
                f"the model, system prompt or tools are not in the {dialect.name} format: {error}"
            ) from None
        name, marker = encodable(envelope.model), marker or envelope.marker
        policy = self._policy(name)
        seconds = dialect.cache_seconds(marker) or envelope.cache_seconds
        model = catalogue.lookup(name, seconds, bool(marker) or not envelope.needs_markers)
        learned, counts_output = self._limits.get((track.scope, name), (0, False))
        if plan.basis.model == name:
            learned, counts_output = plan.learned_window or learned, plan.counts_output or counts_output
        known = window or self._window(name) or model.window
        if not (known or learned):
            self.warn(f"the window of the model {name!r} is unknown, so {policy.assumed_window:,} tokens are assumed")
        size = min(filter(None, (known, learned)), default=policy.assumed_window)
        track.situation = Situation(
            policy=policy,
            envelope=structs.replace(envelope, model=name, max_media=dialect.max_media(model.window or size)),
            toolbox=Toolbox(envelope, policy.tools),
            model=structs.replace(model, window=size, counts_output=model.counts_output or counts_output),
            folder=self._folder,
            stored=track.stored,
            assumed=not (known or learned),
        )
        track.adorned = dialect.adorns(fields, policy)
        track.fields, track.context, track.watch, track.layout = Snapshot(), context, None, None
        track.fields.append(values[0])

    def learn(self, track: Track, plan: Plan) -> None:
        """Let the scope's other conversations with this model start from what this one has found."""
        key = track.scope, plan.basis.model
        _remember(self._meters, key, plan.meter.unanchored())
        if plan.learned_window or plan.counts_output:
            _remember(self._limits, key, (plan.learned_window, plan.counts_output))

    def meter(self, scope: str, model: str) -> Meter:
        return self._meters.get((scope, model)) or catalogue.meter(model)

    def truncated(self, track: Track, reported: int, expected: int) -> None:
        """Usage was too low. If it stalls once more, it shows the window of a server that we know nothing of."""
        name = track.situation.envelope.model
        key = track.scope, track.running.conversation if track.running else ""
        reported_before, expected_before = self._doubted.get(key, (0, expected))
        _remember(self._doubted, key, (reported, expected))
        if track.situation.assumed and stalled(reported_before, expected - expected_before, reported):
            _remember(self._limits, (track.scope, name), (_next_power_of_two(reported), False))
            track.context = None
        if expected > 1_000:
            self.warn(
                f"the server of {name!r} reports far fewer tokens than were sent: it may be truncating the prompt"
            )


def stalled(before: float, growth: float, reported: int) -> bool:
    """Whether usage stays just under a power of two while the prompt grows, as when a server truncates in silence."""
    if reported - before >= 0.1 * growth or growth < LEAST_GROWTH:
        return False
    return min(before, reported) > 0.9 * _next_power_of_two(max(reported, 4_096))


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _remember(known: dict[tuple[str, str], Any], key: tuple[str, str], value: Any) -> None:
    if len(known) >= MAX_REMEMBERED:
        known.clear()
    known[key] = value
