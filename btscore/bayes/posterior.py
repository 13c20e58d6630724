"""Bayes' rule in log space."""

import numpy as np

from btscore.arrays import Floats
from btscore.bayes.inputs import numbers
from btscore.bayes.settings import Settings
from btscore.errors import InputError

LOWEST_LOG_DENSITY = -1e300  # finite, so that features which each rule out a class still add up


def class_priors(counts: Floats, settings: Settings) -> Floats:
    """P(class) from the training weight of each class. Both are (classes, fits)."""
    if settings.priors is None:
        counts = counts + ((settings.likelihood == "student") | ~counts.any(axis=0))
        return counts / counts.sum(axis=0)
    if isinstance(settings.priors, str):
        return np.full(counts.shape, 1 / len(counts))
    given = numbers("priors", settings.priors)
    if given.shape != (len(counts),):
        raise InputError(
            f"priors must hold one number for each of the {len(counts)} classes, "
            f"got {given.tolist()}."
        )
    return np.broadcast_to(given[:, None], counts.shape)


def log_ratios(log_densities: Floats, reference: Floats) -> Floats:
    """`log_densities - reference`, and zero, which is no evidence, where either is NaN."""
    ratios = np.maximum(log_densities, LOWEST_LOG_DENSITY)
    ratios -= np.maximum(reference, LOWEST_LOG_DENSITY)
    ratios[np.isnan(ratios)] = 0.0
    return ratios


def add_up(terms: Floats) -> Floats:
    """The sum over the first axis. Unlike that of `np.sum`, its rounding ignores the shape."""
    total = np.zeros(terms.shape[1:])
    for term in terms:
        total += term
    return total


def logit(probability: Floats) -> Floats:
    """The log-odds of a probability; infinite at 0 and 1."""
    with np.errstate(divide="ignore"):
        return np.log(probability) - np.log1p(-probability)


def logistic(log_odds: Floats) -> Floats:
    """The probability that has these log-odds."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))
