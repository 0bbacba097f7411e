from contextlib import closing

import pytest
from msgspec import structs

from ebbtide.core.events import Event, Usage
from ebbtide.core.prices import Prices
from ebbtide.replay.billing import EARLIER, Bill, Charge, Run, account
from ebbtide.report import stats
from ebbtide.runtime.journal import Entry
from ebbtide.store import open_store
from tests.replay.live import converse


def entry(usage, full=None, **fields):
    sizes = {"tokens": usage.prompt, "weight": usage.prompt, "full_weight": full or usage.prompt}
    limits = {"window": 200_000, "limit": 167_000, "ceiling": 177_000}
    return Entry(**{"model": "m", "prices": Prices(), "fill": {}, "usage": usage, **limits, **sizes, **fields})


def total_of(folder):
    with closing(open_store(folder)) as store:
        return stats.total(store.calls(None))


FIRST = 0, entry(Usage(10_000, 0, 10_000))
FOLD = Event("collapse", "", 11_000, 3_000)
FOLDED = entry(Usage(3_000, 0, 3_000), 11_000, handle="a", unchanged=0.0, events=(FOLD,))


def test_each_kind_of_token_has_its_price_and_a_long_prompt_costs_more():
    prices = Prices(read=0.1, write=1.25, output=5, long_from=2_000, long_factor=2)
    assert Bill.of(Usage(1_500, 1_000, 400, 10), prices) == Bill(100, 500, 100, output=50)
    assert Bill.of(Usage(2_500, 2_000, 400, 10), prices) == Bill(400, 1_000, 200, output=50)


def test_money_is_given_only_where_every_price_is_known():
    charges = [Charge(1, Bill(uncached=1e6), 3.0), Charge(1, Bill(output=2e6), 1.0)]
    assert Run("", charges).dollars == Bill(uncached=3, output=2)
    assert Run("", [*charges, Charge(1, Bill(), None)]).dollars is None


def test_a_rewrite_of_a_warm_cache_is_a_loss_until_later_calls_repay_it():
    later = entry(Usage(3_500, 3_000, 500), 11_500, handle="a")
    _, fold, after = account([FIRST, (10, FOLDED), (20, later)])
    assert fold.uncompacted == Charge(11_000, Bill(1_000, 1_250), None)
    assert fold.saved == pytest.approx({"collapse": 2_250 - 3_750})
    assert after.saved == pytest.approx({"collapse": 800})


def test_a_cold_cache_is_cold_with_no_compaction_too():
    assert account([FIRST, (301, FOLDED)])[1].saved == pytest.approx({"collapse": 8_000 * 1.25})


def test_a_provider_that_never_caches_gives_the_baseline_no_cache():
    lines = account([(0, entry(Usage(10_000))), (10, structs.replace(FOLDED, usage=Usage(3_000)))])
    assert lines[1].uncompacted.bill == Bill(uncached=11_000)


def test_a_summary_is_charged_to_autocompact_at_its_own_models_prices():
    summary = {"summaries": (Usage(1_000, output=200),), "summary_prices": Prices(dollars=1)}
    failed = entry(
        Usage(1), prices=Prices(dollars=4), events=(Event("autocompact", "", 1, 1, outcome="failed"),), **summary
    )
    (line,) = account([(0, failed)])
    assert (line.ours.bill.summaries, line.saved["autocompact"]) == (500, -500)


def test_a_call_that_only_goes_back_is_a_cost_of_compaction():
    back = entry(Usage(5_000, 3_000, 2_000), 13_000, handle="a", went_back=True)
    line = account([FIRST, (10, FOLDED), (20, back)])[2]
    assert (line.ours.bill, line.uncompacted) == (Bill(rereads=2_800), Charge(11_000, Bill(), None))


def test_a_saving_whose_edits_have_expired_is_still_counted():
    (line,) = account([(0, entry(Usage(3_500, 3_000, 500), 11_500, handle="a"))])
    assert line.saved == pytest.approx({EARLIER: 800})


def test_a_conversation_with_no_edit_saves_exactly_nothing(tmp_path):
    lived = converse(tmp_path, rounds=5)
    total = total_of(tmp_path)
    assert (total.calls, total.bill, total.saved_tokens) == (6, round(lived.bill()), 0)


@pytest.mark.parametrize(
    ("dialect", "policy", "pause"),
    [("anthropic", None, 0), ("anthropic", "classic", 0), ("anthropic", None, 900), ("responses", None, 0)],
)
def test_the_worked_out_baseline_is_what_the_provider_bills_with_no_compaction(tmp_path, dialect, policy, pause):
    compacted = converse(tmp_path, dialect, policy=policy, pause=pause)
    total = total_of(tmp_path)
    assert compacted.provider.rewrites
    assert total.bill == round(compacted.bill())
    assert total.uncompacted_bill == pytest.approx(converse(None, dialect, pause=pause).bill(), rel=0.01)


def test_shadow_mode_foretells_the_bill_of_a_real_run(tmp_path):
    shadowed = converse(tmp_path / "shadow", purpose="shadow")
    total = total_of(tmp_path / "shadow")
    assert (total.uncompacted_bill, total.shadow_calls) == (round(shadowed.bill()), total.calls)
    assert total.bill == pytest.approx(converse(tmp_path / "real").bill(), rel=0.05)
