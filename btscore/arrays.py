"""Names for the array types used in annotations, and running sums over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Times = NDArray[np.datetime64]


def trailing_sum(values: NDArray[Any], window: int) -> NDArray[Any]:
    """For each row, the sum of the last `window` rows; of all so far where there are fewer."""
    sums = np.cumsum(values, axis=0)
    sums[window:] -= sums[:-window].copy()
    return sums


def previous(values: Floats, first: float = 0.0) -> Floats:
    """`values` one row later."""
    return np.concatenate([[first], values[:-1]])[: len(values)]


def latest(values: Floats | Bools, present: Bools) -> Floats:
    """Each row's latest value among the `present` rows; NaN before the first."""
    return np.concatenate([[np.nan], values[present]], dtype=np.float64)[np.cumsum(present)]


def sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    """The sum of `values` in each of `count` numbered groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)
