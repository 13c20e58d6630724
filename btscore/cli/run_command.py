"""`btscore run`."""

from pathlib import Path
from typing import Any

import click

from btscore.cli import options, output
from btscore.cli.data_options import market_from_options, market_options

_EXAMPLES = """\b
Examples:
  btscore run
  btscore run bayes sma-cross --start 2010-01-01 --param fast=20
  btscore run bayes --model student --window 750 --commission 0.0005
  btscore run my_file.py:MyStrategy buy-and-hold --param period=30
  btscore run --prices spy.csv --features yields.csv --features fx.csv
  btscore run --symbol SPY
"""


@click.command("run", epilog=_EXAMPLES, short_help="Backtest strategies and score them.")
@click.argument("strategies", metavar="[STRATEGY]...", nargs=-1)
@options.date_options
@options.strategy_options
@options.p_up_option
@options.judging_options
@market_options
@options.output_options
def command(strategies: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> None:
    """Backtest strategies over the same dates, and score them.

    A STRATEGY is FILE.py:Class, or one of bayes, bayes-calibrated, buy-and-hold, sma-cross and
    take-profit. By default all five run, on the NASDAQ Composite sample.
    """
    from btscore.analyzers.journal import Settings
    from btscore.running.backtest import run_together
    from btscore.running.entries import BUILT_IN, entry_of, parse_values, with_settings
    from btscore.running.setup import until
    from btscore.strategies.account import Account

    account = Account(**parse_values(options.take(given, options.ACCOUNT)))
    parameters = parse_values(options.take_parameters(given))
    with output.stdout_kept_clean(as_json):
        entries = [entry_of(name, given["p_up"]) for name in dict.fromkeys(strategies or BUILT_IN)]
        entries = with_settings(entries, parameters)
        market = until(market_from_options(given), given["end"])
        settings = Settings.of(**options.take(given, ("risk_free", "benchmark", "start")))
        reports, left_out = run_together(
            entries,
            market,
            account,
            settings,
            folder=output.prepare(out),
            skip_unsuited=not strategies,
        )
    if all(entry.is_built_in for entry in entries):
        output.exit_quickly()
    for reason in left_out:
        output.note(reason)
    output.publish(reports, out, as_json)
