"""The moments of every training window, from running sums.

Nothing is ever subtracted from a sum, so a value that has left a rolling window leaves no
rounding error behind. Time is cut into blocks, and each window is the merger of up to three
parts: a head summed backwards, a middle shared by the whole block, and a tail summed forwards.
The cuts do not depend on the number of rows, so later rows cannot change a bit of earlier results.
"""

from collections.abc import Iterator

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bayes.moments import TINY, Moments, centre, measure, merge, products
from btscore.bayes.schedule import Schedule

CHUNK_VALUES = 2**15  # per class in one working array


def chunk_rows(feature_count: int, full: bool) -> int:
    """How many rows to work on at once."""
    return max(CHUNK_VALUES // (feature_count**2 if full else feature_count), 16)


def running_moments(
    columns: Floats, labels: Floats, schedule: Schedule, full: bool
) -> Iterator[tuple[slice, Moments]]:
    """Consecutive parts of the schedule, each with one fit per forecast."""
    stops = schedule.stops
    chunk = chunk_rows(len(columns), full)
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
    so_far = None
    for first in range(0, end, chunk):
        count = min(chunk, end - first)
        if window is None or first + chunk <= window:  # no row has left the window yet
            moments = _scan(columns, labels, np.arange(first - 1, first - 1 + count)[None], full)
            if so_far is not None:
                moments = merge(so_far, moments)
            so_far = moments.at(slice(-1, None))
        else:
            blocks = -(-count // block)
            stops = np.arange(first, first + blocks * block).reshape(blocks, block)
            oldest = stops - window
            oldest[:, -1] = -1  # this row begins the middle, or else the tail
            moments = _scan(columns, labels, stops - 1, full)
            middle = slice(max(first + block - 1 - window, 0), max(first - 1, 0))
            if middle.start < middle.stop:
                weights = np.array([labels[middle] == 0, labels[middle] == 1], dtype=np.float64)
                moments = merge(measure(columns[:, middle], weights, full), moments)
            moments = merge(_scan(columns, labels, oldest, full, backwards=True), moments)
        yield first, moments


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
