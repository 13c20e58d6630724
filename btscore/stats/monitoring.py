"""The range in which new returns should stay if they are like the backtest's, at every look.

The shortfall S after t new bars is their sum less t times the mean of the backtest's n bars. As
that mean is an estimate, S has the variance V + t^2 s^2 / n, where V is the new bars' own and s^2
is the backtest's for one bar. S / (1 + t/n) is then a Brownian motion (Chu, Stinchcombe and White's
form of monitoring), and the margin is Robbins's normal-mixture boundary for it.
"""

import numpy as np

from btscore.arrays import Floats
from btscore.stats.regression import variance_of_sum

# The chance of ever leaving the range, on either side. In two years, about 3% fall below it.
_EVER_OUTSIDE = 0.25
_MIXTURE = 0.25  # of a year, or of a shorter backtest: the range is tightest at several times this
_MOST_YEARS = 50


def bar_variance(returns: Floats) -> float:
    """What one bar adds to the variance of a long sum. Runs of gains and losses raise it."""
    with_streaks = variance_of_sum(returns - returns.mean()) / (len(returns) - 1)
    return float(max(returns.var(ddof=1), with_streaks))


def margins(
    backtest: Floats, bars: Floats, per_year: float, swings: Floats | float = 0.0
) -> Floats:
    """How far the sum of so many new `bars` may be from that many of the backtest's mean.

    `swings` are the new bars' sums of squared deviations, which widen it if they are unusual.
    """
    variance, stretch = bar_variance(backtest), 1 + bars / len(backtest)
    total = np.maximum(bars * variance, swings) + bars**2 * variance / len(backtest)
    prior = _MIXTURE * min(per_year, len(backtest)) * variance
    spread = 1 + total / stretch**2 / prior
    return stretch * np.sqrt(prior * spread * np.log(spread / _EVER_OUTSIDE**2))


def shortfalls(backtest: Floats, since: Floats, per_year: float) -> tuple[Floats, Floats]:
    """Each new bar's shortfall so far, and the margin that makes it an alarm."""
    deviations, bars = since - backtest.mean(), np.arange(1.0, len(since) + 1)
    return -deviations.cumsum(), margins(backtest, bars, per_year, (deviations**2).cumsum())


def years_to_notice(backtest: Floats, per_year: float) -> float | None:
    """After how long returns of exactly nothing would be below the range; None for never."""
    years = np.arange(1, 12 * _MOST_YEARS + 1) / 12
    is_below = years * per_year * backtest.mean() > margins(backtest, years * per_year, per_year)
    return float(years[is_below.argmax()]) if is_below.any() else None
