"""The sweep command."""

from pathlib import Path
from typing import Any

import click

from btscore.cli import options, output
from btscore.cli.data_options import market_options, market_settings
from btscore.storage import write_new
from btscore.text import printable

_EXAMPLES = """\b
Examples:
  btscore sweep
  btscore sweep --model gaussian,student --window 250,500,none --rank pwa
  btscore sweep -p calibrate=false,true -p features=yields,fx,all --band 0:0.2:0.05
  btscore sweep my_file.py:MyStrategy -p period=10:100:10
  btscore sweep --instrument spy.csv --instrument qqq.csv --features yields.csv
  btscore sweep --scheduler tcp://127.0.0.1:8786
"""


@click.command("sweep", epilog=_EXAMPLES, short_help="Search settings, and discount the winner.")
@click.argument("strategy", default="bayes")
@click.option("--rank", metavar="SCORE", default="sharpe", help="Such as pwa or trade_accuracy.")
@click.option(
    "--instrument",
    "instruments",
    metavar="FILE|TICKER",
    multiple=True,
    help="Prices to sweep over, in place of --prices or --symbol. Repeatable.",
)
@click.option("--jobs", metavar="COUNT", type=int, help="Local processes: one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@options.date_options
@options.strategy_options
@options.p_up_option
@options.judging_options
@market_options
@options.output_options
def sweep_command(
    strategy: str, instruments: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> None:
    """Try every combination of values, and say how much of the best result is luck.

    Parameters and costs take lists, as in 250,500,none, or ranges, as in FIRST:LAST:STEP. With no
    list, the Bayesian strategy runs a default grid. Repeat an interrupted command to resume it.
    """
    from btscore.data.sources import as_ticker, load_market, load_markets
    from btscore.running.vetting import vetted
    from btscore.search.grid import typed_grid
    from btscore.search.runs import sweep
    from btscore.views.export import content
    from btscore.views.search import screen

    texts = options.take_parameters(given) | options.take(given, options.ACCOUNT)
    if instruments and (given["prices"] or given["symbol"]):
        raise click.UsageError("Give --instrument in place of --prices or --symbol, not with it.")
    places = [f"yahoo:{ticker}" if (ticker := as_ticker(x)) else x for x in instruments]
    data = market_settings(given | {"prices": places} if places else given)
    with output.stdout_kept_clean(as_json):
        result = sweep(
            typed_grid(texts, strategy),
            load_markets(**data, only_one=True) if places else load_market(**data),
            strategy=strategy,
            checkpoints=output.prepare(out) / ".unfinished",
            **{key: given[key] for key in ("rank", "start", "end", "p_up", "jobs", "scheduler")},
            **{key: given[key] for key in ("risk_free", "benchmark")},
        )
        [result.report] = vetted([result.report], out)
    if result.job.spec.is_built_in:
        output.exit_quickly()
    contents = {
        "sweep-winner.json": content(result.report, ".json"),
        "sweep.csv": content(result, ".csv"),
        **({} if as_json else {"sweep.html": content(result, ".html")}),
    }
    names = ", ".join(write_new(out / name, data).name for name, data in contents.items())
    if as_json:
        output.print_json(content(result, ".json"))
    else:
        screen(result, None).print()
    click.echo(printable(f"Saved in {out}: {names}"), err=as_json)
