"""`btscore data`."""

import json
from pathlib import Path
from typing import Any

import click

from btscore.cli.data_options import market_options, market_settings
from btscore.cli.options import FOLDER
from btscore.text import printable

EXAMPLES = """\b
Examples:
  btscore data spy.csv
  btscore data spy.csv --features yields.csv --transform '10Y-3M=level'
  btscore data SPY --refresh
"""


@click.command("data", epilog=EXAMPLES)
@click.argument("source", metavar="[FILE|SYMBOL]", required=False)
@market_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@click.option(
    "--out",
    metavar="DIR",
    type=FOLDER,
    help="Save the summary, and the rows as they were read.",
)
def command(source: str | None, as_json: bool, out: Path | None, **options: Any) -> None:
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
