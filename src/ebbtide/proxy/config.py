"""The proxy's own settings. What to compact, and where to store it, is in `ebbtide.settings`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ebbtide.errors import SettingsError
from ebbtide.proxy.access import is_loopback
from ebbtide.proxy.routes import Router

DEFAULT_MAX_BODY = 128 * 2**20


@dataclass(frozen=True)
class Config:
    router: Router
    host: str = "127.0.0.1"
    tokens: Mapping[str, str | None] = field(default_factory=dict)
    """Each secret with its tenant; None takes the tenant from the provider credential."""
    owner_key: str | None = None
    """Opens the live page of every tenant."""
    tenant_pages: bool = True
    """Whether what admits a call also opens its tenant's live page."""
    shadow: bool = False
    windows: Mapping[str, int] = field(default_factory=dict)
    """By model, or "*" for any other: for when the upstream does not tell."""
    max_body: int = DEFAULT_MAX_BODY
    silence_seconds: float = 600
    """How long the upstream may send nothing."""
    ping_seconds: float = 8
    """How long a streaming client waits for a summary before it gets its 200 and a ping, and between pings."""
    hold_seconds: float = 2
    """How long a stream's opening is held back, so that an overflow behind it can be retried unseen."""

    def __post_init__(self) -> None:
        if not self.tokens and not is_loopback(self.host):
            raise SettingsError(f"Listening on {self.host} needs a token: set EBBTIDE_TOKEN, or pass --token.")

    def filed_under(self, scope: str) -> str:
        """What shadow mode decides was never sent, so a later live run must not find it."""
        return f"shadow:{scope}" if self.shadow else scope
