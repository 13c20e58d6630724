import json
import os
import shutil
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from click.testing import CliRunner
from comparison import made
from comparison.made import MARKUP, words
from rich.cells import cell_len

from benchmarks.bench_page import long_report
from btscore import compare
from btscore.cli.commands import compare_command as command
from btscore.text import printable
from btscore.views.terminal import print_run

M = made.market(300)
CALL = {
    "after": "2001-02-23",
    "horizon": 5,
    "p_up": 0.4,
    "target_weight": -0.19,
    "log_odds": {"prior": 0.1, "features": {"a": 0.01, "b": -0.6, "c": 0.02, "d": 0.1, "e": -0.04}},
}


def marked_up():
    """A report with markup wherever a user can type."""
    call = CALL | {"log_odds": {"prior": 0.1, "features": {MARKUP: 0.2, "<b>bold</b>": 0.1}}}
    report = made.guesser(M, name=MARKUP, stated=0.6, remarks=[MARKUP], next_call=call)
    instrument = replace(report.record.instruments[0], name=MARKUP)
    return replace(report, record=replace(report.record, instruments=(instrument,)))


def test_a_run_prints_costs_tables_verdicts_and_last_the_call(capsys):
    model = made.guesser(M, name="model", stated=0.95, next_call=CALL)
    print_run(compare([model, made.report(M, 1, "hold")]))
    text = words(capsys.readouterr().out)
    parts = ["Costs: none", "Forecasts", "always long", "Trades", "timing skill", "next bar"]
    assert sorted(parts, key=text.index) == parts
    assert f"{model.scores['trade']['return_weighted_accuracy']:.1%}" in text
    assert "1 trade too few" in text
    assert text.endswith(
        "model: P(up) 40.0% over the 5 bars after 2001-02-23. Target: short 19.0% of the account. "
        "Log-odds: prior +0.10, b -0.60, d +0.10, e -0.04, 2 others +0.03."
    )


def test_names_stay_text_and_lines_fit_the_terminal(capsys):
    print_run(compare([marked_up(), made.guesser(M, name="戦略" * 30, seed=1)]))
    text = capsys.readouterr().out
    assert "\x1b" not in text
    assert "[red]&amp;%{y}" in text
    assert max(map(cell_len, text.splitlines())) <= 80


def test_notebooks_get_a_small_view_without_scripts():
    report = marked_up()
    view = report._repr_html_()
    assert "Is there timing skill" in view
    assert len(view) < 30_000
    assert not any(tag in view for tag in ("<script", "<img", "<a "))
    assert str(report).startswith("Is there timing skill")


def test_the_command_prints_verdicts_or_json_alone(tmp_path):
    paths = [str(made.guesser(M, seed=n).save(tmp_path / f"{n}.json")) for n in range(2)]
    out = tmp_path / "pages"
    printed = CliRunner().invoke(command, [*paths, "--json", "--out", str(out)]).stdout
    assert json.loads(printed) == compare(paths).to_dict()
    assert not out.exists()
    for _ in range(2):
        printed = CliRunner().invoke(command, [*paths, "--out", str(out)]).stdout
    assert printed.startswith(str(compare(paths)))
    assert {path.name for path in out.iterdir()} == {"comparison.html", "comparison-2.html"}


def test_a_million_bars_give_a_small_page_with_the_extremes():
    report = long_report(1_000_000)
    page = compare(report).html()
    assert len(page.encode()) < 10_000_000
    figures = json.loads(page.split('id="figures">')[1].split("</script>")[0])
    *_, equity, drawdown = next(x["data"] for x in figures if "yaxis2" in x["layout"])
    growth = report.curve.growth
    assert (min(equity["y"]), max(equity["y"])) == pytest.approx((growth.min(), growth.max()))
    assert -min(drawdown["y"]) == pytest.approx(report.performance["max_drawdown"])
    assert np.all(np.diff(np.array(equity["x"], dtype="datetime64[ms]")) > np.timedelta64(0, "ms"))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium or not find_spec("playwright"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.mark.parametrize(("count", "width"), [(1, 1200), (20, 375)])
def test_the_page_draws_with_no_error_and_no_request(browser, tmp_path, count, width):
    others = [made.guesser(M, seed=seed, parameters={"seed": seed}) for seed in range(1, count)]
    path = compare([marked_up(), *others]).save(tmp_path / "page.html")
    page, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("pageerror", events.append)
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    page.locator("details").evaluate_all("all => all.slice(0, 1).map(x => x.open = true)")
    undrawn = ".plot:not(.js-plotly-plot):not(details:not([open]) *)"
    page.locator(undrawn).first.wait_for(state="detached")

    assert page.locator("figure").count() == page.locator("figcaption").count() == 7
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
    assert events == [path.as_uri()]
    page.close()
