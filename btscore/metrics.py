"""The scores, as pure functions of arrays.

A score that is undefined, such as a mean over no rows, is None. NaN in any argument is an error.

`y_proba` has shape (n, K), one column per class, or shape (n,) for the second of two classes.
`labels` names the columns in order; without it they are the sorted values of `y_true`.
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


def accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float | None:
    """The share of rows that were called right."""
    hits = _hits(y_true, y_pred)
    return _weighted_mean(hits, np.ones_like(hits))


def return_weighted_accuracy(
    y_true: ArrayLike, y_pred: ArrayLike, returns: ArrayLike, *, normalize: bool = True
) -> float | None:
    """sum(hit * |r|) / sum(|r|): the share of all movement that was called right.

    With `normalize=False`, the numerator alone.

    >>> return_weighted_accuracy([1, 1, 0], [1, 1, 1], [0.01, 0.01, -0.06])
    0.25
    """
    hits = _hits(y_true, y_pred)
    weights = np.abs(_numbers("returns", returns, len(hits)))
    return _weighted_mean(hits, weights) if normalize else float((hits * weights).sum())


def size_weighted_accuracy(y_true: ArrayLike, y_pred: ArrayLike, sizes: ArrayLike) -> float | None:
    """sum(hit * |size|) / sum(|size|): the share of all money staked that was staked right."""
    hits = _hits(y_true, y_pred)
    return _weighted_mean(hits, np.abs(_numbers("sizes", sizes, len(hits))))


def probability_weighted_accuracy(
    y_true: ArrayLike, y_proba: ArrayLike, *, labels: ArrayLike | None = None
) -> float | None:
    """Lopez de Prado's PWA: sum(hit * (p - 1/K)) / sum(p - 1/K), over all rows.

    Each row calls its likeliest class (the first, in a tie), whose probability is p.

    >>> round(probability_weighted_accuracy([1, 1, 0], [0.6, 0.6, 0.99]), 6)
    0.289855
    """
    truth, proba = _classes(y_true, y_proba, labels)
    hits = (proba.argmax(axis=1) == truth).astype(np.float64)
    return _weighted_mean(hits, _confidence(proba.max(axis=1), proba.shape[1]))


def neg_log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float | None:
    """The mean natural log of the probability given to what happened. 0 is perfect.

    As in scikit-learn, probabilities are clipped to [eps, 1 - eps] of their float type.
    For the return-weighted form, pass `sample_weight=abs(returns)`.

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
    return _weighted_mean(_clipped_log(proba[np.arange(len(truth)), truth], epsilon), weights)


def brier(
    y_true: ArrayLike, y_proba: ArrayLike, *, labels: ArrayLike | None = None
) -> float | None:
    """The mean squared error of the probability. 0 is perfect.

    With more than two classes the errors of all columns are added, as in scikit-learn.
    """
    truth, proba = _classes(y_true, y_proba, labels)
    errors = (proba - np.eye(proba.shape[1])[truth]) ** 2
    per_row = errors[:, 1] if proba.shape[1] == 2 else errors.sum(axis=1)
    return _weighted_mean(per_row, np.ones(len(truth)))


def _weighted_mean(values: Floats, weights: Floats) -> float | None:
    total = weights.sum()
    return float((values * weights).sum() / total) if total > 0 else None


def _confidence(probability: Floats, classes: int = 2) -> Floats:
    return np.maximum(probability - 1 / classes, 0.0)


def _clipped_log(probability: Floats, epsilon: float = _EPSILON) -> Floats:
    return np.log(np.clip(probability, epsilon, 1 - epsilon))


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
