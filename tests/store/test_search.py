import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide.store.backend import encode
from ebbtide.store.search import search

NOISE = "".join(f"line {n}: the user file was read without error, src/app/main.py 数据 です\n" for n in range(3000))


def find(pieces, query, limit=5):
    return search({name: encode(text) for name, text in pieces.items()}, query, limit)


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("opened /srv/app/src/billing/invoice.py", "src/billing/invoice.py"),
        (r"opened C:\Users\x\invoice.py", r"x\invoice.py"),
        ("def parseRetryAfterHeader(value):", "RetryAfter"),
        ("def parse_retry_after_header(value):", "retryAfterHeader"),
        ("def parseRetryAfterHeader(value):", "retry after header"),
        ("KeyError: 'tenant_id' (line 4)", "\"KeyError: 'tenant_id'\""),
        ("error: the file was not read", "error: the file was not read"),
        ("never delete a migration", "deleting migrations"),
        ("无法连接到数据库服务器", "数据库连接"),
        ("設定ファイルが見つかりません", "ファイル 見つから"),
        ("데이터베이스에 연결할 수 없습니다", "데이터베이스 연결을"),
        (unicodedata.normalize("NFD", "보고서 résumé"), "résumé"),
        ("ОШИБКА СОЕДИНЕНИЯ", "ошибка"),
        ("a <=> b", "<=>"),
        ("猫", "猫"),
    ],
)
def test_the_right_line_comes_first(line, query):
    best = find({"old": NOISE, "right": f"{NOISE}{line}\n{NOISE}", "new": NOISE}, query)[0]
    assert best.ref == "right"
    assert best.first_line <= 3001 <= best.last_line
    assert line in best.excerpt


def test_whole_words_and_newer_pieces_rank_higher():
    hits = find({"old": "a port b", "new": "a port b", "inside": "a report b"}, "port")
    assert [hit.ref for hit in hits] == ["new", "old", "inside"]


def test_one_piece_does_not_crowd_out_the_others():
    assert {hit.ref for hit in find({"rare": "a needle", "full": f"needle{' ' * 900}" * 20}, "needle")} == {
        "rare",
        "full",
    }


def test_a_match_in_a_long_line_is_shown_where_it_is_after_letters_that_fold_to_another_length():
    [hit] = find({"piece": "İſ" * 50_000 + " needle " + "x" * 50_000}, "NEEDLE")
    assert (hit.first_line, hit.last_line) == (1, 1)
    assert "needle" in hit.excerpt and len(hit.excerpt) < 500


@pytest.mark.parametrize("query", ["", "  ", "\0", "absent", "z" * 10**6])
def test_no_match_is_no_hit(query):
    assert find({"a": "some text", "b": "more"}, query) == []


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text("ab İßK\n\r\ud800語", max_size=60), min_size=1, max_size=3), st.data())
def test_any_stretch_of_the_text_is_found_and_excerpts_stand_on_their_lines(texts, data):
    pieces = {str(number): text * 20 for number, text in enumerate(texts)}
    start = data.draw(st.integers(0, 50))
    query = pieces["0"][start : start + 8]
    hits = find(pieces, query)
    assert hits or not query.strip()
    for hit in hits:
        assert hit.excerpt in "\n".join(pieces[hit.ref].split("\n")[hit.first_line - 1 : hit.last_line])
