"""Asks the upstream how large a model's window is. Some servers tell, and a local one knows better than a catalogue."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from ebbtide.dialects.shape import MALFORMED
from ebbtide.proxy import upstream

PATIENCE_SECONDS = 2.0
_FIRST_RETRY_SECONDS, _REFRESH_SECONDS = 1.0, 600.0
_MODELS_REMEMBERED = 1024

_WINDOW_FIELDS = ("n_ctx", "max_model_len", "max_input_tokens", "inputTokenLimit", "context_length")


def _window_in(entry: Any) -> int | None:
    for fields in (entry.get("meta") or {}, entry):
        for name in _WINDOW_FIELDS:
            if type(window := fields.get(name)) is int and window > 0:
                return window
    return None


def _in_model_list(answer: Any, model: str) -> int | None:
    entries = [*answer.get("data", ()), *answer.get("models", ())]
    names = (model, f"{model}:latest", f"models/{model}")
    found = (_window_in(entry) for entry in entries if (entry.get("id") or entry.get("name")) in names)
    return next(filter(None, found), None)


@dataclass(frozen=True)
class _Probe:
    url: str
    read: Callable[[Any, str], int | None]
    self_hosted: bool = False


_PROBES = (
    _Probe("{api}/models", _in_model_list),  # vLLM, OpenRouter, Anthropic, Gemini
    _Probe("{api}/models/{model}", lambda answer, _: _window_in(answer)),  # their aliases, and lists with more pages
    _Probe("{root}/props", lambda answer, _: _window_in(answer["default_generation_settings"]), True),  # llama.cpp
    _Probe("{root}/api/ps", _in_model_list, True),  # Ollama, once it has loaded the model
)


@dataclass
class _Knowledge:
    window: int | None = None
    asking: asyncio.Task[None] | None = None
    next_time: float = 0
    interval: float = _FIRST_RETRY_SECONDS


class Windows:
    def __init__(self, client: upstream.Upstream, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._known: dict[tuple[str, str], _Knowledge] = {}

    async def of(self, api: str, model: str, headers: Mapping[str, str]) -> int | None:
        """Only a model's first calls wait for the answer; it is refreshed in the background."""
        known = self._known.get((api, model))
        if known is None:
            if len(self._known) >= _MODELS_REMEMBERED:
                del self._known[next(iter(self._known))]
            known = self._known[api, model] = _Knowledge()
        if known.asking is None and self._clock() >= known.next_time:
            known.asking = asyncio.create_task(self._learn(known, api, model, upstream.for_another_body(headers)))
        if known.asking and not known.next_time:
            await asyncio.shield(known.asking)
        return known.window

    async def _learn(self, known: _Knowledge, api: str, model: str, headers: Mapping[str, str]) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                known.window = await self._ask(api, model, headers) or known.window
        except upstream.FAILURES:
            pass
        known.next_time = self._clock() + (_REFRESH_SECONDS if known.window else known.interval)
        known.interval = min(known.interval * 4, _REFRESH_SECONDS)
        known.asking = None

    async def _ask(self, api: str, model: str, headers: Mapping[str, str]) -> int | None:
        self_hosted = api.startswith("http://")
        for probe in _PROBES:
            if probe.self_hosted and not self_hosted:
                continue
            url = probe.url.format(api=api, root=api.removesuffix("/v1"), model=quote(model, "", errors="replace"))
            with await self._client.send("GET", url, headers) as response:
                data = await response.content.read()
            self_hosted = self_hosted or b'"llamacpp"' in data or b'"library"' in data  # `owned_by` in their lists
            try:
                if response.ok and (window := probe.read(msgspec.json.decode(data), model)):
                    return window
            except MALFORMED:
                continue  # another kind of server, with another shape of answer
        return None
