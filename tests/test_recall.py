import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.errors import InvalidRequestError
from ebbtide.recall import PAGE_BYTES, parse_lines, recall, recall_page
from ebbtide.store import open_store

REF = "r" * 16


@pytest.fixture
def holding(tmp_path):
    def holding(text):
        store = open_store(tmp_path)
        store.erase("")
        store.put("", {REF: text})
        return store, "", REF

    return holding


def pages(*where, **selection):
    """Every page's body, asked for as its heading says."""
    page = 1
    while page:
        heading, _, body = recall_page(*where, page=page, **selection).partition("\n")
        yield body
        page = (following := re.search(r"page=(\d+)", heading)) and int(following[1])


def test_lines_end_at_newlines_only_and_keep_their_ends(holding):
    where = holding("one\r\ntwo\x0c\u2028still two\nthree")
    assert recall(*where, lines=(1, 1)) == "one\r\n"
    assert recall(*where, lines=(2, 2)) == "two\x0c\u2028still two\n"
    assert recall(*where, lines=(3, 10**30)) == recall(*where, lines=(3, None)) == "three"
    for wrong in [(0, 1), (4, 5), (3, 2)]:
        with pytest.raises(InvalidRequestError, match="has lines 1-3"):
            recall(*where, lines=wrong)


def test_ranges_as_people_type_them():
    assert [parse_lines(text) for text in ["3-5", " 3 - 5 ", "3:5", "3,5"]] == [(3, 5)] * 4
    assert (parse_lines("3"), parse_lines("3-")) == ((3, 3), (3, None))
    with pytest.raises(InvalidRequestError, match="such as 10-20"):
        parse_lines("the end")


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("error", [1, 3]),
        ("Error", [1]),
        (r"^\w+error|\d{3}$", [1, 4]),
        ("items[0]", [2]),
        ("call(", [3]),
        ("^$", [5]),
        (r"x\s+print", []),
        ("数据", [6]),
    ],
)
def test_patterns(holding, pattern, numbers):
    lines = ["KeyError: x", "print(items[0])", "error in call(a), error", "status 404", "", "数据 \udc80"]
    assert recall(*holding("\n".join(lines) + "\n"), pattern=pattern) == "".join(
        f"{n}:{lines[n - 1]}\n" for n in numbers
    )


def test_a_pattern_within_a_range_keeps_the_pieces_line_numbers(holding):
    assert recall(*holding("a\nb\na\na"), lines=(2, 3), pattern="a") == "3:a\n"


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)+b", "(.*a){30}b", "(?:" * 40 + "a" + ")+" * 40 + "b"])
def test_patterns_that_make_a_backtracking_matcher_hang_are_answered(holding, pattern):
    assert recall(*holding("a" * 200_000 + "!"), pattern=pattern) == ""


@pytest.mark.parametrize("pattern", ["", "x" * 5000, "((a{1000}){1000}){1000}", "(?R)", "(?<=a)b", r"(a)\1", "\udc80("])
def test_an_unusable_pattern_is_refused(holding, pattern):
    with pytest.raises(InvalidRequestError, match="pattern"):
        recall(*holding("aab"), pattern=pattern)


def test_the_end_of_a_200_kb_line_is_reached_by_pages_and_by_pattern(holding):
    text = "é🌊" * 34_000 + "answer=42"
    where = holding(text)
    bodies = list(pages(*where))
    assert "".join(bodies) == text
    assert max(len(body.encode()) for body in bodies) <= PAGE_BYTES
    found = recall_page(*where, pattern=r"answer=\d+")
    assert found.endswith("answer=42\n") and f"page {len(bodies)})" in found and len(found) < 400


def test_every_match_in_a_long_line_is_listed(holding):
    where = holding("".join(f"{'.' * (n * 7)}id{n:02};" for n in range(100)))
    assert set(re.findall(r"id\d\d", "".join(pages(*where, pattern=r"id\d+")))) == {f"id{n:02}" for n in range(100)}


def test_a_page_says_where_it_is(holding):
    where = holding("0123456789\n" * 30)
    assert "lines 10-18, page 2 of 4;" in recall_page(*where, page=2, page_bytes=100)
    assert recall_page(*where, pattern="absent") == f"[ebbtide: stored text {REF}, no matches]\n"
    with pytest.raises(InvalidRequestError, match="the last is 4"):
        recall_page(*where, page=5, page_bytes=100)


def test_pages_join_to_the_original(holding):
    @settings(derandomize=True, max_examples=40, deadline=None)
    @given(st.text("a\n\r🌊\ud800", max_size=200), st.integers(8, 50))
    def check(text, size):
        assert "".join(pages(*holding(text), page_bytes=size)) == text

    check()
