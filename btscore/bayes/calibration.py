"""Pull forecasts towards the base rate, as far as their own record says they should be.

    calibrated log-odds = base + slope * clip(raw log-odds - base)

The slope has a posterior on a grid, which each forecast updates once its outcome is known.
"""

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats, Ints
from btscore.bayes.checks import binary_labels
from btscore.bayes.likelihoods import logistic, logit, stable_sum
from btscore.bayes.schedule import Schedule, Timeline, WalkOptions

MAX_LOG_ODDS = 6.0  # in log-odds, so that no single outlier dominates the evidence
SLOPES = np.geomspace(
    0.02, 2.0, 33
)  # equally likely beforehand; all positive, so no forecast is reversed
MIN_BAYES_FACTOR = 3.0  # the Bayes factor over the base rate up to which the slope stays at zero
PRIOR_PERIODS = 2  # the prior that overlapping labels are one move is worth this many spans
CHUNK_ROWS = 1024


def running_base_rate(
    y: ArrayLike,
    horizon: int = WalkOptions.horizon,
    *,
    label_end: ArrayLike | None = None,
    times: ArrayLike | None = None,
) -> Floats:
    """P(y=1) for each row from the outcomes known by then, whatever its features.

    The rate is (ones + horizon) / (outcomes + 2 horizon): Laplace's rule, with `horizon`
    overlapping rows as one independent outcome. It is 0.5 at first, and never 0 or 1.

    Args:
        y: 0, 1 or NaN for each row, oldest first.
        horizon, label_end, times: as for `walk_forward`. With `label_end`, the mean number of
            labels that ran at once takes the place of `horizon` in the formula.

    Returns:
        One probability per row.

    Example:
        >>> running_base_rate([1, 1, 1, 1], horizon=1).round(2).tolist()
        [0.5, 0.5, 0.67, 0.75]
    """
    labels = binary_labels(y)
    schedule = WalkOptions(horizon=horizon).schedule(len(labels), label_end, times)
    return base_rate(labels, schedule.timeline)


def base_rate(labels: Floats, timeline: Timeline, window: int | None = None) -> Floats:
    """`running_base_rate` of checked arguments, over the last `window` outcomes or all."""
    zeros, ones = timeline.class_counts(labels, timeline.known, window)
    overlap = timeline.overlap[timeline.known]
    return (ones + overlap) / (zeros + ones + 2 * overlap)


def calibrated_log_odds(raw: Floats, labels: Floats, schedule: Schedule) -> tuple[Floats, Floats]:
    """Calibrate the raw log-odds of a schedule's forecasts, which must begin at the warm-up.

    Also gives the factor by which each forecast's distance from the base rate was multiplied.
    """
    rows, timeline = schedule.rows, schedule.timeline
    base = logit(base_rate(labels, timeline)[rows])
    distance = raw - base
    evidence = np.clip(distance, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    record, known, overlap = record_of(schedule)
    outcomes = labels[rows[record]]
    if not timeline.is_regular:
        overlap = effective_overlap(
            evidence[record], base[record], outcomes, known[record], overlap
        )
    slopes = np.append(0.0, _slopes(base[record], evidence[record], outcomes, overlap))[known]
    factors = slopes * MAX_LOG_ODDS / np.maximum(np.abs(distance), MAX_LOG_ODDS)
    return base + slopes * evidence, factors


def record_of(schedule: Schedule) -> tuple[Ints, Ints, Floats]:
    """The schedule's forecasts in the order in which their outcomes arrive.

    Also gives how many of those each forecast knows, and the timeline's overlap at each arrival.
    """
    rows, timeline = schedule.rows, schedule.timeline
    arrivals = np.flatnonzero(timeline.order[: timeline.known[rows[-1]]] >= rows[0])
    known = np.searchsorted(arrivals, timeline.known[rows])
    return timeline.order[arrivals] - rows[0], known, timeline.overlap[arrivals + 1]


def effective_overlap(
    evidence: Floats, base: Floats, outcomes: Floats, firsts: Ints, overlap: Floats
) -> Floats:
    """How many of a record's first k forecasts are worth one independent forecast, for every k.

    Forecast k ran beside those from `firsts[k]` up to it. Trades that run together may be one bet
    or many, so their covariance is measured. With few forecasts it stays near `overlap`.
    """
    scores = np.nan_to_num(evidence * (outcomes - logistic(base)))
    count = np.arange(1, len(scores) + 1)
    sums = np.append(0.0, np.cumsum(scores))
    mean = sums[1:] / count
    beside, pairs = sums[:-1] - sums[firsts], count - 1 - firsts
    variance = np.cumsum(scores**2) - count * mean**2
    covariance = np.cumsum(scores * beside) - mean * np.cumsum(scores * pairs + beside)
    covariance += mean**2 * np.cumsum(pairs)
    measured = 1 + 2 * np.maximum(covariance, 0) / np.where(variance > 0, variance, np.inf)
    periods = count / overlap
    return (PRIOR_PERIODS * overlap + periods * measured) / (PRIOR_PERIODS + periods)


def _slopes(base: Floats, evidence: Floats, labels: Floats, overlap: Floats) -> Floats:
    """The slope to use once each row's outcome is in."""
    against = np.nan_to_num(1 - 2 * labels)  # zero for a row without a label, which then adds 0
    slopes = np.empty(len(labels))
    gains = np.zeros((len(SLOPES), 1))
    for first in range(0, len(labels), CHUNK_ROWS):
        part = slice(first, first + CHUNK_ROWS)
        base_loss = np.log1p(np.exp(against[part] * base[part]))
        losses = np.log1p(np.exp(against[part] * (base[part] + SLOPES[:, None] * evidence[part])))
        gains = gains[:, -1:] + np.cumsum(base_loss - losses, axis=1)
        record = gains / overlap[part]  # labels that repeat one move count as one between them
        best = record.max(axis=0)
        weights = np.exp(record - best)
        total = stable_sum(weights)
        log_bayes_factor = best + np.log(total / len(SLOPES))
        trust = -np.expm1(-np.maximum(log_bayes_factor - np.log(MIN_BAYES_FACTOR), 0))
        slopes[part] = trust * stable_sum(weights * SLOPES[:, None]) / total
    return slopes
