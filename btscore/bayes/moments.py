"""Counts, means and scatter of each feature in each class: of one fit, or of every window."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from btscore.arrays import Bools, Floats, Ints
from btscore.bayes.schedule import Schedule

TINY = 1e-300  # stands in for a count of zero under a sum of zero
CHUNK_VALUES = 2**15  # per class in one working array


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


def fit_moments(columns: Floats, weights: Floats, full: bool) -> Moments:
    """One fit to `columns` (features, rows), given each row's weight in each class.

    `weights` is (classes, rows), and every class must have some.
    """
    classes = [_class_moments(columns[:, row > 0], row[row > 0], full) for row in weights]
    return Moments(*(np.stack(parts, axis=-1)[..., None] for parts in zip(*classes, strict=True)))


def _class_moments(columns: Floats, weights: Floats, full: bool) -> tuple[Floats, ...]:
    counted, origin, centred = centre(columns, weights[None] > 0, full)
    weights, centred = np.broadcast_to(counted[:, 0] * weights, columns.shape), centred[:, 0]
    size = weights.sum(axis=1)
    offset = (centred * weights).sum(axis=1) / np.maximum(size, TINY)
    centred = centred - offset[:, None]
    weighted = centred * weights
    scatter = weighted @ centred.T if full else (weighted * centred).sum(axis=1)
    return size, origin.ravel(), offset, scatter


def running_moments(
    columns: Floats, labels: Floats, schedule: Schedule, full: bool, chunk: int | None = None
) -> Iterator[tuple[slice, Moments]]:
    """Consecutive parts of the schedule, each with one fit per forecast, from running sums.

    Nothing is ever subtracted from a sum, so a value that has left a rolling window leaves no
    rounding error behind. Time is cut into blocks, and each window merges up to three parts: a
    head summed backwards, a middle shared by the whole block, and a tail summed forwards. The
    cuts do not depend on the number of rows, so later rows change no bit of earlier results.
    """
    stops = schedule.stops
    columns, labels = schedule.timeline.sort(columns), schedule.timeline.sort(labels)
    chunk = chunk or max(CHUNK_VALUES // len(columns) ** (2 if full else 1), 16)
    for first, moments in _chunks(columns, labels, schedule.window, stops[-1] + 1, chunk, full):
        begin, end = np.searchsorted(stops, [first, first + moments.size.shape[-1]])
        for start in range(begin, end, chunk):
            part = slice(start, min(start + chunk, end))
            fits = stops[part] - first
            consecutive = (np.diff(fits) == 1).all()
            yield part, moments.at(slice(fits[0], fits[-1] + 1) if consecutive else fits)


def _chunks(
    columns: Floats, labels: Floats, window: int | None, end: int, chunk: int, full: bool
) -> Iterator[tuple[int, Moments]]:
    """Each chunk's first stop, and the moments of the window that ends at each of its stops."""
    block = chunk if window is None else min(window, chunk)
    chunk -= chunk % block
    middle = _Queue(None if window is None else window // block - 1)
    for first in range(0, end, chunk):
        count = min(chunk, end - first)
        length = count if window is None else block
        stops = np.arange(first, first + -(-count // length) * length).reshape(-1, length)
        moments = _scan(columns, labels, stops - 1, full)
        whole_chunk = moments.at([-1])
        if middle.parts:
            moments = merge(reduce(merge, middle.parts), moments)
        if window is not None:
            oldest = stops[:, :1] - window + np.arange(block + window % block)
            oldest[:, -1] = -1  # this row begins the middle, or else the tail
            head = _scan(columns, labels, oldest, full, backwards=True)
            moments = merge(head.at(slice(stops.size)), moments)
        yield first, moments
        middle.push(whole_chunk)


class _Queue:
    """The moments of the last `capacity` chunks, or of all, as at most two `parts`."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity
        self._newer: list[Moments] = []
        self._newer_merged: list[Moments] = []  # empty, or all of `_newer` as one
        self._older: list[Moments] = []  # each merged with all before it in this list; oldest last

    @property
    def parts(self) -> list[Moments]:
        return self._older[-1:] + self._newer_merged

    def push(self, chunk: Moments) -> None:
        self._newer_merged = [reduce(merge, [*self._newer_merged, chunk])]
        if self._capacity is None:
            return
        self._newer.append(chunk)
        if len(self._older) + len(self._newer) > self._capacity:
            if not self._older:
                self._older = list(accumulate(reversed(self._newer), merge))
                self._newer, self._newer_merged = [], []
            self._older.pop()


def _scan(
    columns: Floats, labels: Floats, rows: Ints, full: bool, backwards: bool = False
) -> Moments:
    """Cumulative moments along each block of `rows` (blocks, length), joined end to end.

    Row numbers outside the data count for nothing.
    """
    order = slice(None, None, -1 if backwards else 1)
    rows = rows[:, order]
    outcomes = np.where((rows >= 0) & (rows < len(labels)), labels.take(rows, mode="clip"), np.nan)
    members = np.array([outcomes == 0, outcomes == 1])
    counted, origin, sums = centre(columns.take(rows, axis=1, mode="clip"), members, full)
    size = np.cumsum(counted, axis=-1, dtype=np.float64)
    scatter = products(sums, sums, full)
    np.cumsum(scatter, axis=-1, out=scatter)
    np.cumsum(sums, axis=-1, out=sums)
    offset = sums / np.maximum(size, TINY)
    scatter -= products(sums, offset, full)
    if len(rows) > 1:
        origin = np.broadcast_to(origin, offset.shape)
    parts = (size, origin, offset, scatter)
    return Moments(*(part[..., order].reshape(*part.shape[:-2], -1) for part in parts))
