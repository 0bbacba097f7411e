import pytest

from ebbtide import Compactor
from tests.control.helpers import Talk
from tests.store.conftest import location, postgres  # noqa: F401


@pytest.fixture
def compactor(tmp_path):
    with Compactor(store=tmp_path / "store", window=64_000, policy="late") as made:
        yield made


@pytest.fixture
def talk(compactor):
    return Talk(compactor)
