"""The commands `score` and `learn`, which work from a table or from a finished run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import btscore
from btscore.cli import options, output
from btscore.cli.data_options import market_settings, portfolio_options
from btscore.errors import InputError
from btscore.storage import write_new
from btscore.text import file_stem, printable

if TYPE_CHECKING:
    from btscore.data.market import Market
    from btscore.reports.report import Report

_COSTS = ("commission", "slippage", "borrowing")
_SCORE_EXAMPLES = """\b
Examples:
  btscore score forecasts.csv --prices spy.csv
  btscore score forecasts.csv --prices prices/ --horizon 5 --param long_only=true
  btscore score trades.csv --prices spy.csv --cash 10000
"""


@click.command("score", epilog=_SCORE_EXAMPLES, short_help="Score a table of forecasts or fills.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--name", metavar="TEXT", help="Of the report. By default the file's.")
@click.option(
    "--trust-dates", is_flag=True, help="Forecasts: the dates are right, even if they look late."
)
@click.option("--multiplier", metavar="AMOUNT", type=float, help="Fills: a future's point value.")
@click.option(
    "--market-on-close", is_flag=True, help="Fills: those at a close were ordered before it."
)
@options.date_options
@options.trading_options
@options.judging_options
@portfolio_options
@options.output_options
@options.details_option
def score_command(file: str, out: Path, as_json: bool, **given: Any) -> None:
    """Score FILE, a table of forecasts or of fills, against prices.

    Forecasts are a date and P(up), with a column or a row for each instrument. A row's date says
    when it was known: it is traded at the next open, with btscore's sizing and costs.

    Fills are time, size and price, with an optional instrument, side, fee and probability, or round
    trips as backtesting.py and vectorbt export them. They are scored as they stand.
    """
    from btscore.data.readers.files import read_rows
    from btscore.data.readers.fills import holds_fills
    from btscore.data.sources import load_markets
    from btscore.loading.specs import parse_values
    from btscore.posthoc.matching import READING
    from btscore.running.vetting import vetted

    details = options.take_details(given, as_json)
    _refuse(given, ("features", "lag", "transforms", "max_age"), "btscore score fits no model")
    rows = read_rows(file, **{key: given[key] for key in READING})
    is_fills = holds_fills(rows)
    if is_fills:
        unused = ("trust_dates", "param", "horizon", "sizing", "band", *_COSTS)
        _refuse(given, unused, f"{rows.source} holds fills, which are scored as they stand")
        own = options.take(given, ("multiplier", "market_on_close"))
        own |= {"start": given["start"], "end": given["end"]}
    else:
        _refuse(given, ("multiplier", "market_on_close"), f"{rows.source} holds no fills")
        own = options.take(given, ("trust_dates",)) | {"keep": given["keep"]}
    own |= options.take(given, ("name", "risk_free", "benchmark"))
    settings = parse_values(options.take_parameters(given) | options.take_account(given))
    if twice := settings.keys() & {
        *own,
        *READING,
        "market",
        "p_up",
        "name",
        "risk_free",
        "benchmark",
    }:
        raise InputError(f"--param cannot set {min(twice)}. It takes those of sizing.")
    # What the table has used of the reading options need not apply to the prices too.
    used = {*rows.applied, "day_first", "decimal", *["keep"] * (not is_fills)}
    spare = used & {"sheet"} if given["prices"] else used
    markets = load_markets(**market_settings(given | dict.fromkeys(spare)))
    folder = output.prepare(out)
    score: Any = btscore.score_fills if is_fills else btscore.score_forecasts
    report = _between(score(rows, markets, **own, **settings), given["start"], given["end"])
    output.publish(vetted([report], folder), out, as_json, details)


_LEARN_EXAMPLES = """\b
Examples:
  btscore learn take-profit
  btscore learn my_file.py:MyStrategy --prices spy.csv --features yields.csv
  btscore learn btscore-reports/MyStrategy.json
"""


@click.command("learn", epilog=_LEARN_EXAMPLES, short_help="Learn which of its trades win.")
@click.argument("strategy", metavar="STRATEGY|REPORT.json")
@options.backtest_options
def learn_command(strategy: str, out: Path, as_json: bool, **given: Any) -> None:
    """Give each trade of a strategy a chance of winning, learnt from those closed before it.

    Says whether sizing by that chance did better, and when the strategy tends to win. Saves the run
    with probabilities and the resized run as reports, and a page. The options for parameters and
    costs go to a STRATEGY. A saved REPORT needs --prices only together with --features.
    """
    from btscore.posthoc.meta_labels import learn, vetted_learning
    from btscore.reports.serialization import encode
    from btscore.views.export import content
    from btscore.views.learning import screen

    with output.stdout_kept_clean(as_json):
        source = _saved if strategy.lower().endswith(".json") else _run
        report, markets, check = source(strategy, given, output.prepare(out))
        learnt = vetted_learning(learn(report, markets), out, check)
    reports = [learnt.scored, *[learnt.resized] * bool(len(learnt.resized._tables["trade"]))]
    files = {f"{file_stem(x.name)}.json": encode(x) for x in reports}
    files |= {} if as_json else {"learnt.html": content(learnt, ".html")}
    names = ", ".join(write_new(out / name, data).name for name, data in files.items())
    if as_json:
        output.print_json(content(learnt, ".json"))
    else:
        screen(learnt, None).print()
    click.echo(printable(f"Saved in {out}: {names}"), err=as_json)


def _run(strategy: str, given: dict[str, Any], folder: Path) -> tuple["Report", Any, Any]:
    """The strategy's report, its market, and its check for look-ahead."""
    from btscore.analyzers.strategy_log import Settings
    from btscore.running.backtest import run_together
    from btscore.running.vetting import checked

    [spec], market, account = options.parts_of_a_run([strategy], given)
    settings = Settings.of(**options.take(given, ("risk_free", "benchmark", "start")))
    [report], _ = run_together([spec], market, account, settings, folder=folder)
    return report, market, lambda run: checked(run, spec, market, account)


def _saved(path: str, given: dict[str, Any], folder: Path) -> tuple["Report", Any, None]:
    """A saved report and the markets named, or the sample if the report was made on it."""
    from btscore.data.benchmark import benchmark_of
    from btscore.data.rates import short_rate
    from btscore.data.sources import load_markets
    from btscore.reports.serialization import load_report

    unused = ("param", "p_up", *options.SHORTCUTS, *options.ACCOUNT)
    _refuse(given, unused, f"{path} is a finished run")
    rate = None if given["risk_free"] is None else short_rate(given["risk_free"])
    report = load_report(path)._with_rate_and_benchmark(rate, benchmark_of(given["benchmark"]))
    report = _between(report, given["start"], given["end"])
    data = market_settings(given)
    if data["prices"] or data["symbol"] or _is_on(report, btscore.load_sample()):
        return report, load_markets(**data), None
    if not data.pop("adjust") or any(data.values()) or data["day_first"] is not None:
        raise InputError("Options for data and features need the report's --prices or --symbol.")
    return report, None, None


def _is_on(report: "Report", market: "Market") -> bool:
    """Whether some instrument of the report has the market's closes."""
    import numpy as np

    closes = market.prices["close"].reindex(report.record.time.astype("datetime64[us]"))
    return any(np.isclose(x.close, closes).mean() > 0.9 for x in report.record.instruments)


def _between(report: "Report", start: str | None, end: str | None) -> "Report":
    part = report.between(start, end)
    if len(part.record) < 2 <= len(report.record):
        span = f"{report.data['start']} to {report.data['end']}"
        raise InputError(f"--start and --end leave nothing of {report.name}, which spans {span}.")
    return part


def _refuse(given: dict[str, Any], names: tuple[str, ...], why: str) -> None:
    """Refuse any of these options that is given."""
    flags = {item.name: item.opts[0] for item in click.get_current_context().command.params}
    for name in names:
        if given[name] is not False and given[name] not in (None, ()):
            raise InputError(f"{flags[name]} does not apply: {why}.")
