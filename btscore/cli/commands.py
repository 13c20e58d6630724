"""The commands. Each parses its arguments, and imports the rest only once it runs."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from btscore.cli import options, output
from btscore.cli.data_options import market_options, market_settings, portfolio_options
from btscore.cli.options import FOLDER
from btscore.cli.posthoc import learn_command, score_command
from btscore.cli.sweeping import sweep_command
from btscore.errors import InputError
from btscore.storage import write_new
from btscore.text import file_stem, printable

_RUN_EXAMPLES = """\b
Examples:
  btscore run
  btscore run bayes sma-cross --start 2010-01-01 --param fast=20
  btscore run bayes --model student --window 750 --commission 0.0005
  btscore run my_file.py:MyStrategy buy-and-hold --param period=30
  btscore run --prices spy.csv --features yields.csv --features fx.csv
  btscore run --symbol SPY --symbol TLT
  btscore run bayes --prices stocks/ --features yields.csv -p rebalance=weekly -p long=5
"""


@click.command("run", epilog=_RUN_EXAMPLES, short_help="Backtest strategies and score them.")
@click.argument("strategies", metavar="[STRATEGY]...", nargs=-1)
@options.backtest_options
@options.details_option
def run_command(strategies: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> None:
    """Backtest strategies over the same dates, and score them.

    A STRATEGY is FILE.py:Class, or one of bayes, bayes-calibrated, buy-and-hold, sma-cross and
    take-profit. By default all five run, on the NASDAQ Composite sample.
    """
    from btscore.analyzers.strategy_log import Settings
    from btscore.loading.specs import BUILT_IN
    from btscore.running.backtest import run_together

    details = options.take_details(given, as_json)
    with output.stdout_kept_clean(as_json):
        specs, market, account = options.parts_of_a_run(
            list(dict.fromkeys(strategies or BUILT_IN)), given
        )
        settings = Settings.of(**options.take(given, ("risk_free", "benchmark", "start")))
        reports, left_out = run_together(
            specs,
            market,
            account,
            settings,
            folder=output.prepare(out),
            skip_unsuited=not strategies,
        )
    if all(spec.is_built_in for spec in specs):
        output.exit_quickly()
    for reason in left_out:
        output.note(reason)
    output.publish(reports, out, as_json, details)


_ATTACH_EXAMPLES = """\b
Examples:
  btscore attach my_script.py
  btscore attach --json --out scores my_script.py --its-own-option 20
  btscore attach my_notebook.ipynb
  btscore attach --p-up prediction my_model_script.py
"""


@click.command(
    "attach",
    epilog=_ATTACH_EXAMPLES,
    short_help="Run your own Backtrader script, unedited, and score it.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@options.p_up_option
@click.option("--horizon", metavar="BARS", type=int, help="That P(up) looks ahead: 1.")
@options.judging_options
@click.option(
    "--opens",
    type=click.Choice(["real", "stale"]),
    help="Whether the feeds' opens are prices that one could trade at. By default, judged by bar.",
)
@click.option(
    "--splits", type=click.Choice(["none"]), help="Gaps that look like splits were real moves."
)
@click.option(
    "--cash-flows",
    type=click.Choice(["deposits", "income"]),
    help="What the script's add_cash means: money paid in or out, or dividends and fees.",
)
@options.output_options
@options.details_option
def attach_command(
    script: str, args: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> None:
    """Run SCRIPT as `python SCRIPT ARGS` would, and score every strategy that it runs.

    Put btscore's options before SCRIPT. Everything after it goes to the script, which may also be
    a Jupyter notebook.
    """
    from btscore.running.attach import run_script
    from btscore.running.vetting import vetted

    details = options.take_details(given, as_json)
    folder = out.resolve()  # the script may change the working folder
    output.prepare(folder)
    with output.stdout_kept_clean(as_json):
        attached = run_script(script, args, **given)
    for sentence in attached.unscored:
        output.note(sentence)
    if attached.reports:
        reports = vetted(attached.reports, folder)
        output.publish(reports, out if out.resolve() == folder else folder, as_json, details)
    elif not attached.exit_code:
        lack = "no strategy that can be scored" if attached.unscored else "no Backtrader strategy"
        raise InputError(f"{script} ran {lack}, so there is nothing to score.")
    if attached.refusal and not attached.exit_code:
        raise InputError(f"{attached.refusal} The reports were saved without it.")
    sys.exit(attached.exit_code)


_CHECK_EXAMPLES = """\b
Examples:
  btscore check my_file.py:MyStrategy
  btscore check my_file.py:MyStrategy --prices spy.csv --param period=30 --dates 20
"""


@click.command("check", epilog=_CHECK_EXAMPLES, short_help="Look for look-ahead in a strategy.")
@click.argument("strategy")
@click.option("--dates", metavar="COUNT", type=int, default=6, help="How many dates to try: 6.")
@options.end_option
@options.strategy_options
@options.p_up_option
@portfolio_options
@click.option("--out", metavar="DIR", type=options.FOLDER, help="Also save the result there.")
@options.json_option
def check_command(strategy: str, dates: int, out: Path | None, as_json: bool, **given: Any) -> None:
    """Rerun STRATEGY with other futures, and report the first decision that changes.

    Exits with 1 if look-ahead is found, and with 2 if the strategy is not repeatable or fails.
    """
    from btscore.reports.serialization import dumps
    from btscore.running.lookahead import check_spec

    with output.stdout_kept_clean(as_json):
        [spec], market, account = options.parts_of_a_run([strategy], given)
        folder = out and output.prepare(out)
        finding = check_spec(spec, market, account, dates)
    if as_json:
        output.print_json(dumps(asdict(finding)))
    else:
        click.echo("\n".join(map(printable, str(finding).splitlines())))
    if folder:
        path = write_new(folder / f"check-{file_stem(spec.name)}.json", dumps(asdict(finding)))
        output.note(f"Saved {path}")
    sys.exit(1 if finding.found else 0 if finding.repeatable else 2)


_COMPARE_EXAMPLES = """\b
Examples:
  btscore compare btscore-reports/*.json
  btscore compare mine.json btscore-reports/buy-and-hold.json --out pages
  btscore compare --json first.json second.json
"""


@click.command("compare", epilog=_COMPARE_EXAMPLES, short_help="Compare saved reports.")
@click.argument("reports", metavar="REPORT.json...", nargs=-1, required=True)
@options.judging_options
@options.output_options
@options.details_option
def compare_command(
    reports: tuple[str, ...], out: Path, as_json: bool, **given: str | None
) -> None:
    """Compare saved reports on the dates that they share.

    Prints whether each has timing skill, probabilities to trust, and a better result than holding
    and than the others. Saves a page with the intervals and charts: with --json, only if --out is
    given.
    """
    from btscore.reports.comparison import compare
    from btscore.reports.serialization import dumps

    details = options.take_details(given, as_json)
    for folder in (path for path in map(Path, reports) if path.is_dir()):
        raise InputError(f"{folder} is a folder. Name its reports, as in {folder / '*.json'}.")
    comparison = compare(reports, **given)
    if as_json:
        if click.get_current_context().get_parameter_source("out") != ParameterSource.DEFAULT:
            output.note(output.save_page(comparison, output.prepare(out)))
        output.print_json(dumps(comparison.to_dict()))
        return

    from btscore.views.terminal import comparison_screen

    output.prepare(out)
    comparison_screen(comparison, None, details=details).print()
    click.echo(f"\n{output.save_page(comparison, out)}")


_DATA_EXAMPLES = """\b
Examples:
  btscore data spy.csv
  btscore data spy.csv --features yields.csv --transform '10Y-3M=level'
  btscore data SPY --refresh
"""


@click.command("data", epilog=_DATA_EXAMPLES)
@click.argument("source", metavar="[FILE|SYMBOL]", required=False)
@market_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@click.option(
    "--out",
    metavar="DIR",
    type=FOLDER,
    help="Save the summary, and the rows as they were read.",
)
def data_command(source: str | None, as_json: bool, out: Path | None, **options: Any) -> None:
    """Show what is read from a file or a ticker.

    That is its columns, span, frequency, gaps, repairs and lags. A SYMBOL is written in capitals.
    With no argument, the sample is shown.
    """
    from btscore.views.data import describe, save, show

    summary, rows = describe(source, **market_settings(options))
    saved = save(summary, rows, out) if out else []
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        show(summary)
    for path in saved:
        click.echo(f"Saved {printable(path)}", err=as_json)


COMMANDS = (
    run_command,
    attach_command,
    check_command,
    compare_command,
    sweep_command,
    score_command,
    learn_command,
    data_command,
)
