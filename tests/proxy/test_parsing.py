import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.proxy.asgi import Refusal
from ebbtide.proxy.parsing import Parser, parse

OPENING = '{"model": "m", "messages": [' + ", ".join(f'{{"n": {number}}}' for number in range(8))
ENDING = '], "tools": [{"n": 7}]}'
PIECES = [', {"n": 7}', ', {"n": 7}', ',\n "é"', ", 1", "2", " ", ",", "]", '], "messages": [0', '], "x": [{"n": 7}']
PIECES += [', "\\ud83d"', ", [", ", " + "[" * 5_000]


def outcome(parse, text, key):
    try:
        return json.dumps(parse(text.encode(), key), default=lambda raw: ["raw", bytes(raw).decode()])
    except Refusal as refusal:
        return refusal.message


@given(
    st.lists(
        st.tuples(
            st.integers(0, 30),
            st.lists(st.sampled_from(PIECES[:4] * 8 + PIECES), max_size=6),
            st.sampled_from([ENDING] * 6 + ["]}", '], "messages": []}', "], "]),
            st.sampled_from(["messages"] * 9 + ["tools"]),
        ),
        min_size=2,
        max_size=8,
    )
)
@settings(derandomize=True, max_examples=300, deadline=None)
def test_a_body_reads_the_same_whatever_came_before_it(turns):
    parser, pieces = Parser(), []
    for kept, added, ending, key in turns:
        pieces = pieces[:kept] + added
        text = OPENING + "".join(pieces) + ending
        assert outcome(parser.parse, text, key) == outcome(parse, text, key)


@pytest.mark.parametrize("indent", [None, 2])
def test_what_has_not_changed_is_not_read_again_though_the_markers_move(indent):
    parser, bodies = Parser(), []
    for length in range(10, 40, 2):
        messages = [{"n": n, **({"cache_control": {}} if n >= length - 3 else {})} for n in range(length)]
        request = {"model": "m", "messages": messages, "tools": [{"name": "read"}]}
        bodies.append(parser.parse(json.dumps(request, indent=indent).encode(), "messages"))
        assert json.loads(msgspec.json.encode(bodies[-1])) == request

    assert bodies[-1]["tools"] is bodies[0]["tools"]
    assert bodies[-1]["messages"][5] is bodies[0]["messages"][5]
