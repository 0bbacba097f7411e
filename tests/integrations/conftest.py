import pytest

from ebbtide import Compactor
from tests.fakes import FakeProvider
from tests.integrations.stage import default_clients, obliging


@pytest.fixture
def provider(tmp_path):
    """The fake, which every client made with no arguments reaches. Tests set its agent and its window."""
    fake = FakeProvider(agent=obliging)
    with default_clients(fake, tmp_path):
        yield fake


@pytest.fixture
def start(tmp_path):
    """Makes Compactors that share nothing but a store, as after a restart."""
    started = []

    def compactor(**settings):
        for earlier in started:
            earlier.flush()
        started.append(Compactor(store=tmp_path / "store", **settings))
        return started[-1]

    yield compactor
    for made in started:
        made.close()
