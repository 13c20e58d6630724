"""The mathematics of each likelihood, shared by the estimator and the walk-forward.

Values `x` are (features, rows). Log densities are (features, classes, rows), up to a constant
that all classes share, and NaN where there is nothing to go on. Moments hold either one fit for
all rows or one fit per row.
"""

import numpy as np

from btscore.arrays import Floats
from btscore.bayes.moments import Moments
from btscore.bayes.settings import Settings


def normal(deviation: Floats, variance: Floats) -> Floats:
    """The normal log density, written over `deviation` to spare an allocation."""
    density = np.square(deviation, out=deviation)
    density /= variance
    density += np.log(variance)
    density *= -0.5
    return density


def gaussian(moments: Moments, x: Floats, settings: Settings) -> Floats:
    """Independent normals, each variance raised by a share of the widest feature's."""
    widest = moments.pooled().variance.max(axis=0)
    smoothing = np.where(moments.size > 0, settings.var_smoothing * _positive(widest), np.nan)
    return normal(moments.deviation(x), moments.variance + smoothing)


def student(moments: Moments, x: Floats, settings: Settings) -> Floats:
    """Student's t: the posterior predictive of a normal with unknown mean and variance.

    The normal-inverse-chi-squared prior is worth one row, at the mean and variance of all classes.
    """
    from scipy.special import gammaln

    pooled = moments.pooled()
    freedom = moments.size + 1
    gap = moments.gap_to(pooled)
    pull = gap / freedom
    scatter = moments.scatter + _unless_constant(pooled.variance) + moments.size * gap * pull
    spread = scatter * (1 + 1 / freedom)  # degrees of freedom times the squared scale
    deviation = np.where(moments.size > 0, moments.deviation(x) - pull, pooled.deviation(x))
    tail = (freedom + 1) / 2 * np.log1p(deviation * deviation / spread)
    return gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - 0.5 * np.log(spread) - tail


def joint(moments: Moments, x: Floats, settings: Settings) -> Floats:
    """A multivariate normal, as the density of each feature given those before it.

    Correlations shrink towards zero. Missing features are marginalised out.
    """
    count = len(x)
    diagonal = np.arange(count)
    overall = moments.pooled().variance
    covariance = moments.variance
    variances = covariance[diagonal, diagonal]
    covariance *= 1 - settings.shrinkage
    covariance[diagonal, diagonal] = variances
    deviation = moments.deviation(x)
    missing = np.isnan(x)[:, None]
    if missing.any():
        covariance = np.where(missing[:, None] | missing, 0.0, covariance)
        deviation = np.where(missing, 0.0, deviation)
    floor = settings.var_smoothing * _positive(overall)
    variances = np.empty(covariance.shape[1:])
    for j in range(count):  # Gaussian elimination, for all classes and rows at once
        variances[j] = np.maximum(covariance[j, j], floor[j])
        slopes = covariance[j, j + 1 :] / variances[j]
        deviation[j + 1 :] -= slopes * deviation[j]
        covariance[j + 1 :, j + 1 :] -= slopes[:, None] * covariance[j, j + 1 :]
    return np.where(missing | (moments.size == 0), np.nan, normal(deviation, variances))


def kernel_widths(moments: Moments, settings: Settings) -> Floats:
    """Scott's rule: the sample standard deviation times n ** -0.2. NaN without data."""
    size = np.where(moments.size > 0, moments.size, np.nan)
    variance = moments.scatter / np.maximum(size - 1, size / 2)
    floor = settings.var_smoothing * _unless_constant(moments.pooled().variance)
    return settings.bandwidth * np.sqrt(np.maximum(variance, floor)) * size**-0.2


def kernel_centres(columns: Floats) -> Floats:
    """Training values for `kde`. A missing one is infinitely far from everything."""
    return np.ascontiguousarray(np.where(np.isnan(columns), np.inf, columns))


def kde(
    centres: Floats, x: Floats, width: Floats, size: Floats, weights: Floats | None = None
) -> Floats:
    """One class's mean of normal kernels around `centres` (features, training rows).

    `width` and `size` have one value per feature, and `x` and the result are (..., features).
    """
    exponents = centres - x[..., None]
    exponents *= exponents
    exponents *= (-0.5 / width**2)[:, None]
    nearest = exponents.max(axis=-1, initial=-np.inf)
    exponents -= nearest[..., None]
    np.exp(exponents, out=exponents)
    if weights is not None:
        exponents *= weights
    return nearest + np.log(exponents.sum(axis=-1) / (size * width))


def discrete(counts: Floats, totals: Floats, bin_count: Floats | int, settings: Settings) -> Floats:
    """The log of a bin's share of its class, with `alpha` rows added to every bin."""
    return np.log((counts + settings.alpha) / (totals + settings.alpha * bin_count))


FROM_MOMENTS = {"gaussian": gaussian, "student": student, "joint": joint}


def _unless_constant(variance: Floats) -> Floats:
    """NaN for a variance of zero: a constant is no evidence, whatever the class sizes."""
    return np.where(variance > 0, variance, np.nan)


def _positive(variance: Floats) -> Floats:
    """1 for a variance of zero: a constant then has the same normal density in every class."""
    return np.where(variance > 0, variance, 1.0)
