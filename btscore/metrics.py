"""The scores, as pure functions of arrays.

Each is a weighted mean. The `*_terms` functions give its values and weights, here and for reports.
A score that is undefined, such as a mean over no rows, is None. NaN in any argument is an error.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from btscore.arrays import Floats, Ints
from btscore.errors import InputError

__all__ = [
    "accuracy",
    "brier",
    "neg_log_loss",
    "probability_weighted_accuracy",
    "return_weighted_accuracy",
    "size_weighted_accuracy",
]

_EPSILON = float(np.finfo(np.float64).eps)
Terms = tuple[Floats, Floats]  # a score's value and weight for each row


def accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float | None:
    """The share of rows that were called right: sum(hit) / n.

    Args:
        y_true, y_pred: each row's true class, and the class called.

    Returns:
        A share from 0 to 1, or None without rows.

    Example:
        >>> accuracy(["up", "down"], ["up", "up"])
        0.5
    """
    hits = _hits(y_true, y_pred)
    return _weighted_mean(*accuracy_terms(hits, np.ones_like(hits)))


def return_weighted_accuracy(
    y_true: ArrayLike, y_pred: ArrayLike, returns: ArrayLike, *, normalize: bool = True
) -> float | None:
    """The share of all movement that was called right: sum(hit * |r|) / sum(|r|).

    Args:
        y_true, y_pred: each row's true class, and the class called.
        returns: each row's return r. Its sign is ignored.
        normalize: with False, give the numerator alone.

    Returns:
        A share from 0 to 1, or None if nothing moved.

    Example:
        >>> return_weighted_accuracy([1, 1, 0], [1, 1, 1], [0.01, 0.01, -0.06])
        0.25
    """
    hits = _hits(y_true, y_pred)
    hits, weights = accuracy_terms(hits, _numbers("returns", returns, len(hits)))
    return _weighted_mean(hits, weights) if normalize else float((hits * weights).sum())


def size_weighted_accuracy(y_true: ArrayLike, y_pred: ArrayLike, sizes: ArrayLike) -> float | None:
    """The share of all money staked that was staked right: sum(hit * |size|) / sum(|size|).

    Args:
        y_true, y_pred: each row's true class, and the class called.
        sizes: each row's stake. Its sign is ignored.

    Returns:
        A share from 0 to 1, or None if nothing was staked.

    Example:
        >>> size_weighted_accuracy([1, 0], [1, 1], [300, 100])
        0.75
    """
    hits = _hits(y_true, y_pred)
    return _weighted_mean(*accuracy_terms(hits, _numbers("sizes", sizes, len(hits))))


def probability_weighted_accuracy(
    y_true: ArrayLike, y_proba: ArrayLike, *, labels: ArrayLike | None = None
) -> float | None:
    """Lopez de Prado's PWA: sum(hit * (p - 1/K)) / sum(p - 1/K), for K classes.

    Each row calls its likeliest class (the first, in a tie), whose probability is p.

    Args:
        y_true: each row's true class.
        y_proba: (rows, K) with a column per class, or (rows,) for the second of two classes.
        labels: the columns' classes, in order; by default the sorted values of `y_true`.

    Returns:
        A share from 0 to 1, or None if no row favours a class.

    Example:
        >>> round(probability_weighted_accuracy([1, 1, 0], [0.6, 0.6, 0.99]), 6)
        0.289855
    """
    truth, proba = _classes(y_true, y_proba, labels)
    hits = (proba.argmax(axis=1) == truth).astype(np.float64)
    return _weighted_mean(*pwa_terms(hits, proba.max(axis=1), proba.shape[1]))


def neg_log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float | None:
    """The mean natural log of the probability given to what happened.

    As in scikit-learn, probabilities are clipped to [eps, 1 - eps] of their float type.

    Args:
        y_true, y_proba, labels: as for `probability_weighted_accuracy`.
        sample_weight: each row's weight. Pass `abs(returns)` for the return-weighted form.

    Returns:
        A number below 0, which is perfect, or None if no row has weight.

    Example:
        >>> round(neg_log_loss(["up", "down"], [0.5, 0.5]), 4)
        -0.6931
    """
    truth, proba = _classes(y_true, y_proba, labels)
    weights = np.ones(len(truth))
    if sample_weight is not None:
        weights = _numbers("sample_weight", sample_weight, len(truth))
        if (weights < 0).any():
            raise InputError(f"sample_weight must not be negative, but holds {weights.min()}.")
    given = np.asarray(y_proba).dtype
    epsilon = float(np.finfo(given).eps) if given.kind == "f" else _EPSILON
    return _weighted_mean(*log_loss_terms(proba[np.arange(len(truth)), truth], weights, epsilon))


def brier(
    y_true: ArrayLike, y_proba: ArrayLike, *, labels: ArrayLike | None = None
) -> float | None:
    """The mean squared error of the probability: mean((p - outcome) ** 2).

    With more than two classes the errors of all columns are added, as in scikit-learn.

    Args:
        y_true, y_proba, labels: as for `probability_weighted_accuracy`.

    Returns:
        A number from 0, which is perfect, or None without rows.

    Example:
        >>> brier([0, 1], [0.5, 1.0])
        0.125
    """
    truth, proba = _classes(y_true, y_proba, labels)
    errors, weights = brier_terms(proba, np.eye(proba.shape[1])[truth], np.ones(len(truth)))
    return _weighted_mean(errors[:, 1] if proba.shape[1] == 2 else errors.sum(axis=1), weights)


def accuracy_terms(hits: Floats, stakes: Floats) -> Terms:
    """Each hit, weighted by the magnitude of its stake: 1, a return or a size."""
    return hits, np.abs(stakes)


def pwa_terms(hits: Floats, p_called: Floats, classes: int = 2) -> Terms:
    """Each hit, weighted by how far the called class's probability is above chance."""
    return hits, np.maximum(p_called - 1 / classes, 0.0)


def log_loss_terms(p_outcome: Floats, weights: Floats, epsilon: float = _EPSILON) -> Terms:
    """The log of the clipped probability that was given to what happened."""
    return np.log(np.clip(p_outcome, epsilon, 1 - epsilon)), weights


def brier_terms(probability: Floats, outcome: Floats | float, weights: Floats) -> Terms:
    """The squared gap between an event's probability and its outcome, 1 or 0."""
    return (probability - outcome) ** 2, weights


def _weighted_mean(values: Floats, weights: Floats) -> float | None:
    total = weights.sum()
    return float((values * weights).sum() / total) if total > 0 else None


def _check_length(name: str, values: NDArray[Any], rows: int) -> None:
    if len(values) != rows:
        raise InputError(f"{name} has {len(values)} rows, but y_true has {rows}.")


def _column(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must be one value per row, but has shape {values.shape}.")
    return values


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity. Drop those rows from every argument.")
    return numbers


def _numbers(name: str, values: ArrayLike, rows: int) -> Floats:
    numbers = _column(name, _finite(name, values))
    _check_length(name, numbers, rows)
    return numbers


def _labels(name: str, values: ArrayLike) -> NDArray[Any]:
    labels = np.asarray(values)
    if labels.dtype.kind == "U" and not isinstance(values, np.ndarray):
        labels = np.asarray(values, dtype=object)  # or NaN among strings becomes "nan"
    labels = _column(name, labels)
    try:
        missing = (labels != labels).any() or (labels.dtype == object and None in labels)
    except TypeError:  # pandas' NA is neither equal nor unequal
        missing = True
    if missing:
        raise InputError(f"{name} holds NaN or None. Drop those rows from every argument.")
    return labels


def _hits(y_true: ArrayLike, y_pred: ArrayLike) -> Floats:
    truth, called = _labels("y_true", y_true), _labels("y_pred", y_pred)
    _check_length("y_pred", called, len(truth))
    for name, labels in (("y_true", truth), ("y_pred", called)):
        if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
            raise InputError(f"{name} must hold class labels, not probabilities or returns.")
    if len(truth) and isinstance(truth[0], str) != isinstance(called[0], str):
        raise InputError("One of y_true and y_pred holds text and the other numbers.")
    return np.asarray(truth == called, dtype=np.float64)


def _classes(
    y_true: ArrayLike, y_proba: ArrayLike, labels: ArrayLike | None
) -> tuple[Ints, Floats]:
    """The column of each row's true class, and the probabilities with one column per class."""
    truth, proba = _labels("y_true", y_true), _probabilities(y_proba)
    _check_length("y_proba", proba, len(truth))
    if not len(truth):
        return np.zeros(0, dtype=np.int64), proba
    seen, which = np.unique(truth, return_inverse=True)
    names = (seen if labels is None else _labels("labels", labels)).tolist()
    columns = {name: column for column, name in enumerate(names)}
    if not len(columns) == len(names) == proba.shape[1]:
        source = "y_true" if labels is None else "labels"
        raise InputError(
            f"y_proba is for {proba.shape[1]} classes, but {source} holds {names[:10]}. "
            "Pass labels= with one distinct label per column."
        )
    if strangers := [label for label in seen.tolist() if label not in columns]:
        raise InputError(f"y_true holds {strangers[0]!r}, which is not in labels.")
    return np.array([columns[label] for label in seen.tolist()])[which], proba


def _probabilities(y_proba: ArrayLike) -> Floats:
    proba = _finite("y_proba", y_proba)
    outside = proba[(proba < 0) | (proba > 1)]
    if outside.size:
        raise InputError(f"y_proba must lie between 0 and 1, but holds {outside[0]}.")
    if proba.ndim != 2 or proba.shape[1] < 2:
        second = _column("y_proba", proba)
        return np.column_stack([1 - second, second])
    sums = proba.sum(axis=1)
    if (wrong := np.flatnonzero(np.abs(sums - 1) > 1e-6)).size:
        raise InputError(f"y_proba's rows must sum to 1; row {wrong[0]} sums to {sums[wrong[0]]}.")
    return proba
