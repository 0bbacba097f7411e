"""The report and the live page, in real Chromium."""

import os
import time
from contextlib import closing

import pytest

from bench.browser import CHROMIUM, chromium
from ebbtide import Compactor
from ebbtide.proxy import routes, server
from ebbtide.proxy.app import Proxy
from ebbtide.proxy.config import Config
from ebbtide.report import live_page
from ebbtide.store import open_store
from tests.replay.live import converse
from tests.replay.samples import busy_log

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium on PATH")

HOSTILE = (
    '</script><script>document.title="x"</script><img src="pixel" onerror="document.title=1"><!-- &amp; {{7*7}} 你好'
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it logs anything, or asks for anything but itself."""
    opened, noise = [], []

    def open(url, **options):
        opened.append(page := browser.new_page(**options))
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == url or noise.append(request.url))
        page.goto(url)
        return page

    yield open
    for page in opened:
        page.close()
    assert noise == []


@pytest.fixture
def report(ebbtide, visit, tmp_path):
    def open(*arguments, **options):
        done = ebbtide("replay", *arguments, "--json", "--html", tmp_path / "report.html")
        return visit((tmp_path / "report.html").as_uri(), **options), done

    return open


def bills(page):
    return {row.split("\t")[0]: row.split("\t")[1:3] for row in page.locator("#bill tbody tr").all_inner_texts()}


def pick_a_fold(page):
    page.select_option("#edits", label=page.locator("#edits option", has_text="collapse").first.text_content())


def test_an_edit_shows_why_what_left_and_what_stood_in_with_markup_as_written(report, tmp_path):
    page, _ = report(busy_log(tmp_path / "<b>&.jsonl", opening=HOSTILE + "\ud83d"))
    pick_a_fold(page)
    assert "Why: carrying the old messages" in page.inner_text("#why")
    assert HOSTILE in page.text_content("#left")
    assert "step 0.1: compiled module_0_1" in page.text_content("#left")
    assert HOSTILE in page.text_content("#saw")
    assert "was folded" in page.text_content("#saw")
    assert (page.title(), page.inner_text("#name"), page.locator("img").count()) == ("ebbtide report", "<b>&.jsonl", 0)
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0


def test_the_page_the_json_and_stats_agree_on_a_replay(ebbtide, report, log):
    page, done = report(log)
    runs, total = done.json["runs"], ebbtide("stats", log, "--json").json["total"]
    assert bills(page) == {
        run["name"]: [
            f"${run['dollars']['total']:.2f}",
            "" if run is runs[-1] else f"{run['saving']:.0%}".replace("-", "−"),
        ]
        for run in runs
    }
    assert [total[key] for key in ("calls", "bill", "dollars", "saving")] == [
        done.json[key] for key in ("calls", "bill", "dollars", "saving")
    ]
    assert total["uncompacted_dollars"] == runs[-1]["dollars"]["total"]


def test_the_keyboard_reads_the_chart_and_walks_the_edits(report, log):
    page, done = report(log, "--window", 40_000)
    page.keyboard.press("Tab")
    for key in "Home", "ArrowRight", "Shift+ArrowRight":
        page.keyboard.press(key)
    page.wait_for_function("() => document.querySelector('#waterline .u-value').textContent === '12'")
    first = page.inner_text("#why")
    for key in "Tab", "Tab", "Tab", "ArrowDown":
        page.keyboard.press(key)
    assert page.inner_text("#why") != first
    assert page.locator("#edits option").count() == sum(done.json["edits"].values())


def test_a_click_on_a_mark_chooses_its_edit(report, log):
    page, _ = report(log, "--window", 40_000)
    x, y = page.evaluate(
        "() => [plots[0].valToPos(story.edits.at(-1).call + 1, 'x'), plots[0].valToPos(story.edits.at(-1).after, 'y')]"
    )
    box = page.locator("#waterline .u-over").bounding_box()
    page.mouse.click(box["x"] + x, box["y"] + y)
    assert page.input_value("#edits") == page.locator("#edits option").last.text_content()


def test_several_files_open_with_an_overview_that_fits_a_phone_in_the_dark(report, log, tmp_path):
    (tmp_path / "notes.json").write_text("[1]")
    busy_log(tmp_path / "short.jsonl", rounds=0)
    page, _ = report(tmp_path, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert "notes.json" in page.inner_text("#failures")
    assert page.locator("#conversations tfoot td").first.inner_text() == "62"
    assert page.evaluate(
        "() => [...document.querySelectorAll('html, .scroll')].every((e) => e.scrollWidth <= e.clientWidth)"
    )
    assert page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(17, 24, 29)"
    page.click("#conversations >> text=short.jsonl")
    page.wait_for_selector("#no-edits")
    assert page.inner_text("#name") == "short.jsonl"


def test_the_proxy_serves_the_page_live_and_it_agrees_with_stats(ebbtide, visit, tmp_path):
    converse(tmp_path, start=time.time() - 900, task=HOSTILE)
    with Compactor(store=tmp_path) as compactor, server.listen("127.0.0.1", 0) as listener:
        config = Config(routes.Single(f"http://127.0.0.1:{listener.getsockname()[1]}/unused"), owner_key="key")
        with server.in_background(Proxy(config, compactor), listener) as url:
            page = visit(f"{url}/ebbtide/?owner=key")
    pick_a_fold(page)
    assert HOSTILE in page.text_content("#left")
    assert HOSTILE in page.text_content("#saw")
    total = ebbtide("stats", "--store", tmp_path, "--json").json["total"]
    assert bills(page) == {
        "ebbtide": [f"${total['dollars']:.2f}", f"{total['saving']:.0%}"],
        "no compaction": [f"${total['uncompacted_dollars']:.2f}", ""],
    }


def test_a_tenants_page_holds_nothing_of_another(visit, tmp_path):
    converse(tmp_path / "store", task="The secret of A.", scope="a")
    converse(tmp_path / "store", task="The secret of B.", scope="b")
    with closing(open_store(tmp_path / "store")) as store:
        pages = {scope: live_page(store, scope) for scope in ("a", "b", "", None)}
    seen = {scope: [name for name in "AB" if f"secret of {name}" in html] for scope, html in pages.items()}
    assert seen == {"a": ["A"], "b": ["B"], "": [], None: ["A", "B"]}
    (tmp_path / "empty.html").write_text(pages[""], encoding="utf-8")
    assert visit((tmp_path / "empty.html").as_uri()).is_visible("#empty")
