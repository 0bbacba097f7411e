"""Where plans, running state and whatever left the view are kept."""

import os
import time
from collections.abc import Callable

from ebbtide.errors import SettingsError
from ebbtide.store.backend import Backend
from ebbtide.store.base import Store

DEFAULT_MAX_BYTES = 5 * 10**9
DEFAULT_MAX_AGE = 90 * 86400.0


def open_store(
    location: str | os.PathLike[str] | None = None,
    *,
    max_bytes: int = DEFAULT_MAX_BYTES,
    max_age: float = DEFAULT_MAX_AGE,
    clock: Callable[[], float] = time.time,
) -> Store:
    """The store in a folder or at a PostgreSQL URL, by default in the user's data folder.

    It holds `max_bytes` at most, and drops what has not been used for `max_age` seconds. Nothing is opened until
    the first use, and a failure to open is not final.
    """
    from ebbtide.store.housekeeping import Limits
    from ebbtide.store.sql import SqlStore

    return SqlStore(_backend(location), Limits(max_bytes, max_age), clock)


def _backend(location: str | os.PathLike[str] | None) -> Backend:
    if location is None:
        import platformdirs

        location = platformdirs.user_data_dir("ebbtide", appauthor=False)
    place = os.fspath(location)
    scheme, is_url, _ = place.partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        try:
            from ebbtide.store.postgres import PostgresBackend
        except ImportError as error:
            raise SettingsError("A PostgreSQL store needs psycopg: install ebbtide's 'postgres' extra.") from error
        return PostgresBackend(place)
    if is_url:
        raise SettingsError(f"store must be a folder or a postgresql:// URL, not a {scheme}:// URL")
    if not place or "\0" in place:
        raise SettingsError(f"store must be a folder or a postgresql:// URL, not {place!r}")
    from ebbtide.store.local import LocalBackend

    return LocalBackend(place)
