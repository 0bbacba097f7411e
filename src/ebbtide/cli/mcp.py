import asyncio
import signal
from typing import Annotated

import typer

from ebbtide.cli.shared import StorePlace
from ebbtide.cli.stored import Scope
from ebbtide.compactor import Compactor
from ebbtide.tools import VERBS, Tools


def command(
    store: StorePlace = None,
    scope: Scope = None,
    only: Annotated[str, typer.Option(metavar="NAMES", help="The tools to offer.")] = ",".join(VERBS),
    window: Annotated[int | None, typer.Option(min=1, metavar="TOKENS", help="Keep pages small enough for it.")] = None,
) -> None:
    """Serve the recall, search, snip and compact tools over MCP (stdio)."""
    with Compactor(store=store, window=window) as compactor:
        tools = Tools(compactor, scope=scope, only=map(str.strip, only.split(",")), prefix="")
        from ebbtide.mcp_server import serve

        # The SDK would wait for a line of input first, and the server writes nothing that must be finished.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(serve(tools))
