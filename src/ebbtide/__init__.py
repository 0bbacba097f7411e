"""Context compaction for LLM agents: a smaller bill, less forgetting, nothing lost for good."""

from ebbtide.compactor import Compactor
from ebbtide.core.events import Event
from ebbtide.dialects.failures import ProviderError
from ebbtide.errors import (
    EbbtideError,
    InvalidRequestError,
    LimitError,
    NewerStoreError,
    RecallError,
    SettingsError,
    StoreError,
    WindowTooSmallError,
)
from ebbtide.policy import Policy
from ebbtide.runtime.view import View
from ebbtide.tools import Tools

__all__ = [
    "Compactor",
    "EbbtideError",
    "Event",
    "InvalidRequestError",
    "LimitError",
    "NewerStoreError",
    "Policy",
    "ProviderError",
    "RecallError",
    "SettingsError",
    "StoreError",
    "Tools",
    "View",
    "WindowTooSmallError",
]
