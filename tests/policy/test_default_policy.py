import pytest

from bench.policy import prices, rereading, service


@pytest.mark.parametrize("pause", [10, 900, 100_000])
@pytest.mark.parametrize("regime", prices.REGIMES)
def test_a_short_conversation_never_costs_more_than_with_no_compaction(regime, pause):
    assert max(prices.shares(regime, 30, pause)) <= 1 + 1e-9


@pytest.mark.parametrize("regime", prices.REGIMES)
def test_a_long_conversation_costs_less(regime):
    assert prices.shares(regime, 200)[-1] < 0.9


def test_the_dearer_a_rewrite_is_against_a_read_the_later_it_comes():
    def first_fold(regime):
        return next(call for call, share in enumerate(prices.shares(regime, 120)) if abs(share - 1) > 1e-9)

    calls = [first_fold(regime) for regime in ("free writes", "five-minute cache", "one-hour cache", "cheaper reads")]
    assert calls == sorted(set(calls))


def test_a_pause_is_a_reason_to_fold_only_if_the_cache_is_gone_by_then():
    assert prices.shares("five-minute cache", 30, pause=900)[-1] < 1
    assert prices.shares("one-hour cache", 30, pause=900)[-1] == pytest.approx(1)


@pytest.mark.parametrize("window", [64_000, 200_000])
def test_an_agent_that_reads_again_widens_the_budget_and_still_pays_less_than_under_classic(window):
    ours, classic = rereading.play("default", window), rereading.play("classic", window)
    assert ours.rereads
    assert ours.widest > 5_000
    assert ours.shortest_calm >= 15
    assert ours.bill < classic.bill


@pytest.mark.skipif(not service.EPISODES.exists(), reason="no recorded conversations")
def test_customer_service_keeps_its_ids_and_every_action_in_a_4k_window():
    ours, classic = service.play("default"), service.play("classic")
    assert ours["episodes"] > 50
    assert ours["listed"] == ours["actions"] > 500
    assert ours["visible"] / ours["used"] >= classic["visible"] / classic["used"]
