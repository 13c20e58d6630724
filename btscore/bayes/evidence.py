"""The log-odds of every scheduled forecast, as if the model were refitted for each."""

from collections.abc import Iterator

import numpy as np

from btscore.arrays import Floats
from btscore.bayes import likelihoods
from btscore.bayes.posterior import add_up, class_priors, log_ratios, logit
from btscore.bayes.running import running_moments
from btscore.bayes.schedule import Schedule
from btscore.bayes.settings import Settings


def log_odds(columns: Floats, labels: Floats, schedule: Schedule, settings: Settings) -> Floats:
    """The log-odds of y = 1 for each forecast."""
    total = prior_terms(labels, schedule, settings)
    for part, terms in feature_terms(columns, labels, schedule, settings):
        total[part] += add_up(terms)
    return total


def prior_terms(labels: Floats, schedule: Schedule, settings: Settings) -> Floats:
    """The log-odds of each forecast before it sees its features."""
    return logit(class_priors(schedule.class_counts(labels), settings)[1])


def feature_terms(
    columns: Floats, labels: Floats, schedule: Schedule, settings: Settings
) -> Iterator[tuple[slice, Floats]]:
    """Parts of the schedule, each with its log likelihood ratios (features, forecasts)."""
    density = likelihoods.FROM_MOMENTS[settings.likelihood]
    for part, moments in running_moments(columns, labels, schedule, not settings.is_naive):
        with np.errstate(over="ignore"):
            densities = density(moments, columns.take(schedule.rows[part], axis=1), settings)
        yield part, log_ratios(densities[:, 1], densities[:, 0])
