"""Pull forecasts towards the base rate, as far as their own record says they should be.

    calibrated log-odds = base + slope * clip(raw log-odds - base)

The slope has a posterior on a grid, which each forecast updates once its outcome is known.
"""

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.inputs import binary_labels
from btscore.bayes.posterior import add_up, logit
from btscore.bayes.schedule import plan

BOLDEST_CLAIM = 6.0  # in log-odds, so that one wild row can neither make nor ruin the record
SLOPES = np.geomspace(0.02, 2.0, 33)  # equally likely beforehand; none turns the model around
EVIDENCE_NEEDED = 3.0  # the Bayes factor over the base rate up to which the slope stays at zero
CHUNK_ROWS = 1024


def running_base_rate(y: ArrayLike, horizon: int) -> Floats:
    """P(y=1) for each row from the outcomes known by then: rows 0 to i - horizon - 1.

    The count starts from one independent outcome each way, which is `horizon` overlapping rows.
    The rate is therefore 0.5 at first, and never 0 or 1.
    """
    labels = binary_labels(y)
    zeros, ones = plan(len(labels), warmup=0, horizon=horizon).class_counts(labels)
    return (ones + horizon) / (zeros + ones + 2 * horizon)


def calibrated_log_odds(raw: Floats, labels: Floats, horizon: int) -> tuple[Floats, Floats]:
    """Calibrate the raw log-odds of the last `len(raw)` rows of `labels`.

    Also gives the factor by which each forecast's distance from the base rate was multiplied.
    """
    recent = slice(len(labels) - len(raw), None)
    base = logit(running_base_rate(labels, horizon)[recent])
    distance = raw - base
    claims = np.clip(distance, -BOLDEST_CLAIM, BOLDEST_CLAIM)
    slopes = np.zeros(len(raw))
    known = slice(-horizon - 1)
    slopes[horizon + 1 :] = _slopes(base[known], claims[known], labels[recent][known], horizon)
    factors = slopes * BOLDEST_CLAIM / np.maximum(np.abs(distance), BOLDEST_CLAIM)
    return base + slopes * claims, factors


def _slopes(base: Floats, claims: Floats, labels: Floats, horizon: int) -> Floats:
    """The slope to use once each row's outcome is in."""
    against = np.nan_to_num(1 - 2 * labels)  # zero for a row without a label, which then adds 0
    slopes = np.empty(len(labels))
    record = np.zeros((len(SLOPES), 1))
    for first in range(0, len(labels), CHUNK_ROWS):
        part = slice(first, first + CHUNK_ROWS)
        base_loss = np.log1p(np.exp(against[part] * base[part]))
        losses = np.log1p(np.exp(against[part] * (base[part] + SLOPES[:, None] * claims[part])))
        # Overlapping labels repeat one move `horizon` times, so each counts for that much less.
        record = record[:, -1:] + np.cumsum(base_loss - losses, axis=1) / horizon
        best = record.max(axis=0)
        weights = np.exp(record - best)
        total = add_up(weights)
        log_bayes_factor = best + np.log(total / len(SLOPES))
        trust = -np.expm1(-np.maximum(log_bayes_factor - np.log(EVIDENCE_NEEDED), 0))
        slopes[part] = trust * add_up(weights * SLOPES[:, None]) / total
    return slopes
