"""Pull forecasts towards the base rate, as far as their own record says they should be.

    calibrated log-odds = base + slope * clip(raw log-odds - base)

The slope has a posterior on a grid, which each forecast updates once its outcome is known.
"""

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.inputs import binary_labels
from btscore.bayes.likelihoods import logit, stable_sum
from btscore.bayes.schedule import WalkOptions

MAX_LOG_ODDS = 6.0  # in log-odds, so that one wild row can neither make nor ruin the record
SLOPES = np.geomspace(0.02, 2.0, 33)  # equally likely beforehand; none turns the model around
MIN_BAYES_FACTOR = 3.0  # the Bayes factor over the base rate up to which the slope stays at zero
CHUNK_ROWS = 1024


def running_base_rate(y: ArrayLike, horizon: int) -> Floats:
    """P(y=1) for each row from the outcomes known by then: rows 0 to i - horizon - 1.

    The rate is (ones + horizon) / (outcomes + 2 horizon): Laplace's rule, with `horizon`
    overlapping rows as one independent outcome. It is 0.5 at first, and never 0 or 1.

    Args:
        y: 0, 1 or NaN for each row, oldest first.
        horizon: the number of bars that each label spans.

    Returns:
        One probability per row.

    Example:
        >>> running_base_rate([1, 1, 1, 1], horizon=1).round(2).tolist()
        [0.5, 0.5, 0.67, 0.75]
    """
    labels = binary_labels(y)
    zeros, ones = WalkOptions(warmup=0, horizon=horizon).schedule(len(labels)).class_counts(labels)
    return (ones + horizon) / (zeros + ones + 2 * horizon)


def calibrated_log_odds(raw: Floats, labels: Floats, horizon: int) -> tuple[Floats, Floats]:
    """Calibrate the raw log-odds of the last `len(raw)` rows of `labels`.

    Also gives the factor by which each forecast's distance from the base rate was multiplied.
    """
    recent = slice(len(labels) - len(raw), None)
    base = logit(running_base_rate(labels, horizon)[recent])
    distance = raw - base
    evidence = np.clip(distance, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    slopes = np.zeros(len(raw))
    known = slice(-horizon - 1)
    slopes[horizon + 1 :] = _slopes(base[known], evidence[known], labels[recent][known], horizon)
    factors = slopes * MAX_LOG_ODDS / np.maximum(np.abs(distance), MAX_LOG_ODDS)
    return base + slopes * evidence, factors


def _slopes(base: Floats, evidence: Floats, labels: Floats, horizon: int) -> Floats:
    """The slope to use once each row's outcome is in."""
    against = np.nan_to_num(1 - 2 * labels)  # zero for a row without a label, which then adds 0
    slopes = np.empty(len(labels))
    record = np.zeros((len(SLOPES), 1))
    for first in range(0, len(labels), CHUNK_ROWS):
        part = slice(first, first + CHUNK_ROWS)
        base_loss = np.log1p(np.exp(against[part] * base[part]))
        losses = np.log1p(np.exp(against[part] * (base[part] + SLOPES[:, None] * evidence[part])))
        # Overlapping labels repeat one move `horizon` times, so each counts for that much less.
        record = record[:, -1:] + np.cumsum(base_loss - losses, axis=1) / horizon
        best = record.max(axis=0)
        weights = np.exp(record - best)
        total = stable_sum(weights)
        log_bayes_factor = best + np.log(total / len(SLOPES))
        trust = -np.expm1(-np.maximum(log_bayes_factor - np.log(MIN_BAYES_FACTOR), 0))
        slopes[part] = trust * stable_sum(weights * SLOPES[:, None]) / total
    return slopes
