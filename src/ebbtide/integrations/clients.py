"""What the Anthropic and OpenAI clients have in common."""

from collections.abc import Callable, Mapping
from typing import Any

_PER_CALL = ("x-stainless-raw-response", "____stainless_override_cast_to", "idempotency-key")


def keeping(client: Any, equip: Callable[[Any], None], **options: Any) -> Any:
    """A copy of the client that has been through `equip`, as every copy made from it will be."""
    copied = type(client).copy(client, **options)
    equip(copied)
    copied.copy = copied.with_options = lambda **changes: keeping(copied, equip, **changes)
    return copied


def for_summary(headers: Mapping[str, Any] | None) -> dict[str, Any]:
    """A call's headers, without those that name that one call or ask for its response in a raw form."""
    return {name: value for name, value in (headers or {}).items() if name.lower() not in _PER_CALL}
