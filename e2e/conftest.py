import socket

import pytest

from e2e.sandbox import Sandbox


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("These tests run other people's agents. Start them with `python -m e2e`, which cuts the network.")


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)
