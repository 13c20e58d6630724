"""`btscore attach`."""

import sys
from pathlib import Path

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
@options.output_options
def command(
    script: str, args: tuple[str, ...], p_up: str | None, horizon: int, out: Path, as_json: bool
) -> None:
    """Run SCRIPT as `python SCRIPT ARGS` would, and score every strategy that it runs.

    Put btscore's options before SCRIPT. Everything after it goes to the script.
    """
    from btscore.running.scripts import run_script

    folder = out.resolve()  # the script may change the working folder
    output.prepare(folder)
    with output.stdout_kept_clean(as_json):
        reports, exit_code = run_script(script, args, p_up=p_up, horizon=horizon)
    if reports:
        output.publish(reports, out if out.resolve() == folder else folder, as_json)
    elif not exit_code:
        raise InputError(f"{script} ran no Backtrader strategy, so there is nothing to score.")
    sys.exit(exit_code)
