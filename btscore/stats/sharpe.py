"""How much of a Sharpe ratio may be luck: by itself, and as the best of many in a search.

The probabilistic and the deflated Sharpe ratio are those of Bailey and Lopez de Prado.
"""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import sharpe_from_sums, sharpe_ratio
from btscore.errors import InputError

BLOCKS = 12
_SPLITS_AT_ONCE = 10_000  # settings times splits: few enough to stay in the processor's cache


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


def best_by_luck(trials: int, variance: float) -> float:
    """The expected best of `trials` Sharpe ratios that scatter around zero with that variance."""
    if trials < 2:
        return 0.0
    quantile, gamma = NormalDist().inv_cdf, np.euler_gamma
    return math.sqrt(variance) * (
        (1 - gamma) * quantile(1 - 1 / trials) + gamma * quantile(1 - 1 / (trials * math.e))
    )


def deflated_sharpe(
    sharpe: float, periods: int, skew: float, kurtosis: float, *, trials: int, variance: float
) -> float:
    """Bailey and Lopez de Prado's confidence that the best of `trials` is truly above zero.

    `sharpe`, and `variance` across the trials, are per period. `kurtosis` is raw.
    """
    return probabilistic_sharpe(sharpe, periods, skew, kurtosis, best_by_luck(trials, variance))


def block_sums(returns: Floats) -> Floats:
    """The count, sum and sum of squares of the returns in each of `BLOCKS` stretches of time."""
    block = np.arange(len(returns)) * BLOCKS // len(returns)
    return np.array([np.bincount(block, x, BLOCKS) for x in (None, returns, returns**2)], float)


def overfitting_probability(blocks: Floats) -> float | None:
    """How often the best Sharpe ratio in half of the blocks is below the median in the others.

    This is combinatorially symmetric cross-validation, over every way to choose that half.
    `blocks` has the `block_sums` of each setting.
    """
    settings, _, count = blocks.shape
    if settings < 2:
        return None
    # In this order, the first half of the list has the complements of the second, backwards.
    halves = np.eye(count)[list(combinations(range(count), count // 2))].sum(axis=1)
    pairs = np.stack([halves, halves[::-1]], axis=1)[: len(halves) // 2]
    below, step = 0.0, max(_SPLITS_AT_ONCE // settings, 1)
    by_block = np.ascontiguousarray(blocks.T)
    for at in range(0, len(pairs), step):
        sums = np.einsum("phb,bks->kphs", pairs[at : at + step], by_block)
        inside = sharpe_from_sums(*sums)  # (pairs, 2, settings)
        outside = inside[:, ::-1]
        chosen = np.take_along_axis(outside, inside.argmax(axis=2, keepdims=True), axis=2)
        below += np.heaviside(np.sign(outside - chosen).sum(axis=2), 0.5).sum()
    return below / len(halves)
