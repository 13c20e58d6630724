"""Gaps that recur by the calendar, as a future's rolls and a share's ex-dividend dates do."""

import math

import numpy as np

from btscore.arrays import Floats, Ints, Times, remembered, sum_by

_SURE = 4.3  # standard errors, which noise reaches in some slot for under one series in 100
_FEWEST = 6  # gaps in a slot
_CLIP = 5.0  # times the mean size of a gap, so that one crash fills no slot
_ANCHORS = (1, 15, 25)  # contracts expire some trading days before such a day of the month


@remembered
def calendar_gaps(time: Times, gaps: list[Floats]) -> list[Ints]:
    """For each series of log gaps, the bars of the calendar slots in which they lean one way.

    NaN marks a bar with no gap. Only the first bar of a day counts.
    """
    days, firsts = np.unique(time.astype("datetime64[D]"), return_index=True)
    if len(days) < 10 * _FEWEST:
        return [firsts[:0] for _ in gaps]
    calendars, found = _slots(days), []
    threshold = math.sqrt(_SURE**2 + 2 * math.log(len(gaps)))  # allows for the number of series
    for series in gaps:
        known = np.flatnonzero(np.isfinite(series[firsts]))
        moves, recurs = series[firsts[known]], np.zeros(len(known), dtype=np.bool_)
        if len(moves) and np.ptp(moves) > 1e-6:
            limit = _CLIP * np.abs(moves).mean()
            moves = moves.clip(-limit, limit)
            moves = (moves - moves.mean()) / max(moves.std(), 1e-6)
            for slot in calendars[:, known]:
                count = np.bincount(slot)
                total, squares = (sum_by(slot, x, len(count)) for x in (moves, moves * moves))
                # A slot of large gaps both ways, as after earnings, is held to its own scatter.
                scatter = np.maximum(count, squares - total**2 / np.maximum(count, 1))
                recurs |= ((np.abs(total) > threshold * np.sqrt(scatter)) & (count >= _FEWEST))[
                    slot
                ]
        found.append(firsts[known[recurs]])
    return found


def _slots(days: Times) -> Ints:
    """Ways to number the days of a month and of a quarter, as (ways, days)."""
    months = days.astype("datetime64[M]")
    rows, date = np.arange(len(days)), (days - months).astype(np.int64)
    ways = [
        (months, rows - np.searchsorted(months, months)),  # trading days since the month began
        (months, date // 7 * 7 + days.astype(np.int64) % 7),  # such as the third Friday
    ]
    for anchor in _ANCHORS:
        periods = (days - np.timedelta64(anchor - 1, "D")).astype("datetime64[M]")
        ways.append((periods, np.searchsorted(periods, periods, "right") - rows))
    monthly = [slot for _, slot in ways]
    return np.array(monthly + [3 * slot + month.astype(np.int64) % 3 for month, slot in ways])
