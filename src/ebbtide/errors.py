"""Every error that ebbtide raises on purpose."""


class EbbtideError(Exception):
    """The base class. Its message names the cause and is fit to show to a person."""


class InvalidRequestError(EbbtideError, ValueError):
    """The input is not a request that ebbtide can read."""


class LimitError(InvalidRequestError):
    """The input is past a stated limit on size, nesting or message count."""


class SettingsError(EbbtideError, ValueError):
    """A setting is unknown or impossible."""


class WindowTooSmallError(EbbtideError):
    """The part of the request that is never compacted does not fit the window."""


class StoreError(EbbtideError):
    """The store cannot be opened, read or written."""


class NewerStoreError(StoreError):
    """The store was written by a newer release, and is left untouched."""


class RecallError(EbbtideError, LookupError):
    """A ref or handle is unknown, foreign, evicted or damaged."""
