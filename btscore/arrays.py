"""Names for the array types used in annotations, running sums over them, and a cache."""

from collections import deque
from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Times = NDArray[np.datetime64]
_P = ParamSpec("_P")
_T = TypeVar("_T")
_MOST_RESULTS, _MOST_BYTES = 16, 1 << 20  # for each function, and of the arguments of one call


def trailing_sum(values: NDArray[Any], window: int) -> NDArray[Any]:
    """For each row, the sum of the last `window` rows; of all so far where there are fewer."""
    sums = np.cumsum(values, axis=0)
    sums[window:] -= sums[:-window].copy()
    return sums


def previous(values: Floats, first: float = 0.0) -> Floats:
    """`values` one row later."""
    later = np.empty(len(values))
    later[:1], later[1:] = first, values[:-1]
    return later


def or_zero(values: Floats) -> Floats:
    """0 in place of NaN."""
    return np.where(np.isnan(values), 0.0, values)


def latest(values: Floats | Bools, present: Bools) -> Floats:
    """Each row's latest value among the `present` rows; NaN before the first."""
    if present.all():
        return values.astype(np.float64)
    return np.concatenate([[np.nan], values[present]], dtype=np.float64)[np.cumsum(present)]


def merged(calendars: list[Floats]) -> Floats:
    """The distinct values of them all, in order."""
    first, *others = calendars
    is_shared = all(np.array_equal(first, other) for other in others)
    if is_shared and (first[1:] > first[:-1]).all():
        return first
    return np.unique(np.concatenate(calendars))


def rows_where(flags: Bools) -> Ints | slice:
    """An index of those rows. A slice if they are adjacent, since that copies nothing."""
    rows = flags.nonzero()[0]
    is_stretch = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(rows[0], rows[-1] + 1) if is_stretch else rows


def sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    """The sum of `values` in each of `count` numbered groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def remembered(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Keep the latest results of a pure function of arrays and plain values, by their contents.

    Each setting of a sweep asks the same questions of the same prices.
    """
    kept: deque[tuple[Any, _T]] = deque(maxlen=_MOST_RESULTS)

    @wraps(function)
    def look_up(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        given: list[Any] = [y for x in args for y in (x if isinstance(x, list) else [x])]
        arrays = [x for x in given if isinstance(x, np.ndarray)]
        if kwargs or sum(x.nbytes for x in arrays) > _MOST_BYTES:
            return function(*args, **kwargs)
        key = [(x.tobytes(), x.dtype, x.shape) if isinstance(x, np.ndarray) else x for x in given]
        for earlier, result in tuple(kept):  # another thread may add one
            if earlier == key:
                return deepcopy(result)
        kept.append((deepcopy(key), result := function(*args, **kwargs)))
        return deepcopy(result)

    return look_up
