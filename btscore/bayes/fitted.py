"""One fit of each likelihood, as `BayesClassifier` keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bayes import likelihoods
from btscore.bayes.moments import Moments, measure
from btscore.bayes.settings import Settings

WORKING_VALUES = 2**17  # per class in one working array


class Likelihood(Protocol):
    def log_densities(self, x: Floats) -> Floats:
        """(features, classes, rows) for the values `x` of shape (features, rows)."""


def fit_likelihood(columns: Floats, weights: Floats, settings: Settings) -> Likelihood:
    """Fit to `columns` (features, rows), given each row's weight in each class (classes, rows)."""
    if settings.likelihood == "discrete":
        return Tables([_count(column, weights, settings) for column in columns])
    moments = measure(columns, weights, full=not settings.is_naive)
    if settings.likelihood == "kde":
        return Kernels(
            [likelihoods.kernel_centres(columns[:, weight > 0]) for weight in weights],
            [weight[weight > 0] for weight in weights],
            likelihoods.kernel_widths(moments, settings)[..., 0],
            moments.size[..., 0],
        )
    return FromMoments(moments, settings)


@dataclass
class FromMoments:
    """A likelihood that needs only means and (co)variances."""

    moments: Moments
    settings: Settings

    def log_densities(self, x: Floats) -> Floats:
        density = likelihoods.FROM_MOMENTS[self.settings.likelihood]
        if not self.moments.is_full:
            return density(self.moments, x, self.settings)
        # Complete rows share one covariance matrix, but each other row needs its own.
        incomplete = np.isnan(x).sum(axis=0) > 0
        batches = [np.flatnonzero(~incomplete), *_batches(np.flatnonzero(incomplete), len(x) ** 2)]
        densities = np.empty((*self.moments.offset.shape[:2], x.shape[1]))
        for rows in batches:
            densities[..., rows] = density(self.moments, x[:, rows], self.settings)
        return densities


@dataclass
class Normals:
    """Normals with known parameters, each of shape (features, classes, 1)."""

    means: Floats
    variances: Floats

    def log_densities(self, x: Floats) -> Floats:
        return likelihoods.normal(x[:, None] - self.means, self.variances)


@dataclass
class Kernels:
    """Each class's training values and weights; widths and sizes are (features, classes)."""

    centres: Sequence[Floats]
    weights: Sequence[Floats]
    widths: Floats
    sizes: Floats

    def log_densities(self, x: Floats) -> Floats:
        densities = np.empty((*self.widths.shape, x.shape[1]))
        for k, centres in enumerate(self.centres):
            for rows in _batches(np.arange(x.shape[1]), centres.size):
                densities[:, k, rows] = likelihoods.kde(
                    centres, x.T[rows], self.widths[:, k], self.sizes[:, k], self.weights[k]
                ).T
        return densities


@dataclass
class Table:
    """One feature's log probabilities (classes, bins), by category or between inner edges."""

    marks: Floats
    is_categorical: bool
    log_probabilities: Floats

    def look_up(self, values: Floats) -> Floats:
        """(classes, rows); NaN for a missing value or an unknown category."""
        known = np.isin(values, self.marks) if self.is_categorical else ~np.isnan(values)
        result = np.full((len(self.log_probabilities), len(values)), np.nan)
        bins = _bins_of(values[known], self.marks, self.is_categorical)
        result[:, known] = self.log_probabilities[:, bins]
        return result


@dataclass
class Tables:
    """One table per feature."""

    tables: Sequence[Table]

    def log_densities(self, x: Floats) -> Floats:
        pairs = zip(self.tables, x, strict=True)
        return np.stack([table.look_up(values) for table, values in pairs])


def _count(column: Floats, weights: Floats, settings: Settings) -> Table:
    counted = ~np.isnan(column) & weights.any(axis=0)
    values, weights = column[counted], weights[:, counted]
    marks, ranks = np.unique(values, return_inverse=True)
    is_categorical = settings.bins is None or len(marks) <= settings.bins
    if not is_categorical:
        from btscore.bayes.bins import quantile_edges

        marks = quantile_edges(marks, np.bincount(ranks, weights.sum(axis=0)), settings.bins or 0)
    bin_count = len(marks) + (not is_categorical)
    bins = _bins_of(values, marks, is_categorical)
    counts = np.array([np.bincount(bins, weight, bin_count) for weight in weights], dtype=float)
    totals = counts.sum(axis=1, keepdims=True)
    return Table(marks, is_categorical, likelihoods.discrete(counts, totals, bin_count, settings))


def _bins_of(values: Floats, marks: Floats, is_categorical: bool) -> Ints:
    return np.searchsorted(marks, values, side="left" if is_categorical else "right")


def _batches(rows: Ints, values_per_row: int) -> list[Ints]:
    step = max(WORKING_VALUES // values_per_row, 1)
    return [rows[first : first + step] for first in range(0, len(rows), step)]
