"""`btscore attach`."""

import sys
from pathlib import Path
from typing import Any

import click

from btscore.cli import options, output
from btscore.errors import InputError

_EXAMPLES = """\b
Examples:
  btscore attach my_script.py
  btscore attach --json --out scores my_script.py --its-own-option 20
  btscore attach --p-up prediction my_model_script.py
"""


@click.command(
    "attach",
    epilog=_EXAMPLES,
    short_help="Run your own Backtrader script, unedited, and score it.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@options.p_up_option
@click.option("--horizon", metavar="BARS", type=int, default=1, help="That P(up) looks ahead: 1.")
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
def command(script: str, args: tuple[str, ...], out: Path, as_json: bool, **given: Any) -> None:
    """Run SCRIPT as `python SCRIPT ARGS` would, and score every strategy that it runs.

    Put btscore's options before SCRIPT. Everything after it goes to the script.
    """
    from btscore.running.praise import vetted
    from btscore.running.scripts import run_script

    folder = out.resolve()  # the script may change the working folder
    output.prepare(folder)
    with output.stdout_kept_clean(as_json):
        reports, exit_code = run_script(script, args, **given)
    if reports:
        reports = vetted(reports, folder)
        output.publish(reports, out if out.resolve() == folder else folder, as_json)
    elif not exit_code:
        raise InputError(f"{script} ran no Backtrader strategy, so there is nothing to score.")
    sys.exit(exit_code)
