"""What `ebbtide run` does: a proxy that lasts as long as one client."""

import logging
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import getproxies_environment

from ebbtide.compactor import Compactor
from ebbtide.errors import EbbtideError, StoreError
from ebbtide.proxy import child, clients, server
from ebbtide.proxy.app import Proxy
from ebbtide.proxy.clients.base import Invocation
from ebbtide.proxy.config import Config
from ebbtide.runtime.view import View

OWN_SCOPE = ""
"""Whoever runs the client is one tenant, whichever keys and accounts they use."""
_HOST = "127.0.0.1"
_WARNINGS_KEPT = 5


@dataclass
class Run:
    """What there is to tell once the client has given the terminal back."""

    status: int = 0
    started: float = field(default_factory=time.time)
    conversations: set[str] = field(default_factory=set)
    outgrown: bool = False
    """Whether some conversation has grown past what its window would hold without us."""
    way_on: str = ""
    warnings: list[str] = field(default_factory=list)

    def note(self, view: View) -> None:
        if view.ticket and view.ticket.track.running:
            self.conversations.add(view.ticket.track.running.conversation)
            self.outgrown = self.outgrown or (view.changed and view.full_tokens > view.limit)


class _Keeper(logging.Handler):
    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept = kept

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._kept) < _WARNINGS_KEPT and (message := record.getMessage()) not in self._kept:
            self._kept.append(message)


@contextmanager
def _logging_into(kept: list[str]) -> Iterator[None]:
    """A line on the terminal would tear the client's screen."""
    keeper = _Keeper(kept)
    logging.getLogger().addHandler(keeper)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(keeper)


def _direct_to_us() -> dict[str, str]:
    """Otherwise a client behind a company's proxy would hand it our plain HTTP calls, key and all."""
    proxies = getproxies_environment()
    if proxies.keys() <= {"no"} or proxies.get("no") == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (proxies.get("no"), _HOST))))


def run(command: Sequence[str], compactor: Compactor, upstream: str | None, shadow: bool) -> Run:
    program, *arguments = command
    if not shutil.which(program):
        raise EbbtideError(f"Cannot run {program!r}: no such program.")
    token, result = secrets.token_hex(16), Run()
    with (
        tempfile.TemporaryDirectory(prefix="ebbtide-") as scratch,
        server.listen(_HOST, 0) as listener,
        _logging_into(result.warnings),
    ):
        invocation = Invocation(
            program=program,
            arguments=arguments,
            env=os.environ,
            home=Path.home(),
            cwd=Path.cwd(),
            scratch=Path(scratch),
            proxy=server.url_of(listener),
            token=token,
            pieces=None if shadow else compactor.store.folder,
            upstream=upstream,
            shadow=shadow,
        )
        launch = clients.launch(invocation)
        # Some clients carry the token in their arguments, where other users can read it, so it opens no page.
        config = Config(
            launch.router, tokens={token: OWN_SCOPE}, tenant_pages=False, shadow=shadow, windows=launch.windows
        )
        with server.in_background(Proxy(config, compactor, result.note), listener):
            result.status = child.run([program, *launch.arguments], {**os.environ, **_direct_to_us(), **launch.env})
    result.way_on = launch.way_on
    return result


def saving(run: Run, compactor: Compactor) -> str:
    """The same reckoning as `ebbtide stats`, for this run's calls alone."""
    from ebbtide.report.stats import total

    compactor.flush()
    try:
        net = total(row for row in compactor.store.calls(None, run.started) if row.conversation in run.conversations)
    except StoreError as error:
        return f"the saving is unknown: {error}"
    if not net.calls:
        return "no model call was answered through the proxy."
    calls = f"{net.calls:,} call{'s' * (net.calls != 1)}"
    if not net.saved_tokens:
        return f"{calls}, with no change to the bill."
    money = "" if net.saved_dollars is None else f" (${abs(net.saved_dollars):,.2f})"
    caveat = " That is against sending everything, which would not have fitted the window." if run.outgrown else ""
    return (
        f"{calls}. Compaction {'would have ' * bool(net.shadow_calls)}{'saved' if net.saved_tokens > 0 else 'added'} "
        f"{abs(net.saving):.0%} of the bill, the price of {abs(net.saved_tokens):,} input tokens{money}, "
        f"net of cache rewrites and summaries.{caveat}"
    )
