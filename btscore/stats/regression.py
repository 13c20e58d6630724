"""Least squares, with Newey and West's errors, which allow for volatile spells and for streaks."""

import numpy as np

from btscore.arrays import Floats
from btscore.stats.bootstrap import Interval, critical_value
from btscore.stats.monitoring import newey_west_lags


def regress(returns: Floats, factors: Floats) -> tuple[list[Interval], float] | None:
    """The intercept and each slope with its 95% interval, and the share of variance explained.

    `factors` has a column for each. None if one of them is constant, or a mix of the others.
    """
    design = np.column_stack([np.ones(len(returns)), factors])
    count, terms = design.shape
    scales = np.sqrt((design**2).mean(axis=0))
    if not scales.all() or np.linalg.cond(design / scales) > 1e6:
        return None
    solver = np.linalg.pinv(design)
    slopes = solver @ returns
    residuals, window = returns - design @ slopes, np.ones(newey_west_lags(count) + 1)
    # Squared moving sums weight each lag as Bartlett's kernel does.
    squares = np.array([(np.convolve(row, window) ** 2).sum() for row in solver * residuals])
    errors = np.sqrt(squares / len(window) * count / (count - terms))
    margins = critical_value(count - terms) * errors
    intervals = [
        Interval(x, x - m, x + m) for x, m in zip(slopes.tolist(), margins.tolist(), strict=True)
    ]
    return intervals, float(1 - residuals.var() / returns.var())
