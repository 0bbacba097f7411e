from typing import Annotated

import typer

from ebbtide.cli.shared import PolicyName, Shadow, StorePlace, Window, say

CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    client: Annotated[list[str], typer.Argument(metavar="-- CLIENT...", help="The agent's own command line.")],
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="By default the client's own provider.")] = None,
    window: Window = None,
    store: StorePlace = None,
    policy: PolicyName = None,
    shadow: Shadow = False,
) -> None:
    """Run an agent behind a proxy of its own: `ebbtide run -- codex`."""
    from ebbtide.compactor import Compactor
    from ebbtide.proxy import launcher, routes, server

    with Compactor(window=window, store=store, policy=policy) as compactor:
        server.tune_process()
        run = launcher.run(client, compactor, upstream and routes.checked(upstream), shadow)
        for line in (*run.warnings, launcher.saving(run, compactor)):
            say(line)
    if run.outgrown and not shadow:
        say(f"a conversation has outgrown its window. Resume it through `ebbtide run`. {run.way_on}".rstrip())
    raise typer.Exit(run.status)
