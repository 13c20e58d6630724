"""The probabilistic Sharpe ratio of Bailey and Lopez de Prado."""

import math

from btscore.arrays import Floats
from btscore.bets.performance import sharpe_ratio
from btscore.errors import InputError


def probabilistic_sharpe(
    sharpe: float, periods: int, skew: float, kurtosis: float, benchmark: float = 0.0
) -> float:
    """The confidence that the true Sharpe ratio is above `benchmark`, for independent returns.

    Both ratios are per period, not annualised. `kurtosis` is raw: 3 for a normal distribution.

    >>> round(probabilistic_sharpe(0.458, 24, -2.448, 10.164), 4)
    0.9134
    """
    if periods < 2:
        raise InputError(f"periods must be at least 2, not {periods}.")
    if not all(map(math.isfinite, (sharpe, skew, kurtosis, benchmark))):
        raise InputError("sharpe, skew, kurtosis and benchmark must be finite numbers.")
    if kurtosis < 1 + skew**2 - 1e-6 * abs(kurtosis):
        raise InputError(
            f"No returns have skew {skew:g} and kurtosis {kurtosis:g}. "
            "Pass the raw kurtosis, which is the excess kurtosis plus 3."
        )
    variance = max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-300) / (periods - 1)
    return math.erfc((benchmark - sharpe) / math.sqrt(2 * variance)) / 2


def sharpe_moments(returns: Floats) -> tuple[float, int, float, float]:
    """The first four arguments of `probabilistic_sharpe`, from returns that are not all equal."""
    standard = (returns - returns.mean()) / returns.std()
    squares = standard * standard
    sharpe = sharpe_ratio(returns, 1) or 0.0
    return sharpe, len(returns), float((squares * standard).mean()), float((squares**2).mean())
