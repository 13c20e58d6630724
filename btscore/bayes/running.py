"""The moments of every training window, from running sums.

Nothing is ever subtracted from a sum, so a value that has left a rolling window leaves no
rounding error behind. Time is cut into blocks, and each window is the merger of up to three
parts: a head summed backwards, a middle shared by the whole block, and a tail summed forwards.
The cuts do not depend on the number of rows, so later rows cannot change a bit of earlier results.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bayes.moments import TINY, Moments, centre, merge, products
from btscore.bayes.schedule import Schedule

CHUNK_VALUES = 2**15  # per class in one working array


def running_moments(
    columns: Floats, labels: Floats, schedule: Schedule, full: bool
) -> Iterator[tuple[slice, Moments]]:
    """Consecutive parts of the schedule, each with one fit per forecast."""
    stops = schedule.stops
    chunk = max(CHUNK_VALUES // len(columns) ** (2 if full else 1), 16)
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
