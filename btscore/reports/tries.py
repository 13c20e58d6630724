"""Count the earlier tries on the same prices, so that a lucky one is not taken for skill."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from btscore.bets.record import Record
from btscore.errors import ReportError
from btscore.reports.report import Report, load_report
from btscore.stats.timing import CONSTANT, NO_POSITION


def with_earlier_tries(reports: Sequence[Report], folder: Path) -> list[Report]:
    """The reports, with `tries` raised by the distinct runs on their prices that `folder` holds."""
    present = {_decisions(report.record) for report in reports}
    earlier: list[dict[bytes, int]] = [{} for _ in reports]
    for saved in _saved_in(folder):
        is_passive = saved.timing.reason in (CONSTANT, NO_POSITION)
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
        replace(report, tries=now + sum(counted.values())) if counted else report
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
