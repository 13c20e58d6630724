"""Checks on the arguments that the models share."""

from datetime import date
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.errors import InputError

LARGEST_VALUE = 1e100  # squares of larger ones come close to overflow


def numbers(name: str, values: ArrayLike) -> Floats:
    """`values` as an array of floats."""
    try:
        if hasattr(values, "iloc") and hasattr(values, "to_numpy"):  # pandas, which may hold NA
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from error


def feature_columns(X: ArrayLike) -> Floats:
    """`X` laid out as the mathematics wants it: (features, rows)."""
    table = numbers("X", X)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] == 0:
        raise InputError(f"X must be rows by at least one feature, got shape {table.shape}.")
    too_large = np.abs(table) > LARGEST_VALUE
    if too_large.any():
        row, column = np.argwhere(too_large)[0]
        raise InputError(
            f"X holds {table[row, column]} in row {row}, column {column}; the limit is "
            f"±{LARGEST_VALUE:g}. Use NaN for a missing value."
        )
    return np.ascontiguousarray(table.T)


def binary_labels(y: ArrayLike) -> Floats:
    """`y` as one 0, 1 or NaN per row."""
    labels = numbers("y", y)
    if labels.ndim != 1:
        raise InputError(f"y must hold one label per row, got shape {labels.shape}.")
    wrong = np.flatnonzero((labels != 0) & (labels != 1) & ~np.isnan(labels))
    if wrong.size:
        raise InputError(f"y must be 0, 1 or NaN, got {labels[wrong[0]]:g} in row {wrong[0]}.")
    return labels


def labelled_columns(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """The feature columns and the labels, which must describe the same rows."""
    columns, labels = feature_columns(X), binary_labels(y)
    if columns.shape[1] != len(labels):
        raise InputError(f"X has {columns.shape[1]} rows but y has {len(labels)}.")
    x_index, y_index = getattr(X, "index", None), getattr(y, "index", None)
    same_index = getattr(x_index, "equals", None)
    if same_index and hasattr(y_index, "equals") and not same_index(y_index):
        raise InputError(
            "X and y have different indexes. Align them, or pass arrays to pair rows by position."
        )
    return columns, labels


def label_times(label_end: Any, times: Any, row_count: int) -> tuple[Floats, Floats]:
    """When each row is forecast and when its label ends, on one scale. An open end is infinite."""
    if _holds_dates(label_end) or _holds_dates(times):
        import pandas as pd

        if times is None and isinstance(label_end, pd.Series):
            times = label_end.index
        if not (_holds_dates(label_end) and _holds_dates(times)):
            raise InputError(
                "label_end and times must both be dates, or both numbers. With dates in "
                "label_end, pass each row's own date as times."
            )
        try:
            dates = [pd.DatetimeIndex(values) for values in (times, label_end)]
            origin = pd.Timestamp(0, tz=dates[0].tz)
            times, label_end = ((values - origin).as_unit("us").total_seconds() for values in dates)
        except (TypeError, ValueError) as error:
            raise InputError(f"label_end and times must be comparable dates: {error}") from error
    starts = numbers("times", np.arange(row_count) if times is None else times)
    ends = numbers("label_end", label_end)
    for name, values in (("label_end", ends), ("times", starts)):
        if values.shape != (row_count,):
            raise InputError(f"{name} must have shape ({row_count},), got {values.shape}.")
    if (
        wrong := np.flatnonzero(~np.isfinite(starts) | (np.diff(starts, prepend=-np.inf) < 0))
    ).size:
        raise InputError(f"times must be sorted, with none missing; see row {wrong[0]}.")
    if (wrong := np.flatnonzero(ends < starts)).size:
        raise InputError(
            f"label_end of row {wrong[0]} is before that row's own time, which is its position "
            "unless you pass times. It says when the label ends, not how long it runs."
        )
    return starts, np.where(np.isnan(ends), np.inf, ends)


def _holds_dates(values: Any) -> bool:
    kind = getattr(getattr(values, "dtype", None), "kind", None) or np.asarray(values).dtype.kind
    return kind == "M" or (kind == "O" and any(isinstance(v, date) for v in np.ravel(values)))


def distribution(name: str, values: ArrayLike) -> Floats:
    """`values` as probabilities that sum to 1 along the last axis."""
    shares = np.atleast_1d(numbers(name, values))
    if not ((shares >= 0).all() and np.allclose(shares.sum(axis=-1), 1)):
        raise InputError(f"{name} must be probabilities that sum to 1, got {shares.tolist()}.")
    return shares
