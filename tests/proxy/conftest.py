from contextlib import ExitStack
from dataclasses import dataclass

import msgspec
import pytest

from ebbtide import Compactor
from ebbtide.proxy import routes, server
from ebbtide.proxy.app import Proxy
from ebbtide.proxy.config import Config
from ebbtide.runtime.journal import Entry
from tests.fakes import DIALECTS, FakeProvider, FakeServer
from tests.proxy.harness import Client


@dataclass
class Rig:
    provider: FakeProvider
    upstream: FakeServer
    compactor: Compactor
    client: Client

    def journal(self):
        self.compactor.flush()
        return [msgspec.json.decode(row.body, type=Entry) for row in self.compactor.store.calls(None)]

    def metric(self, name):
        lines = self.client.get("/ebbtide/metrics").data.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"ebbtide_{name}"))


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture
def proxy_to(tmp_path):
    """Starts a proxy in front of a URL. Returns its own URL and its compactor."""
    with ExitStack() as stack:

        def start(upstream, *, window=None, policy=None, engine=Compactor, **config):
            compactor = stack.enter_context(engine(window=window, policy=policy, store=tmp_path / "store"))
            proxy = Proxy(Config(routes.Single(upstream), **config), compactor)
            listener = stack.enter_context(server.listen("127.0.0.1", 0))
            return stack.enter_context(server.in_background(proxy, listener)), compactor

        yield start


@pytest.fixture
def rig(proxy_to):
    """Starts the fake provider, and a proxy that knows its window unless it is given another."""
    with ExitStack() as stack:

        def start(provider, **options):
            upstream = stack.enter_context(FakeServer(provider))
            url, compactor = proxy_to(upstream.url, **{"window": provider.window} | options)
            return Rig(provider, upstream, compactor, Client(url, provider.dialect))

        yield start
