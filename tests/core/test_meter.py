import pytest

from ebbtide.core.conversation import History, Message, Part
from ebbtide.core.events import Usage
from ebbtide.core.meter import Meter
from ebbtide.runtime import catalogue

ASK = Message("user", (Part("text", 100),))
THINK = Message("assistant", (Part("thinking", 1_000), Part("call", 100, id="a")))
RESULT = Message("user", (Part("result", 100, id="a"),))


def history_of(*messages):
    history = History("")
    for message in messages:
        history.append(message)
    return history


def test_only_the_change_is_estimated_and_its_ratio_is_learned():
    meter = Meter().observe(1_000, Usage(21_000), extends=False)
    assert meter.expect(1_500) == 21_500
    for step in range(1, 40):
        meter = meter.observe(1_000 + 1_000 * step, Usage(21_000 + 700 * step), extends=True)
    assert meter.ratio == pytest.approx(0.7, abs=0.01)
    assert meter.unanchored().expect(10_000) == pytest.approx(7_000, abs=100)


def test_a_jump_that_the_messages_cannot_explain_moves_the_anchor_and_not_the_ratio():
    meter = Meter().observe(1_000, Usage(1_000), extends=False).observe(1_100, Usage(9_000), extends=True)
    assert (meter.ratio, meter.expect(1_200)) == (1, 9_100)


def test_usage_that_is_far_too_low_is_not_believed():
    meter = Meter().observe(10_000, Usage(10_000), extends=False)
    assert meter.believes(12_000, Usage(11_000))
    assert not meter.believes(12_000, Usage(4_096))
    assert Meter(100, 100).believes(12_000, Usage(6_000))


@pytest.mark.parametrize(
    ("forgets", "last", "cut", "unthought", "expected"),
    [
        (True, ASK, 0, (), 500),
        (True, RESULT, 0, (), 2_500),
        (False, ASK, 0, (), 2_500),
        (True, ASK, 3, (), 1_500),
        (True, ASK, 0, ((0, 2),), 1_500),
    ],
)
def test_thinking_lapses_once_when_its_turn_ends(forgets, last, cut, unthought, expected):
    history = history_of(ASK, THINK, RESULT, THINK, last)
    meter = Meter.starting(1, forgets).observe(1_300, Usage(1_300), extends=False)
    for _ in range(2):
        meter = meter.following(history, 3, cut, unthought)
        assert meter.expect(history.sums[-1]) == expected


@pytest.mark.parametrize(
    ("model", "ratio", "forgets"),
    [
        ("claude-sonnet-4-20250514", 1, True),
        ("anthropic/claude-sonnet-4.5", 1, True),
        ("claude-opus-4-5-20251101", 1, False),
        ("claude-sonnet-4-6", 1, False),
        ("claude-opus-4-7", 1.3, False),
        ("gpt-5-codex", 0.8, True),
        ("gpt-5.6", 0.8, False),
        ("unheard-of", 1, False),
    ],
)
def test_each_family_starts_with_its_own_habits(model, ratio, forgets):
    meter = catalogue.meter(model)
    assert (meter.ratio, meter.forgets) == (ratio, forgets)
