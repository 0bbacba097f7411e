"""The six invariants, on generated conversations, in every dialect and under every policy."""

import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbtide import Compactor
from tests.fakes import DIALECTS, FakeProvider, Host, ProviderError, Reply, tool_loop
from tests.invariants import checks
from tests.invariants.conversations import conversations, examples
from tests.invariants.player import Player
from tests.invariants.session import filler

POLICIES = ("default", "late", "classic", "classic-collapse", "pi")
pytestmark = pytest.mark.parametrize("dialect", DIALECTS)


@pytest.mark.parametrize("policy", POLICIES)
@examples(5)
@given(conversation=conversations())
def test_views_are_valid_stable_recoverable_faithful_and_honest(dialect, policy, conversation):
    with tempfile.TemporaryDirectory() as store, Player(store, dialect, conversation, policy=policy) as player:
        player.play().finish()
        checks.valid(player)
        checks.stable(player)
        checks.recoverable(player)
        checks.faithful(player)
        checks.honest(player)


def _useless(turn):
    if turn.index % 2:
        return Reply(" ")
    raise ProviderError(500, {"error": {"message": "Internal server error"}})


@examples(8)
@given(conversation=conversations(), policy=st.sampled_from(POLICIES))
def test_never_stuck_with_a_dead_summariser_and_no_store(dialect, policy, conversation):
    with tempfile.NamedTemporaryFile() as file:
        unwritable = f"{file.name}/store"
        steps = [step for step in conversation.steps if step.act != "restart"]  # the plan lives in memory
        with Player(unwritable, dialect, conversation, policy=policy, fake={"summarizer": _useless}) as player:
            player.play(steps).finish()
            checks.valid(player)
            checks.stable(player)
            checks.faithful(player)
            assert player.session.reachable() == [], "recall is promised, though nothing was stored"


@examples(5)
@given(conversation=conversations(), policy=st.sampled_from(POLICIES))
def test_a_newcomer_to_the_store_gives_the_same_view_of_the_history_read_from_json(dialect, policy, conversation):
    with tempfile.TemporaryDirectory() as store, Player(store, dialect, conversation, policy=policy) as player:
        session = player.session
        for start in range(0, len(conversation.steps), 4):
            player.play(conversation.steps[start : start + 4])
            first = session.compactor.prepare(player.request)
            session.compactor.flush()
            with Compactor(store=store, **session.options) as newcomer:
                view = newcomer.prepare(json.loads(json.dumps(player.request, sort_keys=True)))
            assert view.events == ()
            assert (view.request, view.tokens) == (first.request, first.tokens)


@examples(5)
@given(conversation=conversations(), policy=st.sampled_from(POLICIES))
def test_a_rewind_shows_nothing_of_what_came_later(dialect, policy, conversation):
    with tempfile.TemporaryDirectory() as store, Player(store, dialect, conversation, policy=policy) as player:
        player.play().finish()
        for moment in player.moments[::-3]:
            view = player.session.compactor.prepare(moment.request)
            written = set(re.findall(r"(?:begin|end)-\d+\.", json.dumps(moment.request)))
            assert set(re.findall(r"(?:begin|end)-\d+\.", json.dumps(view.request))) <= written
            player.session.call(Reply("Another way."), moment.request)
        checks.valid(player)


def test_one_compactor_serves_many_threads(dialect, tmp_path):
    def converse(name):
        provider = FakeProvider(dialect, tool_loop(30), window=6_000)
        host = Host(dialect, thinking=True).say("The same opening.")
        host.run(lambda request: compactor.call(provider.send, request), lambda call: filler(f"thread-{name}", 1_200))
        return provider

    with Compactor(store=tmp_path, window=6_000) as compactor, ThreadPoolExecutor(4) as pool:
        for name, provider in enumerate(pool.map(converse, range(4))):
            assert provider.rewrites and provider.rejected == []
            shown = "".join(call.prompt.text for call in provider.calls)
            assert set(re.findall(r"thread-(\d)", shown)) == {str(name)}
