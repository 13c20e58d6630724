"""Times as NumPy holds them: from Backtrader's date numbers, from users, and as text."""

import re
from datetime import datetime
from typing import Any

import numpy as np

from btscore.arrays import Floats, Times
from btscore.errors import InputError

_EPOCH = 719163  # 1970-01-01
_MS_PER_DAY = 86_400_000
_DAY = np.timedelta64(1, "D")
DAYS_PER_YEAR, TRADING_DAYS = 365.25, 252


def to_numbers(times: Times) -> Floats:
    """Date numbers of naive times of any unit."""
    days = times.astype("datetime64[D]")
    return (days.astype(np.int64) + _EPOCH) + (times - days) / np.timedelta64(1, "D")


def from_numbers(numbers: Floats) -> Times:
    """Times to the millisecond. A session end of 23:59:59.99999 stays on its own day."""
    days = np.floor(numbers)
    within = np.minimum(np.rint((numbers - days) * _MS_PER_DAY), _MS_PER_DAY - 1)
    return ((days - _EPOCH) * _MS_PER_DAY + within).astype(np.int64).astype("datetime64[ms]")


def period(name: str, given: Any) -> tuple[np.datetime64, np.datetime64]:
    """The first and last instant of a year, a month, a day or a time that a user gave as `name`.

    >>> [str(end) for end in period("end", "2016-02")]
    ['2016-02-01T00:00:00.000000', '2016-02-29T23:59:59.999999']
    """
    text, microsecond = str(given).strip(), np.timedelta64(1, "us")
    text = re.sub(r"(?<=[- ])(\d)\b", r"0\1", text.replace("/", "-"))  # as in 2010/1/5
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            whole = np.datetime64(text)
        else:  # a zone is dropped, and a midnight stands for its day
            exact = np.datetime64(datetime.fromisoformat(text).replace(tzinfo=None), "us")
            day = exact.astype("datetime64[D]")
            whole = day if day == exact else exact
    except ValueError:
        raise InputError(f"The {name} must be a date such as 2010-01-31, not {given!r}.") from None
    return whole.astype("datetime64[us]"), (whole + 1).astype("datetime64[us]") - microsecond


def time_unit(time: Times) -> str:
    """The largest of days, seconds and milliseconds that holds these times exactly."""
    return next(u for u in ("D", "s", "ms") if (time.astype(f"datetime64[{u}]") == time).all())


def time_labels(time: Times, rows: Any = slice(None)) -> list[str]:
    """ISO text for those rows: dates alone where all of `time` is at midnight."""
    return np.datetime_as_string(time[rows], unit=time_unit(time)).tolist()  # type: ignore[call-overload]


def bars_per_year(time: Times) -> float | None:
    """How many bars a year has, by the data's own times.

    They are counted where they cover a year or are slower than daily. A shorter stretch would give
    a noisy count, so there a year has 252 whole sessions, or 365.25 if Saturdays are traded.
    """
    if len(time) < 2 or time[-1] == time[0]:
        return None
    time = np.sort(time)
    span, gaps = float((time[-1] - time[0]) / _DAY), np.diff(time) / _DAY
    if span >= DAYS_PER_YEAR or span / len(time) > 3:
        return (len(time) - 1) / span * DAYS_PER_YEAR
    is_daily, hours = np.median(gaps) > 0.8, (time - time.astype("datetime64[D]")) / _DAY * 24
    # Friday's session may end after midnight, but not after noon.
    saturdays = np.is_busday(time.astype("datetime64[D]"), weekmask="Sat") & (
        is_daily | (hours > 11)
    )
    days = DAYS_PER_YEAR if saturdays.any() else TRADING_DAYS
    # A session runs from the middle of the daily pause, which is the longest gap less whole days.
    longest = int(gaps.argmax())
    since = (time - time[longest + 1]) / _DAY + (gaps[longest] - 1e-9) % 1 / 2
    counts = np.unique(np.floor(since), return_counts=True)[1]
    if span < 2 and gaps[longest] < 1 / 24:  # no pause was seen, so there is no session to count
        return days * min(len(time), 1 / float(gaps.mean()))
    return days * float(np.median(counts[1:-1]) if len(counts) > 2 else counts.max())
