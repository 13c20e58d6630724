"""The sweep command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from btscore.cli import options, output
from btscore.cli.data_options import market_settings
from btscore.errors import InputError
from btscore.storage import write_new
from btscore.text import printable

_EXAMPLES = """\b
Examples:
  btscore sweep
  btscore sweep --model gaussian,student --window 250,500,none --rank pwa
  btscore sweep -p calibrate=false,true -p features=yields,fx,all --band 0:0.2:0.05
  btscore sweep my_file.py:MyStrategy -p period=10:100:10
  btscore sweep sma-cross -p fast=5:50:5 -p slow=20:200:20 --where 'fast<slow'
  btscore sweep --train 5y --test 1y
  btscore sweep --window 100:2000 --band 0:0.3:0.01 --sample 500
  btscore sweep --instrument spy.csv --instrument qqq.csv --features yields.csv
  btscore sweep --prices spy.csv --prices tlt.csv --features yields.csv -p rebalance=1,weekly
  btscore sweep --scheduler tcp://127.0.0.1:8786
"""


@click.command("sweep", epilog=_EXAMPLES, short_help="Search settings, and discount the winner.")
@click.argument("strategy", default="bayes")
@click.option("--rank", metavar="SCORE", default="sharpe", help="Such as pwa or trade_accuracy.")
@click.option(
    "--where", metavar="CONDITION", multiple=True, help="Such as 'fast < slow'. Repeatable."
)
@click.option("--sample", metavar="COUNT", type=int, help="Try only so many settings, at random.")
@click.option("--seed", metavar="NUMBER", type=int, help="For the sample: 0.")
@click.option("--train", metavar="PERIOD", help="Walk forward, choosing on so long: 5y, 18m...")
@click.option("--test", metavar="PERIOD", help="How long each choice is then traded: 1y, 6w...")
@click.option("--expanding", is_flag=True, help="Choose on all earlier dates, --train at least.")
@click.option(
    "--instrument",
    "instruments",
    metavar="FILE|TICKER",
    multiple=True,
    help="Prices to try one by one, where --prices and --symbol share one account. Repeatable.",
)
@click.option("--jobs", metavar="COUNT", type=int, help="Local processes: one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@options.backtest_options
def sweep_command(
    strategy: str, instruments: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> None:
    """Try every combination of values, and say how much of the best result is luck.

    Parameters and costs take lists, as in 250,500,none, or ranges, as in FIRST:LAST:STEP. With no
    list, the Bayesian strategy runs a default grid. Repeat an interrupted command to resume it.
    """
    from btscore.analyzers.strategy_log import Settings
    from btscore.data.portfolio import Portfolio
    from btscore.data.sources import as_ticker, load_markets
    from btscore.search.folds import Walk
    from btscore.search.grid import typed_grid
    from btscore.search.runs import finished, job_for
    from btscore.views.export import content
    from btscore.views.search import screen

    costs = {f"account.{key}": x for key, x in options.take(given, options.ACCOUNT).items()}
    texts = options.take_parameters(given)
    for key in texts.keys() & costs:
        raise click.UsageError(f"{key} is given twice. Put its values in one list.")
    walk = Walk.of(given["train"], given["test"], given["expanding"])
    if instruments and (given["prices"] or given["symbol"]):
        raise click.UsageError("Give --instrument in place of --prices or --symbol, not with it.")
    places = [f"yahoo:{ticker}" if (ticker := as_ticker(x)) else x for x in instruments]
    data = market_settings(given | {"prices": places} if places else given)
    with ExitStack() as checkpoints_kept:
        with output.stdout_kept_clean(as_json):
            markets = load_markets(**data, only_one=bool(places))
            job = job_for(
                typed_grid(texts | costs, strategy),
                markets if places else Portfolio(markets),
                strategy=strategy,
                walk=walk,
                settings=Settings.of(given["risk_free"], given["benchmark"]),
                **{key: given[key] for key in ("rank", "where", "sample", "seed", "end", "p_up")},
            )
            start, jobs, scheduler = (given[key] for key in ("start", "jobs", "scheduler"))
            result = checkpoints_kept.enter_context(
                finished(job, start, jobs, scheduler, output.prepare(out) / ".unfinished", out)
            )
        contents = {"sweep-winner.json": content(result.report, ".json")}
        if result.out_of_sample is not None:
            contents["sweep-walk-forward.json"] = content(result.out_of_sample, ".json")
        contents["sweep.csv"] = content(result, ".csv")
        if not as_json:
            contents["sweep.html"] = content(result, ".html")
        try:
            names = [write_new(out / name, data).name for name, data in contents.items()]
        except OSError as error:
            raise InputError(
                f"Cannot save in {out}: {error.strerror}. The finished settings are kept: make "
                "room, and repeat the command."
            ) from None
    if job.spec.is_built_in:
        output.exit_quickly()
    if as_json:
        output.print_json(content(result, ".json"))
    else:
        screen(result, None).print()
    click.echo(printable(f"Saved in {out}: {', '.join(names)}"), err=as_json)
