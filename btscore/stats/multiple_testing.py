"""Corrections for looking at many strategies at once."""

from collections.abc import Sequence

import numpy as np

from btscore.arrays import Floats
from btscore.stats.bootstrap import t_ratio


def holm(p_values: Floats, tries: int = 0) -> Floats:
    """Holm's corrected p-values, as the smallest of `tries` where that is more than there are."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(
        p_values[order] * (max(tries, len(order)) - np.arange(len(order)))
    )
    return np.minimum(corrected, 1.0)


def corrected(p_values: Sequence[float | None], tries: int = 0) -> list[float | None]:
    """Holm's correction for at least `tries` tries. One that could not be tested still counts."""
    values = holm(np.array([1.0 if p is None else p for p in p_values]), tries).tolist()
    return [None if p is None else value for p, value in zip(p_values, values, strict=True)]


def pair_errors(deviations: Floats) -> Floats:
    """The standard error of each difference between rows of (strategies, draws)."""
    centred = deviations - deviations.mean(axis=0)  # keeps near copies from cancelling
    products = centred @ centred.T / deviations.shape[1]
    own = np.diag(products)
    return np.sqrt(np.maximum(own[:, None] + own - 2 * products, 0))


def confidence_set(values: Floats, deviations: Floats) -> Floats:
    """Each strategy's p-value for being the best, where a higher value is better.

    This is the model confidence set of Hansen, Lunde and Nason, with the range statistic: the
    95% set holds those at 0.05 or above. Identical strategies get the same p-value.
    """
    errors = pair_errors(deviations)
    behind = t_ratio(values - values[:, None], errors)  # how far each row trails each column
    # Whoever trails furthest leaves first. Its leader cannot have left before it unless that one
    # trailed further still, so only the rows that lose their leader need another look.
    left = np.ones(len(values), dtype=np.bool_)
    leaders, order, gaps = behind.argmax(axis=1), [], []
    for _ in values:
        trailing = np.where(left, behind[np.arange(len(values)), leaders], -np.inf)
        order.append(worst := int(trailing.argmax()))
        gaps.append(trailing[worst])
        left[worst], behind[:, worst] = False, -np.inf
        stale = left & (leaders == worst)
        leaders[stale] = behind[stale].argmax(axis=1)

    # Going back from the last survivor, each strategy adds only its own pairs to the maximum.
    ranked, scales = deviations[order], t_ratio(1.0, errors[np.ix_(order, order)])
    widest, p_values = np.zeros(deviations.shape[1]), np.ones(len(values))
    for step in range(len(values) - 2, -1, -1):
        ranges = np.abs(ranked[step + 1 :] - ranked[step]) * scales[step, step + 1 :, None]
        widest = np.maximum(widest, ranges.max(axis=0))
        p_values[step] = (widest >= gaps[step] - 1e-3).mean()
    result = np.empty(len(values))
    result[order] = np.maximum.accumulate(p_values)
    return result
