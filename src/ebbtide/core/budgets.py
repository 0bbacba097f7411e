"""A policy's thresholds, scaled to one window."""

from math import hypot, sqrt

from msgspec import Struct

from ebbtide.policy import Policy

FULL_MARGINS_FROM = 128_000
LEVELS_OFF_AT = 220_000


class Budgets(Struct, frozen=True, kw_only=True):
    """`limit`, `ceiling` and `usable` count the whole prompt, in tokens. The rest are weights, or characters."""

    window: int
    usable: int
    """The window less the reserve for output."""
    limit: int
    ceiling: int
    room: float
    """What the messages may weigh at the limit."""
    tail: float
    carry: float
    least: float
    """How likely to be needed again a line of a file must be, to be carried."""
    words: float
    spill_chars: int
    batch_chars: int
    preview_chars: int


def budgets(
    policy: Policy, *, window: int, fixed: float, density: float, max_output: int, counted_output: int, widened: float
) -> Budgets:
    """`fixed` is the weight of the system prompt and tools; `counted_output` is output that the server sets aside."""
    free = max(0.0, window - fixed * density)
    scale = min(1.0, max(0.0, free - counted_output) / FULL_MARGINS_FROM)
    reserve = max(counted_output, min(policy.output_reserve, max_output or policy.output_reserve) * scale)
    usable = window - reserve
    limit = usable - policy.limit_margin * scale
    room = max(0.0, limit / density - fixed)
    # What is worth carrying grows far more slowly than the window does, and levels off.
    reach = max(1.0, sqrt(room / hypot(1, room / LEVELS_OFF_AT)))
    tail = min(25 * reach, room * 0.11) if policy.tail_tokens is None else policy.tail_tokens / density
    carry = min(60 * reach, room * 0.3) if policy.carry_tokens is None else policy.carry_tokens / density
    least = 27 / reach / (1 + widened / max(1.0, carry)) if policy.carry_tokens is None else 0
    spill_chars = min(policy.spill_chars, max(400, int(room * 0.8)))
    return Budgets(
        window=window,
        usable=int(usable),
        limit=int(limit),
        ceiling=int(max(limit, usable - policy.block_margin * scale)),
        room=room,
        tail=min(tail, room * 0.4),
        carry=max(min(carry, room * 0.6), min(carry + widened, room * 0.38)),
        least=least,
        words=min(policy.words_tokens / density, room * 0.15),
        spill_chars=spill_chars,
        batch_chars=min(policy.spill_batch_chars, max(800, int(room * 1.6))),
        preview_chars=min(policy.preview_chars, spill_chars // 2),
    )
