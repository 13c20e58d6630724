"""The likelihoods as one scikit-learn classifier."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from btscore.arrays import Floats, Ints
from btscore.bayes import likelihoods
from btscore.bayes.checks import distribution, feature_columns, numbers
from btscore.bayes.likelihoods import Hyperparameters, class_priors, log_ratios, stable_sum
from btscore.bayes.moments import Moments, fit_moments
from btscore.bayes.selective import SelectiveFit, fit_effects
from btscore.errors import InputError

WORKING_VALUES = 2**17  # per class in one working array
_FLOATS_OR_NAN = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_Density = Callable[[Floats], Floats]  # (features, rows) to log densities (features, classes, rows)
_Table = tuple[Floats, bool, Floats]  # inner edges, whether they are categories, log P(bin | class)


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """Bayes' rule as a scikit-learn classifier: P(class | x) ∝ P(class) P(x | class).

    All but "selective" take any number of classes. NaN is a missing value, and no evidence.

    Args:
        likelihood: the form of P(x | class).
            "gaussian": independent normals, as in `GaussianNB`.
            "joint": one multivariate normal, for features that move together.
            "kde": a kernel density for each feature.
            "discrete": smoothed counts of categories or quantile bins, as in `CategoricalNB`.
            "student": independent Student's t, which allows for the error in the estimates.
            "selective": a normal model of each feature, weighted by the evidence that it predicts.
        priors: None to estimate them, "uniform", or one probability per class in sorted order.
        var_smoothing: keeps variances above zero. "gaussian" adds this share of the largest
            feature variance; "joint" and "kde" go no lower than this share of the feature's own.
            None is 1e-9, but "gaussian" then adds at most 0.1% of a feature's own variance,
            and leaves out a mostly missing feature until each class has 30 values of it.
        shrinkage: for "joint", the share by which correlations shrink towards zero.
        bandwidth: for "kde", a multiple of the width that Scott's rule gives.
        bins: for "discrete", the number of quantile bins. A feature with no more distinct values
            than this is read as categories, and with None every feature is.
        alpha: for "discrete", the count added to every bin.

    Attributes:
        classes_: the labels, sorted.
        class_prior_: P(class). Zero for a class whose rows all had a weight of zero.

    Example:
        >>> model = BayesClassifier("student").fit([[1], [2], [8], [9]], list("aabb"))
        >>> model.predict([[7]]).tolist(), model.predict_proba([[5]]).round(2).tolist()
        (['b'], [[0.5, 0.5]])
    """

    def __init__(
        self,
        likelihood: str = Hyperparameters.likelihood,
        *,
        priors: str | ArrayLike | None = Hyperparameters.priors,
        var_smoothing: float | None = Hyperparameters.var_smoothing,
        shrinkage: float = Hyperparameters.shrinkage,
        bandwidth: float = Hyperparameters.bandwidth,
        bins: int | None = Hyperparameters.bins,
        alpha: float = Hyperparameters.alpha,
    ) -> None:
        self.likelihood = likelihood
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.shrinkage = shrinkage
        self.bandwidth = bandwidth
        self.bins = bins
        self.alpha = alpha

    @classmethod
    def from_normals(
        cls, classes: ArrayLike, *, priors: ArrayLike, means: ArrayLike, stds: ArrayLike
    ) -> Self:
        """Return a Gaussian classifier with known parameters, ready to predict.

        Args:
            classes: the labels, in the order that the other arguments follow.
            priors: each class's probability.
            means, stds: for each class, a number or a row of one per feature.

        Example:
            >>> known = dict(priors=[0.5, 0.5], means=[0, 4], stds=[1, 1])
            >>> BayesClassifier.from_normals(["a", "b"], **known).predict([[3]]).tolist()
            ['b']
        """
        labels, order = _sorted_classes(classes)
        centres, widths = _per_class("means", means, order), _per_class("stds", stds, order)
        if centres.shape != widths.shape or not (widths > 0).all():
            raise InputError(f"stds must hold one number above 0 for each mean, got {stds!r}.")
        normals = partial(_normals, centres.T[..., None], widths.T[..., None] ** 2)
        return cls("gaussian")._set_parameters(labels, order, priors, normals, centres.shape[1])

    @classmethod
    def from_tables(
        cls, classes: ArrayLike, *, priors: ArrayLike, tables: Sequence[ArrayLike]
    ) -> Self:
        """Return a discrete classifier with known probabilities, ready to predict.

        Args:
            classes, priors: as for `from_normals`.
            tables: `tables[j][k][v]` is the probability that feature j is v (0, 1, ...) in class k.

        Example:
            >>> known = dict(priors=[0.5, 0.5], tables=[[[0.9, 0.1], [0.2, 0.8]]])
            >>> BayesClassifier.from_tables(["a", "b"], **known).predict([[1]]).tolist()
            ['b']
        """
        labels, order = _sorted_classes(classes)
        if len(tables) == 0:
            raise InputError("tables must hold one table per feature, got none.")
        known = []
        for j, table in enumerate(tables):
            shares = distribution(f"tables[{j}]", _per_class(f"tables[{j}]", table, order))
            with np.errstate(divide="ignore"):
                known.append((np.arange(shares.shape[1], dtype=float), True, np.log(shares)))
        likelihood = partial(_look_up, known)
        return cls("discrete", bins=None)._set_parameters(
            labels, order, priors, likelihood, len(known)
        )

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the priors and the likelihood, and return this classifier.

        Args:
            X, y: the features (rows, features), and each row's label.
            sample_weight: each row's weight. A row of weight 2 counts as two rows.
        """
        params = Hyperparameters(**self.get_params())
        with _as_input_error():
            X, y = validate_data(self, X, y, **_FLOATS_OR_NAN)
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if params.likelihood == "selective" and len(self.classes_) > 2:
            raise InputError(
                "Only binary classification is supported by the selective model, and y has "
                f"{len(self.classes_)} classes."
            )
        weights = (codes == np.arange(len(self.classes_))[:, None]) * _weights(sample_weight, codes)
        self._seen = weights.any(axis=1)
        priors = class_priors(weights.sum(axis=1, keepdims=True), params)[:, 0] * self._seen
        if not priors.any():
            raise InputError("priors give no probability to any class with a sample_weight.")
        self.class_prior_ = priors / priors.sum()
        self._likelihood = _fit_likelihood(feature_columns(X), weights[self._seen], params)
        return self

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the natural log of `predict_proba(X)`."""
        check_is_fitted(self)
        with _as_input_error():
            columns = feature_columns(validate_data(self, X, reset=False, **_FLOATS_OR_NAN))
        scores = np.zeros((len(self.classes_), columns.shape[1]))
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for rows in _batches(columns.shape[1], len(columns)):
                densities = self._likelihood(columns[:, rows])
                # Relative to the best class, a huge term that all share cannot drown the rest.
                ratios = log_ratios(densities, densities.max(axis=1, keepdims=True))
                scores[self._seen, rows] = stable_sum(ratios)
            scores += np.log(self.class_prior_)[:, None]
        return log_softmax(scores.T, axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return P(class | x) for each row of `X`: a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class of each row of `X`."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = self.likelihood != "selective"
        return tags

    def _set_parameters(
        self, labels: NDArray[Any], order: Ints, priors: ArrayLike, density: _Density, features: int
    ) -> Self:
        given = distribution("priors", priors)
        if given.shape != order.shape:
            raise InputError(f"priors must hold one number per class, got {given.tolist()}.")
        self.classes_, self.class_prior_ = labels, given[order]
        self.priors = self.class_prior_.tolist()
        self.n_features_in_ = features
        self._seen = np.ones(len(labels), dtype=bool)
        self._likelihood = density
        return self


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def _weights(sample_weight: ArrayLike | None, codes: Ints) -> Floats:
    if sample_weight is None:
        return np.ones(len(codes))
    weights = numbers("sample_weight", sample_weight)
    if weights.shape != codes.shape:
        raise InputError(f"sample_weight must have shape {codes.shape}, got {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("sample_weight must be finite, not negative, and not all zero.")
    return weights


def _sorted_classes(classes: ArrayLike) -> tuple[NDArray[Any], Ints]:
    """The labels in sorted order, and where each stood in `classes`."""
    labels, order = np.unique(classes, return_index=True)
    if np.shape(classes) != labels.shape or len(labels) < 2:
        raise InputError(f"classes must list at least two labels, each once, got {classes!r}.")
    return labels, order


def _per_class(name: str, values: ArrayLike, order: Ints) -> Floats:
    """`values` as one row per class, in sorted order."""
    table = numbers(name, values)
    shaped = table.ndim in (1, 2) and len(table) == len(order) and table.size > 0
    if not (shaped and np.isfinite(table).all()):
        raise InputError(
            f"{name} must hold finite numbers for each of the {len(order)} classes, got {values!r}."
        )
    return table.reshape(len(order), -1)[order]


def _fit_likelihood(columns: Floats, weights: Floats, params: Hyperparameters) -> _Density:
    """Fit to `columns` (features, rows), given each row's weight in each class (classes, rows)."""
    if params.likelihood == "discrete":
        return partial(_look_up, [_count(column, weights, params) for column in columns])
    moments = fit_moments(columns, weights, full=not params.is_naive)
    if params.likelihood == "kde":
        classes = [(likelihoods.kernel_centres(columns[:, w > 0]), w[w > 0]) for w in weights]
        widths = likelihoods.bandwidths(moments, params)[..., 0]
        return partial(_kernels, classes, widths, moments.size[..., 0])
    if params.likelihood == "selective":
        effects = fit_effects(columns, weights, moments) if len(weights) == 2 else None
        return partial(_from_effects, effects)
    return partial(_from_moments, moments, params)


def _from_effects(effects: SelectiveFit | None, x: Floats) -> Floats:
    """Relative to the first class. With a single class there are no effects."""
    first = np.zeros((len(x), 1, x.shape[1]))
    return first if effects is None else np.hstack([first, effects.terms(x)[:, None]])


def _from_moments(moments: Moments, params: Hyperparameters, x: Floats) -> Floats:
    density = likelihoods.FROM_MOMENTS[params.likelihood]
    if not moments.is_full:
        return density(moments, x, params)
    # Complete rows share one covariance matrix, but each other row needs its own.
    incomplete = np.isnan(x).sum(axis=0) > 0
    others = np.flatnonzero(incomplete)
    densities = np.empty((*moments.offset.shape[:2], x.shape[1]))
    batches = [others[batch] for batch in _batches(len(others), len(x) ** 2)]
    for rows in [np.flatnonzero(~incomplete), *batches]:
        densities[..., rows] = density(moments, x[:, rows], params)
    return densities


def _normals(means: Floats, variances: Floats, x: Floats) -> Floats:
    return likelihoods.normal(x[:, None] - means, variances)


def _kernels(fits: list[tuple[Floats, Floats]], widths: Floats, sizes: Floats, x: Floats) -> Floats:
    densities = np.empty((*widths.shape, x.shape[1]))
    for k, (centres, weights) in enumerate(fits):
        for rows in _batches(x.shape[1], centres.size):
            density = likelihoods.kde(centres, x.T[rows].copy(), widths[:, k], sizes[:, k], weights)
            densities[:, k, rows] = density.T
    return densities


def _look_up(tables: list[_Table], x: Floats) -> Floats:
    densities = np.full((len(x), len(tables[0][2]), x.shape[1]), np.nan)
    for (edges, is_categorical, logs), values, density in zip(tables, x, densities, strict=True):
        known = np.isin(values, edges) if is_categorical else ~np.isnan(values)
        density[:, known] = logs[:, _bins_of(values[known], edges, is_categorical)]
    return densities


def _count(column: Floats, weights: Floats, params: Hyperparameters) -> _Table:
    counted = ~np.isnan(column) & weights.any(axis=0)
    values, weights = column[counted], weights[:, counted]
    edges, ranks = np.unique(values, return_inverse=True)
    is_categorical = params.bins is None or len(edges) <= params.bins
    if not is_categorical:
        from btscore.bayes.bins import quantile_edges

        edges = quantile_edges(edges, np.bincount(ranks, weights.sum(axis=0)), params.bins or 0)
    bin_count = len(edges) + (not is_categorical)
    bins = _bins_of(values, edges, is_categorical)
    counts = np.array([np.bincount(bins, weight, bin_count) for weight in weights], dtype=float)
    totals = counts.sum(axis=1, keepdims=True)
    return edges, is_categorical, likelihoods.discrete(counts, totals, bin_count, params)


def _bins_of(values: Floats, edges: Floats, is_categorical: bool) -> Ints:
    return np.searchsorted(edges, values, side="left" if is_categorical else "right")


def _batches(row_count: int, values_per_row: int) -> list[slice]:
    step = max(WORKING_VALUES // values_per_row, 1)
    return [slice(first, first + step) for first in range(0, row_count, step)]
