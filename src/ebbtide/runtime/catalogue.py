"""Windows and prices, from genai-prices."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec import structs

from ebbtide.core.meter import Meter
from ebbtide.core.prices import Model, Prices

_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}
"""OpenAI's published windows include the output."""
_MAX_OUTPUT = ((r"claude-3-[57]", 8_192), (r"claude-3", 4_096), (r"gpt-4o", 16_384), (r"gpt-4(?:-|$)|gpt-3", 4_096))
_COUNTS_OUTPUT = r"deepseek|claude-3|claude-\w+-4(?:-[01])?(?:-\d{8})?$"
_RATIOS = ((r"claude-[a-z]+-(?:4[-.][7-9]\b|[5-9]\b)|claude-(?:fable|mythos)", 1.3), (r"\bgpt-[4-9]|\bo[134]\b", 0.8))
"""Tokens for each unit of weight, until usage says better."""
_FORGETS_THINKING = (
    r"claude-3|claude-(?:opus-4(?:[-.][01])?|(?:sonnet|haiku)-4(?:[-.][05])?)(?![-.]?\d\b)"
    r"|\bgpt-5(?:\.[0-5])?(?![.\d])|\bo[134]\b"
)
LONG_CACHE_WRITE = 2.5
"""For OpenAI's 12-hour cache, which the catalogue does not price."""


@lru_cache(maxsize=256)
def lookup(name: str, cache_seconds: float | None = None, cached: bool = True) -> Model:
    """`cache_seconds` is the lifetime that the request asks for; `cached` is False if it forgoes the cache."""
    found = _entry(name)
    if found is None:
        long = (cache_seconds or 0) >= 3_600
        return Model(prices=Prices(write=2.0 if long else 1.25, cache_seconds=cache_seconds or 300))
    provider, entry = found
    window = entry.context_window or (1_048_576 if entry.id.startswith("gemini") else 0)
    prices = _prices(entry.get_prices(datetime.now(UTC)), provider, cache_seconds)
    return Model(
        window=_INPUT_LIMITS.get(window, window),
        max_output=next((most for pattern, most in _MAX_OUTPUT if re.search(pattern, name)), 0),
        counts_output=provider == "openrouter" or bool(re.search(_COUNTS_OUTPUT, name)),
        prices=prices if cached else structs.replace(prices, read=1.0, write=1.0),
    )


def meter(name: str) -> Meter:
    """How to count for a model that has reported nothing yet."""
    ratio = next((ratio for pattern, ratio in _RATIOS if re.search(pattern, name)), 1.0)
    return Meter.starting(ratio, forgets=bool(re.search(_FORGETS_THINKING, name)))


def _entry(name: str) -> tuple[str, Any] | None:
    if not name:
        return None
    from genai_prices.data_snapshot import get_snapshot

    last = name.rpartition("/")[2]
    for model, provider in (name, None), (name, "openrouter" if "/" in name else "aws"), (last, None):
        try:
            found, entry = get_snapshot().find_provider_model(model, None, provider, None)
        except LookupError:
            continue
        return found.id, entry
    return None


def _prices(listed: Any, provider: str, cache_seconds: float | None) -> Prices:
    def price(name: str) -> float:
        value = getattr(listed, f"{name}_mtok", None)
        return float(getattr(value, "base", value) or 0)

    if not (base := price("input")):
        return Prices()
    write = price("cache_write") / base or 1.0
    if cache_seconds == 3_600:
        write = price("cache_write_1h") / base or write
    elif (cache_seconds or 0) > 3_600 and write > 1:
        write = LONG_CACHE_WRITE
    tiers = getattr(listed.input_mtok, "tiers", None)
    return Prices(
        read=price("cache_read") / base or 1.0,
        write=max(1.0, write),
        output=price("output") / base,
        cache_seconds=cache_seconds or (1_800 if provider == "openai" and write > 1 else 300 if write > 1 else 600),
        long_from=tiers[0].start if tiers else 0,
        long_factor=float(tiers[0].price) / base if tiers else 1.0,
        dollars=base,
    )
