"""Fixtures for the folders whose tests step a session."""

from contextlib import ExitStack

import pytest

from tests.fakes import DIALECTS
from tests.invariants.session import Session


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture
def start(tmp_path_factory):
    """Starts sessions, each with its own store. The provider must have found no request of theirs invalid."""
    sessions = []
    with ExitStack() as stack:

        def start(dialect="anthropic", opening="Mend the sea wall.", **options):
            sessions.append(stack.enter_context(Session(tmp_path_factory.mktemp("store"), dialect, **options)))
            return sessions[-1].say(opening)

        yield start
    assert [error for session in sessions for error in session.provider.rejected if error.kind == "invalid"] == []
