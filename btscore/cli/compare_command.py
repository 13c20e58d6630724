"""`btscore compare`."""

from pathlib import Path

import click

from btscore.cli import options, output

_EXAMPLES = """\b
Examples:
  btscore compare btscore-reports/*.json
  btscore compare mine.json btscore-reports/buy-and-hold.json --out pages
  btscore compare --json first.json second.json
"""


@click.command("compare", epilog=_EXAMPLES, short_help="Compare saved reports.")
@click.argument("reports", metavar="REPORT.json...", nargs=-1, required=True)
@options.judging_options
@options.output_options
def command(reports: tuple[str, ...], out: Path, as_json: bool, **given: str | None) -> None:
    """Compare saved reports on the dates that they share.

    Prints whether each has timing skill, probabilities to trust, and a better result than holding
    and than the others. Saves a page with the intervals and charts.
    """
    from btscore.reports.codec import dumps
    from btscore.reports.comparison import compare

    comparison = compare(reports, **given)
    if as_json:
        output.print_json(dumps(comparison.to_dict()))
        return

    from btscore.reports.terminal import print_comparison

    output.prepare(out)
    print_comparison(comparison)
    click.echo(f"\n{output.save_page(comparison, out)}")
