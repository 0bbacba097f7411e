"""The most that ebbtide reads. Each limit is far above what a provider accepts or an agent gathers."""

from ebbtide.errors import LimitError

MAX_MESSAGES = 200_000
MAX_DEPTH = 128
MAX_TEXT_CHARS = 100_000_000
MAX_HISTORY_TOKENS = 100_000_000


def too_deep() -> LimitError:
    return LimitError(f"the JSON is nested more than {MAX_DEPTH} levels deep")


def too_many(amount: float, things: str, most: int) -> LimitError:
    return LimitError(f"{amount:,.0f} {things} are over the limit of {most:,}")
