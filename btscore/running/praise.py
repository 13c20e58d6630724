"""What is done before a favourable verdict, and only then, so that it costs nothing usually."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from btscore.bets.doubts import Doubt, Kind
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.reports.report import Report
from btscore.running.entries import Entry
from btscore.running.lookahead import DATES, check_entry
from btscore.strategies.account import Account


def checked(report: Report, entry: Entry, market: Market, account: Account) -> Report:
    """The report after the look-ahead check of its strategy, with the doubt if it fails."""
    if report.checked or report.fatal_doubts:
        return report
    doubts = [Doubt(Kind.UNCHECKED, report.data["start"], 1)]
    try:
        finding = check_entry(entry, market, account, DATES)
    except InputError:
        return replace(report, fatal_doubts=doubts)
    if finding.date is not None:
        doubts = [Doubt(Kind.LOOK_AHEAD if finding.found else Kind.UNCHECKED, finding.date, 1)]
    return replace(report, checked=True, fatal_doubts=doubts * (finding.date is not None))


def vetted(
    reports: Sequence[Report],
    folder: Path | None = None,
    check: Callable[[int, Report], Report] | None = None,
) -> list[Report]:
    """The reports, once any that would be praised has met the tries in `folder` and `check`."""
    reports = list(reports)
    if folder is not None and any(folder.glob("*.json")) and _praised(reports):
        from btscore.reports.tries import with_earlier_tries

        reports = with_earlier_tries(reports, folder)
    # Ruling one out can leave another the best, which then needs its own check.
    while check and not all(x.checked or x.fatal_doubts for x in reports):
        if not (waiting := [index for index in _praised(reports) if not reports[index].checked]):
            break
        for index in waiting:
            reports[index] = check(index, reports[index])
    return reports


def _praised(reports: Sequence[Report]) -> list[int]:
    """Those with a favourable verdict, alone or beside the others."""
    from btscore.reports.comparison import MOST_REPORTS, Comparison

    groups = [[report] for report in reports]
    alone = [index for index, group in enumerate(groups) if Comparison(group).praised]
    if not 1 < len(reports) <= MOST_REPORTS:
        return alone
    together = Comparison(reports)
    return sorted({*alone, *(list(together.reports).index(name) for name in together.praised)})
