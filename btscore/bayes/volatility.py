"""The size of recent price moves, from past bars alone: it scales barriers and positions."""

import numpy as np

from btscore.arrays import Bools, Floats, trailing_sum

VOLATILITY_BARS = 60
FEWEST_BARS = 20


def trailing_returns(closes: Floats, bars: int) -> Floats:
    """The return over the last `bars` bars; NaN at the start and from a price of zero."""
    moves, base = np.full(len(closes), np.nan), np.abs(closes[:-bars])
    np.divide(closes[bars:] - closes[:-bars], base, out=moves[bars:], where=base > 0)
    return moves


def trailing_mean(values: Floats, counted: Bools, window: int) -> Floats:
    """The mean of the counted values among the last `window`; NaN where there is none."""
    total = trailing_sum(np.where(counted, values, 0.0), window)
    count = trailing_sum(counted.astype(np.float64), window)
    return total / np.where(count > 0, count, np.nan)


def trailing_variance(closes: Floats) -> Floats:
    """The mean squared return of the last 60 bars; NaN in the first 20, or if nothing moved."""
    moves = trailing_returns(closes, 1)
    variance = trailing_mean(moves * moves, ~np.isnan(moves), VOLATILITY_BARS)
    return np.where((variance > 0) & (np.arange(len(closes)) >= FEWEST_BARS), variance, np.nan)
