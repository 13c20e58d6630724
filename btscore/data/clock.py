"""Backtrader's date numbers (days since year 1, as floats) to and from NumPy times."""

import numpy as np

from btscore.arrays import Floats, Times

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
