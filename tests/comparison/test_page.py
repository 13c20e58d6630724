"""The page: what it draws against the report, and how it behaves in real browsers."""

import json
import os
import re
import shutil
import socket
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from comparison import made
from comparison.made import MARKUP, marked_up

from benchmarks.bench_page import long_report
from btscore import compare
from btscore.text import printable
from btscore.views.glossary import MEANINGS

M = made.market(300)
REPORT = made.guesser(made.market(1500), stated=0.6)


def figures_of(page):
    def part(name, **options):
        return json.loads(page.split(f'id="{name}">')[1].split("</script>")[0], **options)

    series = part("series")
    return part("figures", object_hook=lambda x: series[x["series"]] if "series" in x else x)


def test_every_bar_of_a_daily_run_is_drawn():
    report = made.guesser(made.market(30_000))
    equity, position, price, *_ = (x["data"] for x in figures_of(compare(report).html()))
    curve, close = report._curve, report.record.instruments[0].close
    lines = (*equity[-2:], position[0], price[0])
    for line, values in zip(
        lines, (curve.growth, -curve.drawdown, curve.exposure, close), strict=True
    ):
        assert np.array_equal(np.array(line["x"], dtype="datetime64[D]"), report.record.time)
        np.testing.assert_allclose(line["y"], values, rtol=1e-6)


def test_each_trade_is_marked_at_its_fill():
    marks = [x for x in figures_of(compare(REPORT).html())[2]["data"] if x["mode"] == "markers"]
    trades, record = REPORT.bets(), REPORT.record
    opens = dict(
        zip(
            record.time.astype("datetime64[D]").astype(str), record.instruments[0].open, strict=True
        )
    )
    for mark, won in zip(marks, (True, False), strict=True):
        own = trades[trades["hit"] == won]
        assert mark["x"] == list(own["opened"].dt.strftime("%F"))
        assert mark["y"] == pytest.approx([opens[day] for day in mark["x"]], rel=1e-3)
        assert [x == "triangle-up" for x in mark["marker"]["symbol"]] == list(own["side"] > 0)


def test_a_million_bars_give_a_small_page_whose_bands_hold_every_value():
    report = long_report(1_000_000)
    page = compare(report).html()
    assert len(page.encode()) < 10_000_000
    equity, position, *_ = (x["data"] for x in figures_of(page))
    for band, values in ((equity[-2], report._curve.growth), (position[0], report._curve.exposure)):
        high, low = np.split(np.array(band["y"]), 2)
        edges = np.array(band["x"][: len(high)], dtype="datetime64[ms]")
        stretch = np.searchsorted(edges, report.record.time, side="right") - 1
        assert (low[::-1][stretch] - 1e-6 <= values).all()
        assert (values <= high[stretch] + 1e-6).all()
        assert (low.min(), high.max()) == pytest.approx((values.min(), values.max()), rel=1e-6)


def test_a_portfolio_has_one_point_a_bar():
    record = REPORT.record
    many = replace(REPORT, record=replace(record, instruments=record.instruments * 3))
    traces = [trace for figure in figures_of(compare(many).html()) for trace in figure["data"]]
    assert max(len(trace["x"]) for trace in traces if trace.get("name") == "PWA") <= len(record)


def test_each_term_says_which_way_is_better():
    assert [term for term, text in MEANINGS.items() if not re.search("better|beat", text)] == []


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium and find_spec("playwright"), "playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page of some reports. It must raise no error and make no request."""
    pages, events, path = [], [], tmp_path / "page.html"

    def visit(reports, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("pageerror", events.append)
        page.on("console", lambda message: message.type == "error" and events.append(message.text))
        page.on("request", lambda request: events.append(request.url))
        page.goto(compare(reports).save(path).as_uri())
        pages.append(page)
        return page

    yield visit
    pages[0].close()
    assert events == [path.as_uri()]


@pytest.mark.parametrize(("count", "width"), [(1, 1200), (20, 375)])
def test_the_page_draws_and_keeps_text_as_text(visit, count, width):
    others = [made.guesser(M, seed=seed, parameters={"seed": seed}) for seed in range(1, count)]
    page = visit([marked_up(), *others], width)
    page.locator("details").evaluate_all("all => all.slice(0, 1).map(x => x.open = true)")
    undrawn = ".plot:not(.js-plotly-plot):not(details:not([open]) *)"
    page.locator(undrawn).first.wait_for(state="detached")

    assert page.locator("figure").count() == page.locator("figcaption").count() == 7 + count
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("main img, main a, [data-title*=hare], [data-title*=loud]").count() == 0
    assert page.evaluate("window.ran") is None
    assert "<b>bold</b>" in page.locator(".ytick").all_text_contents()
    colours = page.locator(".legend i").evaluate_all("all => all.map(x => x.style.borderColor)")
    assert len(set(colours)) == count + 1  # and one for holding

    button = page.locator(".legend button").nth(1)
    assert button.text_content() == printable(MARKUP)
    lines = page.locator("figure > .plot .scatterlayer .trace")
    before = lines.count()
    button.click()
    assert lines.count() == before - 2  # its equity and its drawdown


def test_a_period_is_rebased_and_rescaled_and_trades_sort(visit):
    page = visit(REPORT)
    page.locator(".period select").first.select_option("2003")
    plot = page.locator(".plot").first
    drawn, (low, high) = plot.evaluate("x => [x.data, x.layout.yaxis.range]")
    year = [[y for x, y in zip(t["x"], t["y"], strict=True) if x[:4] == "2003"] for t in drawn[::2]]
    assert year[1] == pytest.approx(REPORT.between("2003", "2003")._curve.growth[1:], rel=1e-6)
    assert 0 < np.min(year) - low < 0.1 * (high - low)
    assert 0 < high - np.max(year) < 0.1 * (high - low)

    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 700, box["y"] + 100, steps=3)
    page.mouse.up()
    page.locator(".period option[value=chosen]:checked").last.wait_for(state="attached")
    assert page.locator(".period input").first.input_value().startswith("2003-0")

    page.locator(".sort", has_text="P&L").click()
    worst = REPORT.trades().nsmallest(1, "pnl").iloc[0]
    assert f"{worst['pnl']:,.2f}" in page.locator(".trades tbody tr").first.text_content()
    page.locator(".trades tbody button").first.click()
    first, last = (page.locator(".period input").nth(end).input_value() for end in (0, 1))
    assert (
        first <= f"{worst['opened']:%F}" <= last < f"{worst['closed'] + np.timedelta64(60, 'D'):%F}"
    )


def test_a_dark_phone_explains_terms_and_prints_whole(visit):
    page = visit(REPORT, 375, has_touch=True, color_scheme="dark")
    paper = "document.querySelector('.plot')._fullLayout.paper_bgcolor"
    assert page.evaluate(paper) == "#14181f"
    term, meaning = page.locator("th .term").first, page.locator(":popover-open")
    for use in (term.tap, lambda: term.press("Enter")):
        use()
        assert "Higher is better" in meaning.text_content()
        box = meaning.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 375
        page.keyboard.press("Escape")

    page.evaluate("""addEventListener("beforeprint", () => {
        const parts = [...document.querySelectorAll("table, .main-svg")];
        window.edge = Math.max(...parts.map((x) => x.getBoundingClientRect().right));
        window.drawn = document.querySelector(".plot")._fullLayout;
    })""")
    page.pdf(format="A4")
    assert 600 < page.evaluate("edge") <= 703  # A4 within its margins
    assert page.evaluate("[drawn.width, drawn.paper_bgcolor]") == [690, "#fff"]
    assert page.evaluate(paper) == "#14181f"


def test_firefox_draws_and_zooms(tmp_path):
    firefox = need(shutil.which("firefox-esr"), "firefox-esr on PATH")
    probe = """<script>
    show(days("2003-01-01", "2003-12-31"));
    const undrawn = plots.filter((x) => !x.querySelector(".main-svg")).length;
    dump(`PROBE ${undrawn} ${plots[0].data[2].y[plots[0].data[2].x.indexOf("2003-12-31")]}\\n`);
    </script>"""
    (tmp_path / "page.html").write_text(compare(REPORT).html() + probe, "utf-8")
    with socket.socket() as dead_end:  # held and never listening, so Firefox's own calls go nowhere
        dead_end.bind(("127.0.0.1", 0))
        settings = {
            "browser.dom.window.dump.enabled": True,
            "network.dns.disabled": True,
            "network.proxy.type": 1,
            "network.proxy.allow_bypass": False,
            "network.proxy.failover_direct": False,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": dead_end.getsockname()[1],
        }
        lines = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in settings.items())
        (tmp_path / "user.js").write_text("".join(lines))
        options = ["--headless", "--no-remote", "--profile", tmp_path]
        options += ["--screenshot", tmp_path / "page.png", (tmp_path / "page.html").as_uri()]
        home = os.environ | {"HOME": str(tmp_path)}
        done = subprocess.run([firefox, *options], capture_output=True, env=home, timeout=120)
    undrawn, growth = re.search(rb"PROBE (\S+) (\S+)", done.stdout).groups()
    assert int(undrawn) == 0
    assert float(growth) == pytest.approx(
        REPORT.between("2003", "2003")._curve.growth[-1], rel=1e-6
    )
