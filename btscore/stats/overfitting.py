"""The price of searching: how much of the best of many results is luck."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import sharpe_from_sums
from btscore.stats.sharpe import probabilistic_sharpe

BLOCKS = 12
_SPLITS_AT_ONCE = 2_000_000  # settings times splits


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
    halves = np.array(
        [np.isin(range(count), half) for half in combinations(range(count), count // 2)]
    )
    below, step = 0.0, max(_SPLITS_AT_ONCE // settings, 1)
    flat, whole = blocks.reshape(-1, count), blocks.sum(axis=2, keepdims=True)
    for at in range(0, len(halves), step):
        inside = (flat @ halves[at : at + step].T.astype(np.float64)).reshape(settings, 3, -1)
        outside = sharpe_from_sums(*(whole - inside).swapaxes(0, 1))
        best = sharpe_from_sums(*inside.swapaxes(0, 1)).argmax(axis=0)
        chosen = outside[best, np.arange(inside.shape[2])]
        lead = (outside < chosen).sum(axis=0) - (outside > chosen).sum(axis=0)
        below += np.heaviside(-lead, 0.5).sum()
    return below / len(halves)
