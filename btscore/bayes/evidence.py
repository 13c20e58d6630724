"""The log-odds of every scheduled forecast, as if the model were refitted for each."""

from collections.abc import Iterator

import numpy as np

from btscore.arrays import Floats
from btscore.bayes import likelihoods
from btscore.bayes.posterior import add_up, class_priors, log_ratios, logit
from btscore.bayes.running import running_moments
from btscore.bayes.schedule import Schedule
from btscore.bayes.settings import Settings
from btscore.errors import InputError

KDE_ROW_LIMIT = 20_000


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
    walk = {"kde": _kde, "discrete": _discrete}.get(settings.likelihood, _from_moments)
    for part, densities in walk(columns, labels, schedule, settings):
        yield part, log_ratios(densities[:, 1], densities[:, 0])


def _from_moments(
    columns: Floats, labels: Floats, schedule: Schedule, settings: Settings
) -> Iterator[tuple[slice, Floats]]:
    density = likelihoods.FROM_MOMENTS[settings.likelihood]
    for part, moments in running_moments(columns, labels, schedule, not settings.is_naive):
        with np.errstate(over="ignore", invalid="ignore"):
            densities = density(moments, columns.take(schedule.rows[part], axis=1), settings)
        yield part, densities


def _kde(
    columns: Floats, labels: Floats, schedule: Schedule, settings: Settings
) -> Iterator[tuple[slice, Floats]]:
    longest = (schedule.stops - schedule.starts).max()
    if longest > KDE_ROW_LIMIT:
        raise InputError(
            f"The kde model compares each row with all its training rows, and takes at most "
            f"{KDE_ROW_LIMIT:,} of them; this needs {longest:,}. Set window to "
            f"{KDE_ROW_LIMIT:,} or less, or use the discrete model."
        )
    members = [np.flatnonzero(labels == k) for k in (0, 1)]
    centres = [likelihoods.kernel_centres(columns[:, rows]) for rows in members]
    for part, moments in running_moments(columns, labels, schedule, full=False):
        widths = likelihoods.kernel_widths(moments, settings)
        densities = np.empty(widths.shape)
        forecasts = schedule.select(part)
        with np.errstate(over="ignore", invalid="ignore"):
            for k in (0, 1):
                starts, stops = np.searchsorted(members[k], [forecasts.starts, forecasts.stops])
                for i, row in enumerate(forecasts.rows):
                    densities[:, k, i] = likelihoods.kde(
                        centres[k][:, starts[i] : stops[i]],
                        columns[:, row],
                        widths[:, k, i],
                        moments.size[:, k, i],
                    )
        yield part, densities


def _discrete(
    columns: Floats, labels: Floats, schedule: Schedule, settings: Settings
) -> Iterator[tuple[slice, Floats]]:
    from btscore.bayes.bins import running_bin_counts

    densities = np.empty((len(columns), 2, len(schedule.rows)))
    for column, density in zip(columns, densities, strict=True):
        missing = np.isnan(column)
        levels, ranks = np.unique(np.where(missing, np.inf, column), return_inverse=True)
        counts, totals, bin_counts = running_bin_counts(
            levels,
            ranks,
            np.where(missing, np.nan, labels),
            schedule.starts,
            schedule.stops,
            column[schedule.rows],
            int(settings.bins or len(levels)),
        )
        density[:] = likelihoods.discrete(counts, totals, bin_counts, settings)
    yield slice(None), densities
