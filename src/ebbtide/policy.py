"""Every threshold, and the presets."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from msgspec import Struct, ValidationError, convert, field, structs

from ebbtide.errors import SettingsError

ToolKind = Literal[
    "read", "write", "edit", "patch", "shell", "grep", "glob", "web",
    "todo", "plan", "skill", "answer", "agent", "memory", "other",
]  # fmt: skip
CarryPart = Literal["words", "trail", "files", "outline", "reports", "state"]


class Policy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """When to make room, and how much to keep. Sizes are tokens unless the name says characters.

    Sizes that suit a large window are upper bounds: they shrink with the room that the system prompt and tools leave.
    """

    spill: bool = True
    snip: bool = True
    microcompact: bool = True
    collapse: bool = True
    autocompact: bool = True

    early: bool = True
    """Fold as soon as it pays by the model's prices. False waits for the limit."""
    output_reserve: int = 20_000
    limit_margin: int = 13_000
    block_margin: int = 3_000
    assumed_window: int = 128_000
    """For a model that no catalogue, server or error has told us about."""
    sandboxed: bool = False
    """The agent's tools cannot see the store's files, so notices give no paths."""

    spill_chars: int = 50_000
    spill_batch_chars: int = 200_000
    preview_chars: int = 2_000

    drop_oldest: bool = False
    """At the limit, snip drops the oldest rounds outright instead of folding them."""

    keep_results: int = 5
    clear_after_idle: float | None = None
    """Seconds of idleness after which old results are cleared."""
    clear_before_summary: bool = False
    cleared_text: str | None = None
    server_clearing: bool = False
    """Also ask Anthropic's server to clear old results. The client must send the context-management beta."""
    system_note: bool = False
    """Add a fixed note to the system prompt that asks the model to write down what it will need."""

    collapse_at: float | None = None
    """Collapse at this share of the window less output, at a break between turns."""
    collapse_forced_at: float | None = None
    fold_notes: bool = False
    """Have the model write a note on each folded span."""
    tail_rounds: int = 10
    tail_tokens: int | None = None
    """The most that the recent tail may hold. None follows the window."""
    carry: tuple[CarryPart, ...] = ("words", "trail", "files", "outline", "reports", "state")
    carry_tokens: int | None = None
    """The budget of the carry-over, apart from the user's words and live state. None follows the window."""
    carry_files: int | None = None
    file_tokens: int | None = None
    words_tokens: int = 16_000
    skill_tokens: int = 25_000

    record_tokens: int = 30_000
    """A summary is due once this much of fold records has been written since the last one."""
    summary_tokens: int = 20_000
    summary_seconds: float = 120
    summary_model: str | None = None
    summary_result_chars: int | None = None
    """Give the summariser a transcript with results cut to this length, instead of a fork of the conversation."""
    breaker_failures: int = 3
    overflow_retries: int = 3

    tools: Mapping[str, ToolKind] = field(default_factory=dict)
    """What a tool does, by name. It extends the built-in table."""

    def __post_init__(self) -> None:
        for name, value in structs.asdict(self).items():
            if name not in ("carry", "tools"):
                try:
                    convert(value, Policy.__annotations__[name])
                except ValidationError as error:
                    raise SettingsError(f"policy setting {name} cannot be {value!r}: {error}") from None
            if isinstance(value, int | float) and not isinstance(value, bool):
                least = 0 if name in _MAY_BE_ZERO or name in _SHARES else 1e-3
                if not least <= value <= (1 if name in _SHARES else 1e9):
                    raise SettingsError(f"policy setting {name} cannot be {value}")
        for name, values, known in ("carry", self.carry, CarryPart), ("tools", self.tools.values(), ToolKind):
            if unknown := sorted(set(values) - set(get_args(known))):
                raise SettingsError(f"policy setting {name}: {unknown[0]!r} is none of {', '.join(get_args(known))}")

    @classmethod
    def named(cls, name: str, **changes: Any) -> "Policy":
        """A preset (default, late, classic, classic-collapse or pi), with any changes."""
        if name not in PRESETS:
            raise SettingsError(f"unknown policy {name!r}: choose from {', '.join(PRESETS)}")
        if unknown := sorted(changes.keys() - set(cls.__struct_fields__)):
            raise SettingsError(f"unknown policy setting {unknown[0]!r}")
        return cls(**{**PRESETS[name], **changes})


_SHARES = {"collapse_at", "collapse_forced_at"}
_MAY_BE_ZERO = {
    "output_reserve", "limit_margin", "block_margin", "keep_results", "clear_after_idle", "carry_tokens",
    "carry_files", "words_tokens", "skill_tokens", "overflow_retries",
}  # fmt: skip

_CLASSIC: dict[str, Any] = {
    "early": False,
    "collapse": False,
    "clear_after_idle": 3_600,
    "clear_before_summary": True,
    "cleared_text": "[Old tool result content cleared]",
    "tail_rounds": 1,
    "carry": ("files", "state"),
    "carry_tokens": 50_000,
    "carry_files": 5,
    "file_tokens": 5_000,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "late": {"early": False},
    "classic": _CLASSIC,
    "classic-collapse": {
        **_CLASSIC,
        "collapse": True,
        "collapse_at": 0.9,
        "collapse_forced_at": 0.95,
        "tail_rounds": 10,
        "carry": ("words", "trail", "files", "state"),
    },
    "pi": {
        "early": False,
        "spill": False,
        "snip": False,
        "microcompact": False,
        "collapse": False,
        "output_reserve": 16_384,
        "limit_margin": 0,
        "block_margin": 0,
        "tail_rounds": 100_000,
        "tail_tokens": 20_000,
        "carry": ("outline",),
        "carry_tokens": 2_000,
        "summary_result_chars": 2_000,
    },
}
