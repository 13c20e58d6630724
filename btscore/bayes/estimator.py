"""The five likelihoods as one scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from btscore.arrays import Floats
from btscore.bayes.fitted import WORKING_VALUES, Likelihood, Normals, Table, Tables, fit_likelihood
from btscore.bayes.inputs import distribution, feature_columns, numbers
from btscore.bayes.posterior import add_up, class_priors, log_ratios
from btscore.bayes.settings import Settings
from btscore.errors import InputError

_FLOATS_OR_NAN = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """P(class | x), proportional to P(class) P(x | class), for any number of classes.

    NaN marks a missing value, which is left out of its row's evidence.

    Parameters
    ----------
    likelihood : The form of P(x | class).
        "gaussian": independent normals, as in `GaussianNB`.
        "joint": one multivariate normal, for features that move together.
        "kde": a kernel density for each feature.
        "discrete": smoothed counts of categories or quantile bins, as in `CategoricalNB`.
        "student": independent Student's t, which allows for the error in the estimates.
    priors : None to estimate them, "uniform", or one probability per class in sorted order.
    var_smoothing : Keeps variances above zero. "gaussian" adds this share of the largest feature
        variance; "joint" and "kde" go no lower than this share of the feature's own.
    shrinkage : For "joint", the share by which correlations shrink towards zero.
    bandwidth : For "kde", a multiple of the width that Scott's rule gives.
    bins : For "discrete", the number of quantile bins. A feature with no more distinct values
        than this is read as categories, and with None every feature is.
    alpha : For "discrete", the count added to every bin.

    Attributes
    ----------
    classes_ : The labels, sorted.
    class_prior_ : P(class). Zero for a class whose rows all had a weight of zero.

    Examples
    --------
    >>> BayesClassifier("student").fit([[1], [2], [8], [9]], list("aabb")).predict([[7]]).tolist()
    ['b']
    """

    def __init__(
        self,
        likelihood: str = Settings.likelihood,
        *,
        priors: str | ArrayLike | None = Settings.priors,
        var_smoothing: float = Settings.var_smoothing,
        shrinkage: float = Settings.shrinkage,
        bandwidth: float = Settings.bandwidth,
        bins: int | None = Settings.bins,
        alpha: float = Settings.alpha,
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
        """A Gaussian classifier with known parameters, ready to predict.

        `means` and `stds` hold a number, or a row of one per feature, for each of `classes`.
        """
        labels, order = _sorted_classes(classes)
        centres, widths = _per_class("means", means, order), _per_class("stds", stds, order)
        if centres.shape != widths.shape or not (widths > 0).all():
            raise InputError(f"stds must hold one number above 0 for each mean, got {stds!r}.")
        normals = Normals(centres.T[..., None], widths.T[..., None] ** 2)
        return cls("gaussian")._known(labels, order, priors, normals, centres.shape[1])

    @classmethod
    def from_tables(
        cls, classes: ArrayLike, *, priors: ArrayLike, tables: Sequence[ArrayLike]
    ) -> Self:
        """A discrete classifier with known probabilities, ready to predict.

        `tables[j][k][v]` is the probability that feature j is v (0, 1, ...) in class `classes[k]`.
        """
        labels, order = _sorted_classes(classes)
        if len(tables) == 0:
            raise InputError("tables must hold one table per feature, got none.")
        known = []
        for j, table in enumerate(tables):
            shares = distribution(f"tables[{j}]", _per_class(f"tables[{j}]", table, order))
            with np.errstate(divide="ignore"):
                known.append(Table(np.arange(shares.shape[1], dtype=float), True, np.log(shares)))
        return cls("discrete", bins=None)._known(labels, order, priors, Tables(known), len(known))

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the priors and the likelihood. A row of weight 2 counts as two rows."""
        settings = Settings(**self.get_params())
        with _as_input_error():
            X, y = validate_data(self, X, y, **_FLOATS_OR_NAN)
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = (codes == np.arange(len(self.classes_))[:, None]) * _weights(sample_weight, codes)
        self._seen = weights.any(axis=1)
        priors = class_priors(weights.sum(axis=1, keepdims=True), settings)[:, 0] * self._seen
        if not priors.any():
            raise InputError("priors give no probability to any class with a sample_weight.")
        self.class_prior_ = priors / priors.sum()
        self._likelihood = fit_likelihood(feature_columns(X), weights[self._seen], settings)
        return self

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The natural log of P(class | x): (rows, classes)."""
        check_is_fitted(self)
        with _as_input_error():
            columns = feature_columns(validate_data(self, X, reset=False, **_FLOATS_OR_NAN))
        scores = np.zeros((len(self.classes_), columns.shape[1]))
        step = max(WORKING_VALUES // len(columns), 1)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for first in range(0, columns.shape[1], step):
                rows = slice(first, first + step)
                densities = self._likelihood.log_densities(columns[:, rows])
                # Relative to the best class, a huge term that all share cannot drown the rest.
                ratios = log_ratios(densities, densities.max(axis=1, keepdims=True))
                scores[self._seen, rows] = add_up(ratios)
            scores += np.log(self.class_prior_)[:, None]
        return log_softmax(scores.T, axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """P(class | x): (rows, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _known(
        self,
        labels: NDArray[Any],
        order: NDArray[np.intp],
        priors: ArrayLike,
        likelihood: Likelihood,
        feature_count: int,
    ) -> Self:
        given = distribution("priors", priors)
        if given.shape != order.shape:
            raise InputError(f"priors must hold one number per class, got {given.tolist()}.")
        self.classes_, self.class_prior_ = labels, given[order]
        self.priors = self.class_prior_.tolist()
        self.n_features_in_ = feature_count
        self._seen = np.ones(len(labels), dtype=bool)
        self._likelihood = likelihood
        return self


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def _weights(sample_weight: ArrayLike | None, codes: NDArray[np.intp]) -> Floats:
    if sample_weight is None:
        return np.ones(len(codes))
    weights = numbers("sample_weight", sample_weight)
    if weights.shape != codes.shape:
        raise InputError(f"sample_weight must have shape {codes.shape}, got {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise InputError("sample_weight must be finite, not negative, and not all zero.")
    return weights


def _sorted_classes(classes: ArrayLike) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The labels in sorted order, and where each stood in `classes`."""
    labels, order = np.unique(classes, return_index=True)
    if np.shape(classes) != labels.shape or len(labels) < 2:
        raise InputError(f"classes must list at least two labels, each once, got {classes!r}.")
    return labels, order


def _per_class(name: str, values: ArrayLike, order: NDArray[np.intp]) -> Floats:
    """`values` as one row per class, in sorted order."""
    table = numbers(name, values)
    shaped = table.ndim in (1, 2) and len(table) == len(order) and table.size > 0
    if not (shaped and np.isfinite(table).all()):
        raise InputError(
            f"{name} must hold finite numbers for each of the {len(order)} classes, got {values!r}."
        )
    return table.reshape(len(order), -1)[order]
