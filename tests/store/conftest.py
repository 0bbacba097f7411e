import os

import pytest

from ebbtide.store import open_store
from tests.postgres import NOT_INSTALLED, Postgres, find_programs
from tests.store.helpers import Clock


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NOT_INSTALLED)
    with Postgres() as server:
        yield server


@pytest.fixture(params=["local", "postgres"])
def location(request, tmp_path):
    if request.param == "local":
        yield str(tmp_path / "store")
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(location, clock):
    opened = open_store(location, clock=clock)
    yield opened
    opened.close()
