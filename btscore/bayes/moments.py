"""Counts, means and scatter of each feature in each class."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from btscore.arrays import Bools, Floats

TINY = 1e-300  # stands in for a count of zero under a sum of zero


class Moments(NamedTuple):
    """Arrays that broadcast to (features, classes, fits).

    The mean is `origin + offset`, where `origin` is one of the values measured. Kept apart, they
    lose no digits far from zero, and a constant feature has a scatter of exactly zero.
    `scatter` sums the squared deviations from the mean. In full moments it sums their products
    instead, and has a second feature axis in front.
    """

    size: Floats
    origin: Floats
    offset: Floats
    scatter: Floats

    @property
    def is_full(self) -> bool:
        """Whether `scatter` covers every pair of features."""
        return self.scatter.ndim > self.offset.ndim

    @property
    def variance(self) -> Floats:
        """The maximum-likelihood variance, or covariance for full moments. Zero without data."""
        return self.scatter / np.maximum(self.size, TINY)

    def deviation(self, x: Floats) -> Floats:
        """How far the values `x`, of shape (features, rows), are from each class's mean."""
        return (x[:, None] - self.origin) - self.offset

    def gap_to(self, other: "Moments") -> Floats:
        """The mean of `other` less this one."""
        return (other.origin - self.origin) + (other.offset - self.offset)

    def at(self, fits: Any) -> "Moments":
        """The moments of some fits, given as a slice or as positions."""
        origin = self.origin if self.origin.shape[-1] == 1 else self.origin[..., fits]
        return Moments(
            self.size[..., fits], origin, self.offset[..., fits], self.scatter[..., fits]
        )

    def pooled(self) -> "Moments":
        """Each feature's moments over all classes together."""
        scatter = np.einsum("ii...->i...", self.scatter) if self.is_full else self.scatter
        parts = self._replace(scatter=scatter)
        classes = range(self.offset.shape[1])
        return reduce(merge, (Moments(*(part[:, k : k + 1] for part in parts)) for k in classes))


def products(a: Floats, b: Floats, full: bool) -> Floats:
    """`a * b` feature by feature, or for every pair of features."""
    return a[:, None] * b if full else a * b


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two separate sets of rows taken together. Either may be empty."""
    size = a.size + b.size
    gap = a.gap_to(b)
    step = gap * (b.size / np.maximum(size, TINY))
    scatter = products(gap, step * a.size, a.is_full)
    scatter += a.scatter
    scatter += b.scatter
    origin, offset = a.origin, np.add(a.offset, step, out=step)
    if not a.size.all():
        origin = np.where(a.size > 0, origin, b.origin)
        offset = np.where(a.size > 0, offset, b.offset)
    return Moments(size, origin, offset, scatter)


def centre(values: Floats, members: Bools, full: bool) -> tuple[Bools, Floats, Floats]:
    """Which values count for each class, the first of them, and each one less that first.

    `values` is (features, ..., rows) and `members` is (classes, ..., rows). Values that do not
    count become zero. Full moments count complete rows only.
    """
    missing = np.isnan(values)
    incomplete = np.logical_or.reduce(missing, keepdims=True)
    if incomplete.any():
        values = np.where(missing, 0.0, values)
    if full or (missing == incomplete).all():
        missing = incomplete  # one count then serves every feature
    counted = members & ~missing[:, None]
    origin = np.take_along_axis(values[:, None], counted.argmax(axis=-1, keepdims=True), axis=-1)
    centred = values[:, None] - origin
    centred *= counted
    return counted, origin, centred


def measure(columns: Floats, weights: Floats, full: bool) -> Moments:
    """One fit to `columns` (features, rows), given each row's weight in each class.

    `weights` is (classes, rows), and every class must have some.
    """
    classes = [_measure_class(columns[:, row > 0], row[row > 0], full) for row in weights]
    return Moments(*(np.stack(parts, axis=-1)[..., None] for parts in zip(*classes, strict=True)))


def _measure_class(columns: Floats, weights: Floats, full: bool) -> tuple[Floats, ...]:
    counted, origin, centred = centre(columns, weights[None] > 0, full)
    weights, centred = np.broadcast_to(counted[:, 0] * weights, columns.shape), centred[:, 0]
    size = weights.sum(axis=1)
    offset = (centred * weights).sum(axis=1) / np.maximum(size, TINY)
    centred = centred - offset[:, None]
    weighted = centred * weights
    scatter = weighted @ centred.T if full else (weighted * centred).sum(axis=1)
    return size, origin.ravel(), offset, scatter
