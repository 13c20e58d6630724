"""What is done before a favourable verdict, and only then, so that it costs nothing usually."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from btscore.bets.doubts import Doubt, Kind
from btscore.bets.record import Record
from btscore.data.market import Market
from btscore.data.portfolio import Portfolio
from btscore.errors import InputError, ReportError
from btscore.loading.specs import StrategySpec
from btscore.reports.comparison import MOST_REPORTS, Comparison, comparison_of
from btscore.reports.report import Report
from btscore.reports.serialization import load_report
from btscore.reports.verdicts import Tries
from btscore.running.lookahead import DATES, check_spec
from btscore.stats.timing import CONSTANT, NO_POSITION
from btscore.strategies.account import Account


def checked(
    report: Report, spec: StrategySpec, market: Market | Portfolio, account: Account
) -> Report:
    """The report after the look-ahead check of its strategy, with the doubt if it fails."""
    if report.checked or report.fatal_doubts:
        return report
    doubts = [Doubt(Kind.UNCHECKED, report.data["start"], 1)]
    try:
        finding = check_spec(spec, market, account, DATES, wraps=False)
    except InputError:
        return replace(report, fatal_doubts=doubts)
    if finding.date is None:
        return report._with_tries(checked=True)
    doubts = [Doubt(Kind.LOOK_AHEAD if finding.found else Kind.UNCHECKED, finding.date, 1)]
    return replace(report, checked=True, fatal_doubts=doubts)


def vetted(
    reports: Sequence[Report],
    folder: Path | None = None,
    check: Callable[[int, Report], Report] | None = None,
) -> list[Report]:
    """The reports of one command, each allowing for the others as tries.

    If any would be praised, the tries in `folder` are counted too, and it is put to `check`.
    """
    reports = _as_siblings(reports)
    if folder is not None and any(folder.glob("*.json")) and _praised(reports):
        reports = _as_siblings(with_earlier_tries(reports, folder))
    # Ruling one out can leave another the best, which then needs its own check.
    while check and not all(x.checked or x.fatal_doubts for x in reports):
        if not (waiting := [index for index in _praised(reports) if not reports[index].checked]):
            break
        for index in waiting:
            reports[index] = check(index, reports[index])
    return reports


def _as_siblings(reports: Sequence[Report]) -> list[Report]:
    """The reports, each with all that it needs to give by itself the verdict of the group."""
    tries = Tries(reports)
    shared: dict[str, Any] = {"tries": tries.count}
    if len(reports) > 1 and np.isfinite(tries.maxima).all():
        shared |= {"siblings": len(reports) - 1, "search_maxima": tries.maxima.tolist()}
    return [report._with_tries(**shared) for report in reports]


def _praised(reports: Sequence[Report]) -> list[int]:
    """Those with a favourable verdict, beside the others or on their own dates."""
    if len(reports) > MOST_REPORTS:
        return [at for at, report in enumerate(reports) if Comparison([report])._praised]
    together = comparison_of(reports)
    praised = set(together._praised)
    return [
        at
        for at, (name, shown) in enumerate(together.reports.items())
        if name in praised or (shown is not reports[at] and Comparison([reports[at]])._praised)
    ]


def with_earlier_tries(reports: Sequence[Report], folder: Path) -> list[Report]:
    """The reports, with `tries` raised by the distinct runs on their prices that `folder` holds."""
    present = {_decisions(report.record) for report in reports}
    earlier: list[dict[bytes, int]] = [{} for _ in reports]
    for saved in _saved_in(folder):
        is_passive = saved._timing.reason in (CONSTANT, NO_POSITION)
        if is_passive and not saved.scores["forecast"]["count"]:
            continue
        key = _decisions(saved.record)
        for report, counted in zip(reports, earlier, strict=True):
            # The same run again is no new try, but it may have been the pick of a search.
            tries = saved.searched - report.searched * (key in present)
            if tries > counted.get(key, 0) and _same_prices(report.record, saved.record):
                counted[key] = tries
    now = sum(report.searched for report in reports)
    return [
        report._with_tries(tries=now + sum(counted.values())) if counted else report
        for report, counted in zip(reports, earlier, strict=True)
    ]


def _saved_in(folder: Path) -> Iterator[Report]:
    for path in folder.glob("*.json"):
        with suppress(ReportError):  # some other file
            yield load_report(path)


def _decisions(record: Record) -> bytes:
    """Equal for runs that traded the same way on the same bars, whatever their costs and cash."""
    digest, time = hashlib.sha256(), record.time.astype("datetime64[ms]")
    for item in record.instruments:
        fills, stated = item.fills, item.forecasts
        sides = np.sign([item.traded, item.after_fills]) + 0.0
        for part in (time[fills["bar"]], sides, time[stated["bar"]], stated["p_up"].round(9)):
            digest.update(part.tobytes())
    return digest.digest()


def _same_prices(first: Record, second: Record) -> bool:
    """Whether some instrument of each moves alike on the dates that they share."""
    times = [record.time.astype("datetime64[ms]") for record in (first, second)]
    shared, *rows = np.intersect1d(times[0], times[1], return_indices=True)
    if len(shared) < max(min(len(first), len(second)) / 2, 3):
        return False
    ours, theirs = (
        np.sign(np.nan_to_num(np.diff([item.close[bars] for item in record.instruments])))
        for record, bars in zip((first, second), rows, strict=True)
    )
    return bool((ours @ theirs.T > 0.95 * (np.abs(ours) @ np.abs(theirs).T)).any())
