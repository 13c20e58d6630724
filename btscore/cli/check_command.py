"""`btscore check`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from btscore.cli import options, output
from btscore.cli.data_options import market_from_options, market_options
from btscore.errors import InputError
from btscore.storage import write_new
from btscore.text import file_stem, printable

_EXAMPLES = """\b
Examples:
  btscore check my_file.py:MyStrategy
  btscore check my_file.py:MyStrategy --prices spy.csv --param period=30 --dates 20
"""


@click.command("check", epilog=_EXAMPLES, short_help="Look for look-ahead in a strategy.")
@click.argument("strategy")
@click.option("--dates", metavar="COUNT", type=int, default=6, help="How many dates to try: 6.")
@options.end_option
@options.strategy_options
@options.p_up_option
@market_options
@click.option("--out", metavar="DIR", type=options.FOLDER, help="Also save the result there.")
@options.json_option
def command(strategy: str, dates: int, out: Path | None, as_json: bool, **given: Any) -> None:
    """Rerun STRATEGY with other futures, and report the first decision that changes.

    Exits with 1 if look-ahead is found, and with 2 if the strategy is not repeatable or fails.
    """
    from btscore.reports.codec import dumps
    from btscore.running.entries import entry_of, parse_values, with_settings
    from btscore.running.lookahead import check_entry
    from btscore.running.setup import until
    from btscore.strategies.account import Account

    account = Account(**parse_values(options.take(given, options.ACCOUNT)))
    parameters = parse_values(options.take_parameters(given))
    with output.stdout_kept_clean(as_json), _crash_exits_with_2():
        [entry] = with_settings([entry_of(strategy, given["p_up"])], parameters)
        market = until(market_from_options(given), given["end"])
        folder = out and output.prepare(out)
        finding = check_entry(entry, market, account, dates)
    if as_json:
        output.print_json(dumps(asdict(finding)))
    else:
        click.echo("\n".join(map(printable, str(finding).splitlines())))
    if folder:
        path = write_new(folder / f"check-{file_stem(entry.name)}.json", dumps(asdict(finding)))
        output.note(f"Saved {path}")
    sys.exit(1 if finding.found else 0 if finding.repeatable else 2)


@contextmanager
def _crash_exits_with_2() -> Iterator[None]:
    """Python's own code for a crash is 1, which here means look-ahead."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
