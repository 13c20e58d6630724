"""The likelihoods and Bayes' rule in log space, shared by the estimator and the walk-forward.

Values `x` are (features, rows). Log densities are (features, classes, rows), up to a constant
that all classes share, and NaN where there is nothing to go on. Moments hold either one fit for
all rows or one fit per row.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.checks import distribution, numbers
from btscore.bayes.moments import Moments
from btscore.errors import InputError, unknown, whole_number

MODELS = ("gaussian", "joint", "kde", "discrete", "student", "selective")
LOWEST_LOG_DENSITY = -1e300  # finite, so that features which each rule out a class still add up
VAR_SMOOTHING = 1e-9
MAX_VARIANCE_RATIO = 1e6  # by default, a feature is smoothed as if none were wider than this
FEWEST_VALUES = 30  # in each class, by default, before a mostly missing feature counts


@dataclass(frozen=True)
class Hyperparameters:
    """Checked parameters of `BayesClassifier`, usable without importing scikit-learn."""

    likelihood: str = "gaussian"
    priors: str | ArrayLike | None = None
    var_smoothing: float | None = None
    shrinkage: float = 0.1
    bandwidth: float = 1.0
    bins: int | None = 5
    alpha: float = 1.0

    def __post_init__(self) -> None:
        if self.likelihood not in MODELS:
            raise unknown("likelihood", self.likelihood, MODELS)
        if isinstance(self.priors, str):
            if self.priors != "uniform":
                raise InputError(
                    f"priors must be None, 'uniform' or one number per class, got {self.priors!r}."
                )
        elif self.priors is not None:
            distribution("priors", self.priors)
        sizes = {"var_smoothing": self.smoothing, "bandwidth": self.bandwidth, "alpha": self.alpha}
        for name, value in sizes.items():
            if not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise InputError(f"{name} must be a number above 0, got {value!r}.")
        if not (isinstance(self.shrinkage, Real) and 0 <= self.shrinkage <= 1):
            raise InputError(f"shrinkage must be a number from 0 to 1, got {self.shrinkage!r}.")
        if self.bins is not None:
            whole_number("bins", self.bins, 2)

    @property
    def smoothing(self) -> float:
        return VAR_SMOOTHING if self.var_smoothing is None else self.var_smoothing

    @property
    def is_naive(self) -> bool:
        """Whether the log-odds are a sum of one term for each feature."""
        return self.likelihood != "joint"


def normal(deviation: Floats, variance: Floats) -> Floats:
    """The normal log density, written over `deviation` to spare an allocation."""
    density = np.square(deviation, out=deviation)
    density /= variance
    density += np.log(variance)
    density *= -0.5
    return density


def gaussian(moments: Moments, x: Floats, params: Hyperparameters) -> Floats:
    """Independent normals, each variance raised by a share of the widest feature's."""
    variance = moments.pooled().variance
    widest = variance.max(axis=0)
    counts = moments.size > 0
    if params.var_smoothing is None:
        # Raw volume would drown a feature on the scale of returns, and the first few values of a
        # series that starts late would make the model certain.
        widest = np.minimum(widest, MAX_VARIANCE_RATIO * variance)
        counts &= moments.size >= np.minimum(moments.size.max(axis=0) / 2, FEWEST_VALUES)
    smoothing = np.where(counts, params.smoothing * _positive(widest), np.nan)
    return normal(moments.deviation(x), moments.variance + smoothing)


def student(moments: Moments, x: Floats, params: Hyperparameters) -> Floats:
    """Student's t: the posterior predictive of a normal with unknown mean and variance.

    The normal-inverse-chi-squared prior is worth one row, at the mean and variance of all classes.
    """
    from scipy.special import gammaln

    pooled = moments.pooled()
    dof = moments.size + 1
    gap = moments.gap_to(pooled)
    pull = gap / dof
    scatter = moments.scatter + _unless_constant(pooled.variance) + moments.size * gap * pull
    spread = scatter * (1 + 1 / dof)  # degrees of dof times the squared scale
    deviation = np.where(moments.size > 0, moments.deviation(x) - pull, pooled.deviation(x))
    tail = (dof + 1) / 2 * np.log1p(deviation * deviation / spread)
    return gammaln((dof + 1) / 2) - gammaln(dof / 2) - 0.5 * np.log(spread) - tail


def joint(moments: Moments, x: Floats, params: Hyperparameters) -> Floats:
    """A multivariate normal, as the density of each feature given those before it.

    Correlations shrink towards zero. Missing features are marginalised out.
    """
    count = len(x)
    diagonal = np.arange(count)
    overall = moments.pooled().variance
    covariance = moments.variance
    variances = covariance[diagonal, diagonal]
    covariance *= 1 - params.shrinkage
    covariance[diagonal, diagonal] = variances
    deviation = moments.deviation(x)
    missing = np.isnan(x)[:, None]
    if missing.any():
        covariance = np.where(missing[:, None] | missing, 0.0, covariance)
        deviation = np.where(missing, 0.0, deviation)
    floor = params.smoothing * _positive(overall)
    variances = np.empty(covariance.shape[1:])
    for j in range(count):  # Gaussian elimination, for all classes and rows at once
        variances[j] = np.maximum(covariance[j, j], floor[j])
        slopes = covariance[j, j + 1 :] / variances[j]
        deviation[j + 1 :] -= slopes * deviation[j]
        covariance[j + 1 :, j + 1 :] -= slopes[:, None] * covariance[j, j + 1 :]
    return np.where(missing | (moments.size == 0), np.nan, normal(deviation, variances))


def bandwidths(moments: Moments, params: Hyperparameters) -> Floats:
    """Scott's rule: the sample standard deviation times n ** -0.2. NaN without data."""
    size = np.where(moments.size > 0, moments.size, np.nan)
    variance = moments.scatter / np.maximum(size - 1, size / 2)
    floor = params.smoothing * _unless_constant(moments.pooled().variance)
    return params.bandwidth * np.sqrt(np.maximum(variance, floor)) * size**-0.2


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


def discrete(
    counts: Floats, totals: Floats, bin_count: Floats | int, params: Hyperparameters
) -> Floats:
    """The log of a bin's share of its class, with `alpha` rows added to every bin."""
    return np.log((counts + params.alpha) / (totals + params.alpha * bin_count))


FROM_MOMENTS = {"gaussian": gaussian, "student": student, "joint": joint}


def _unless_constant(variance: Floats) -> Floats:
    """NaN for a variance of zero: a constant is no evidence, whatever the class sizes."""
    return np.where(variance > 0, variance, np.nan)


def _positive(variance: Floats) -> Floats:
    """1 for a variance of zero: a constant then has the same normal density in every class."""
    return np.where(variance > 0, variance, 1.0)


def class_priors(counts: Floats, params: Hyperparameters) -> Floats:
    """P(class) from the training weight of each class. Both are (classes, fits)."""
    if params.priors is None:
        counts = counts + ((params.likelihood in ("student", "selective")) | ~counts.any(axis=0))
        return counts / counts.sum(axis=0)
    if isinstance(params.priors, str):
        return np.full(counts.shape, 1 / len(counts))
    given = numbers("priors", params.priors)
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


def stable_sum(terms: Floats) -> Floats:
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
