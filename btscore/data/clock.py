"""Times as NumPy holds them: from Backtrader's date numbers, from users, and as text."""

import re
from datetime import datetime
from typing import Any

import numpy as np

from btscore.arrays import Floats, Times
from btscore.errors import InputError

_EPOCH = 719163  # 1970-01-01
_MS_PER_DAY = 86_400_000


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
