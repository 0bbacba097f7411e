"""A recording made ready to play: read once, with what the log leaves out worked out from its usage."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from msgspec import structs

from ebbtide import dialects
from ebbtide.core.conversation import Envelope, History
from ebbtide.core.estimate import weigh
from ebbtide.core.plan import Plan
from ebbtide.core.prices import Prices
from ebbtide.core.tally import Tally
from ebbtide.core.text import encodable
from ebbtide.dialects import Dialect
from ebbtide.errors import InvalidRequestError
from ebbtide.replay.logs import Call, Recording
from ebbtide.replay.needs import Need, needs
from ebbtide.runtime import catalogue
from ebbtide.runtime.tracks import Track

LONG_WINDOW = 1_000_000
_FILLER = "unlogged "
_PRIOR = 2_000
_LEAST_HIDDEN = 200


def parse(dialect: Dialect, request: Mapping[str, Any]) -> tuple[Envelope, History]:
    lead, messages = dialect.split(request)
    track = Track("", dialect)
    track.extend(messages)
    try:
        fields = {key: request[key] for key in dialect.envelope_keys if request.get(key)}
        return dialect.envelope(fields, lead), track.history
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"the model, system prompt or tools are not in the {dialect.name} format: {error}"
        raise InvalidRequestError(cause) from None


class _Shared:
    """A message that the engine compares by identity, so that a call need not walk the whole history."""

    __slots__ = ("message",)

    def __init__(self, message: Mapping[str, Any]) -> None:
        self.message = message

    def model_dump(self, **_: object) -> Mapping[str, Any]:
        return self.message

    def __getattr__(self, name: str) -> Any:
        if name in self.message:
            return self.message[name]
        raise AttributeError(name)


class Tape:
    """`model` plays the recording at another model's prices."""

    def __init__(self, recording: Recording, model: str | None = None) -> None:
        self.dialect = dialect = dialects.named(recording.form)
        self.recording, self.calls = recording, recording.calls
        self.models = [encodable(model or call.model) for call in self.calls]
        self.envelope, self.history = parse(dialect, recording.request())
        lead = len(recording.history) - len(self.history)
        self.starts = [max(0, call.start - lead) for call in self.calls]
        """For each call, the length of its history, which leaves out leading system messages."""
        sums = self.history.sums
        self._weights = [0.0, *(sums[start] for start in self.starts)]
        self.ratio = self._fit_ratio()
        """Tokens for each unit of weight."""
        self.hidden, self._opening = self._fixed_part()
        """The tokens of every prompt that the log does not show."""
        self.system_unlogged = self.hidden > 0 and not (lead or recording.head.keys() & {"system", "instructions"})
        self._growth = self._growths()
        untouched = Tally(self.history, Plan())
        sizes = accumulate((self.growth(number, untouched) for number in range(len(self.calls))), initial=self._opening)
        self.wholes = [max(1, round(size)) for size in sizes][1:]
        """The size of each prompt with no compaction."""
        self.outputs = [
            _output(call, self.ratio * (sums[start + call.end - call.start] - sums[start]))
            for call, start in zip(self.calls, self.starts, strict=True)
        ]
        self.window = None if model else recording.window or self._long_window()
        """The window that the log shows, if any."""
        self._played = structs.replace(recording, head=self._head(), history=self._share(recording.history, lead))

    @cached_property
    def needs(self) -> list[list[Need]]:
        return needs(self.envelope, self.history, self.starts)

    def request(self, number: int) -> dict[str, Any]:
        """The request of a call, had nothing ever been compacted."""
        return {**self._played.request(self.calls[number]), "model": self.models[number]}

    def as_sent(self, number: int) -> dict[str, Any]:
        call = self.calls[number]
        return {**self._played.as_sent(call), "model": encodable(call.model)}

    def unexplained(self) -> list[int]:
        """For each prompt that grew far more than its logged messages explain, the excess in tokens."""
        expected = ((tokens, weight * self.ratio) for tokens, weight in self._reported().values())
        return [round(tokens - known) for tokens, known in expected if tokens > known * 1.5 + _LEAST_HIDDEN]

    def warm(self, number: int, prices: Prices) -> bool:
        """Whether the cache still holds the call before: it does within its lifetime, or where the log shows a hit."""
        if not number or self.models[number] != self.models[number - 1]:
            return False
        last, call = self.calls[number - 1 : number + 1]
        hit = call.usage is not None and call.model == self.models[number] and call.usage.cached > self._opening
        return hit or call.time - last.time <= prices.cache_seconds

    def shared(self, number: int) -> int:
        """How much of the system prompt and tools the log shows to have been cached."""
        usage = self.calls[number].usage
        return min(usage.cached, round(self._opening)) if usage else 0

    def growth(self, number: int, tally: Tally) -> float:
        """The tokens that a call's new messages add to a view: what the log reports, for the share that is shown."""
        cut, sums = tally.cut, tally.sums
        start, end = self.starts[number - 1] if number else 0, self.starts[number]
        whole = self._weights[number + 1] - self._weights[number]
        shown = sums[max(0, end - cut)] - sums[max(0, start - cut)]
        reported = self._growth[number]
        return (
            reported
            if abs(shown - whole) < 1e-3
            else shown * (reported / whole if reported > 0 < whole else self.ratio)
        )

    def size(self, number: int, tally: Tally) -> float:
        """The tokens that the provider would have counted in a view."""
        rounds = range(bisect_right(self.starts, tally.cut, hi=number + 1) if tally.cut else 0, number + 1)
        return self._opening + tally.sums[0] * self.ratio + sum(self.growth(each, tally) for each in rounds)

    def _long_window(self) -> int | None:
        """A prompt larger than the model's usual window shows that the long one was on."""
        for call in self.calls:
            if call.usage and 0 < catalogue.lookup(call.model).window < call.usage.prompt:
                return max(LONG_WINDOW, call.usage.prompt)
        return None

    def _reported(self) -> dict[int, tuple[int, float]]:
        """For each call that only extends the one before: how many tokens were added, and how much weight."""
        return {
            number: (call.usage.prompt - last.usage.prompt, self._weights[number + 1] - self._weights[number])
            for number, (last, call) in enumerate(pairwise(self.calls), 1)
            if last.usage and call.usage and last.model == call.model and last.compaction is call.compaction
            if call.usage.prompt > last.usage.prompt * 0.7
        }

    def _fit_ratio(self) -> float:
        usual = [(tokens, weight) for tokens, weight in self._reported().values() if weight * 0.3 < tokens < weight * 3]
        prior = catalogue.meter(self.calls[0].model).ratio * _PRIOR
        return (prior + sum(tokens for tokens, _ in usual)) / (_PRIOR + sum(weight for _, weight in usual))

    def _fixed_part(self) -> tuple[int, float]:
        known = self.envelope.weight * self.ratio
        for number, call in enumerate(self.calls):
            if call.usage and not call.compaction:
                hidden = call.usage.prompt - known - self._weights[number + 1] * self.ratio
                return round(hidden) if hidden >= _LEAST_HIDDEN else 0, known + max(0, hidden)
        return 0, known

    def _growths(self) -> list[float]:
        growths = [(after - before) * self.ratio for before, after in pairwise(self._weights)]
        for number, (tokens, _) in self._reported().items():
            growths[number] = tokens
        if (first := self.calls[0].usage) and first.prompt > self._opening:
            growths[0] = first.prompt - self._opening
        return growths

    def _head(self) -> dict[str, Any]:
        head = dict(self.recording.head)
        if self.hidden:
            filler = _FILLER * round(self.hidden / self.ratio / (weigh(_FILLER * 100) / 100))
            head["tools"] = [*(head.get("tools") or ()), self.dialect.define_tool("unlogged", filler, {})]
        if self.envelope.needs_markers and not self.envelope.marker:
            marked = self.history.marked
            head["cache_control"] = marked[max(marked)][-1] if marked else {"type": "ephemeral"}
        return head

    @staticmethod
    def _share(history: list[dict[str, Any]], lead: int) -> list[Any]:
        return [*history[:lead], *map(_Shared, history[lead:])]


def _output(call: Call, estimate: float) -> int:
    """Some logs give the count from the start of the stream, which is next to nothing."""
    return call.usage.output if call.usage and call.usage.output * 2 >= estimate else round(estimate)
