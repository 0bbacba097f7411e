import logging
import os
import secrets
from typing import Annotated
from urllib.parse import urlsplit

import typer

from ebbtide.cli.shared import PolicyName, Shadow, StorePlace, Window, say
from ebbtide.errors import SettingsError


def command(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The provider, such as https://api.openai.com/v1.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="0 takes a free one.")] = 8_787,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        list[str] | None,
        typer.Option(envvar="EBBTIDE_TOKEN", metavar="[TENANT:]SECRET", help="Admit only these. May be repeated."),
    ] = None,
    window: Window = None,
    store: StorePlace = None,
    policy: PolicyName = None,
    shadow: Shadow = False,
    max_body: Annotated[int, typer.Option(min=1, metavar="MIB", help="The largest request, once unpacked.")] = 128,
    silence: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="Give up on a silent upstream.")] = 600,
) -> None:
    """Run a proxy that compacts every request on its way to the provider."""
    from ebbtide.compactor import Compactor
    from ebbtide.proxy import access, pages, routes, server
    from ebbtide.proxy.app import Proxy
    from ebbtide.proxy.config import Config
    from ebbtide.settings import load

    config = Config(
        routes.Single(routes.checked(upstream)),
        host=host,
        tokens=access.parse_tokens(token or ()),
        owner_key=secrets.token_hex(16),
        shadow=shadow,
        max_body=max_body * 2**20,
        silence_seconds=silence,
    )
    if access.is_loopback((target := urlsplit(upstream)).hostname) and target.port == port:
        raise SettingsError("The upstream is the proxy's own address. Give the proxy another --port.")
    # Clients on other machines cannot read this one's files, unless a setting says that they share them.
    if not access.is_loopback(host) and "sandboxed" not in load().file:
        os.environ.setdefault("EBBTIDE_SANDBOXED", "true")
    with server.listen(host, port) as listener, Compactor(window=window, store=store, policy=policy) as compactor:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("ebbtide").setLevel(logging.INFO)
        url = server.url_of(listener)
        say(f"listening on {url}" + (", in shadow mode" if shadow else ""))
        say(f"live page: {url}{pages.REPORT}?owner={config.owner_key}")
        server.tune_process()
        server.server(Proxy(config, compactor)).run([listener])
