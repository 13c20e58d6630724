"""A walk-forward in which each feature counts as far as its own record says it should.

Plain naive Bayes adds up every feature's term, so on a few hundred rows the noise of the useless
ones drowns the one that predicts. Here each term is weighted by the chance that its feature is of
use, given how it did alone on the outcomes known so far.
"""

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bayes.calibration import base_rate, effective_overlap, record_of
from btscore.bayes.likelihoods import Hyperparameters, logit, stable_sum
from btscore.bayes.schedule import Schedule
from btscore.bayes.walk import feature_terms

LARGEST_TERM = 2.5  # in log-odds
PRIOR_ROWS = 20  # a term that rests on this many rows is halved


def weighted_log_odds(
    columns: Floats, groups: Ints, labels: Floats, schedule: Schedule, params: Hyperparameters
) -> Floats:
    """The log-odds of y = 1 for each of the schedule's rows, from a naive model's weighted terms.

    Args:
        columns: (features, rows).
        groups: for each feature, a number from 0 up. Features of one group are forms of one
            fact, and share a weight of at most 1. Beforehand, one group is expected to be of use.
        labels, schedule, params: as for `walk.log_odds`.
    """
    base = logit(base_rate(labels, schedule.timeline)[schedule.rows])
    terms = np.hstack([part for _, part in feature_terms(columns, labels, schedule, params)])
    seen = schedule.class_counts(labels).sum(axis=0)
    terms = np.clip(terms, -LARGEST_TERM, LARGEST_TERM) * (seen / (seen + PRIOR_ROWS))

    record, known, overlap = record_of(schedule)
    outcomes, past, before = labels[schedule.rows[record]], terms[:, record], base[record]
    against = np.nan_to_num(1 - 2 * outcomes)
    gains = np.log1p(np.exp(against * before)) - np.log1p(np.exp(against * (before + past)))
    evidence = np.zeros((len(columns), len(record) + 1))
    for row, gain, term in zip(evidence, gains, past, strict=True):
        row[1:] = np.cumsum(gain) / effective_overlap(
            term, before, outcomes, known[record], overlap
        )

    total = np.zeros(len(base))
    for group in range(count := int(groups.max()) + 1):
        own = groups == group
        log_odds = evidence[own][:, known] - np.log(count * own.sum())
        top = np.maximum(log_odds.max(axis=0), 0)
        odds = np.exp(log_odds - top)
        total += stable_sum(odds * terms[own]) / (stable_sum(odds) + np.exp(-top))
    return base + total
