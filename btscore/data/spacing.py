"""How far apart rows are, and their times on a plain clock."""

from datetime import timedelta

import numpy as np
import pandas as pd

from btscore.arrays import Times
from btscore.text import counted

DAY = np.timedelta64(1, "D")
_HOUR = np.timedelta64(1, "h")
EARLIEST = 40  # rows from which a series' nature is judged, so that later rows cannot change it


def step(times: Times) -> np.timedelta64:
    """The usual distance between the earliest of these sorted times. A day if there is one."""
    return median_step(times[:EARLIEST])


def median_step(times: Times) -> np.timedelta64:
    """The lower median of the distances between sorted times."""
    gaps = np.diff(times)
    gaps = np.sort(gaps[gaps > np.timedelta64(0, "s")])
    return gaps[(len(gaps) - 1) // 2] if len(gaps) else DAY


def is_intraday(gap: np.timedelta64) -> bool:
    return bool(gap < np.timedelta64(20, "h"))


def is_slow(gap: np.timedelta64) -> bool:
    """Slower than daily, allowing for a long weekend."""
    return bool(gap > 4 * DAY)


def unit_and_count(gap: np.timedelta64) -> tuple[str, int]:
    """A distance in the largest unit that fits, such as ("minute", 5)."""
    seconds = float(gap / np.timedelta64(1, "s"))
    days = seconds / 86_400
    if is_slow(gap):
        unit, length = ("year", 365) if days > 350 else ("month", 30) if days > 26 else ("week", 7)
        return unit, max(1, round(days / length))
    if not is_intraday(gap):
        return "day", 1
    if seconds < 1:
        return "microsecond", max(1, round(seconds * 1e6))
    return ("second", round(seconds)) if seconds % 60 else ("minute", round(seconds / 60))


def frequency(gap: np.timedelta64) -> str:
    """A distance in words: "1 day", "5 minutes"."""
    unit, count = unit_and_count(gap)
    return counted(count, unit)


def wall_clock(index: pd.DatetimeIndex) -> Times:
    """Local times without a zone. Rows a day or more apart become their trading dates."""
    times = index.tz_localize(None).to_numpy().astype("datetime64[us]")
    if is_intraday(step(times)):
        return times
    early = index[:EARLIEST]
    if early.tz is not None and early.tz_convert(None).is_normalized:
        # Days of UTC shown on another clock, or of London, which start at 23:00 in summer.
        times = index.tz_convert(None).to_numpy() + _HOUR
    elif _stamped_the_evening_before(early):
        times = times + 13 * _HOUR
    return times.astype("datetime64[D]").astype("datetime64[us]")


def _stamped_the_evening_before(index: pd.DatetimeIndex) -> bool:
    """Such sessions run from Sunday to Thursday. So do some exchanges', which close by 17:30."""
    in_utc = index[0].utcoffset() == timedelta(0)
    late = index.hour >= 11 if in_utc else (index.hour >= 17) & (index.minute == 0)
    weekdays = set(index.day_of_week[late])
    return {6, 0} <= weekdays and not weekdays & {4, 5}


def stamp(time: object) -> str:
    """A time as text, without a midnight."""
    return str(pd.Timestamp(time).tz_localize(None)).removesuffix(" 00:00:00")
