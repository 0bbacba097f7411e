"""The error for a framework that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this integration needs ebbtide's {extra} extra ({error}). "
            f"In your clone of ebbtide, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error
