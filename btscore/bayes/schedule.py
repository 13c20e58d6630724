"""The rule of time: which rows each forecast may learn from."""

from typing import NamedTuple

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.errors import whole_number


class Schedule(NamedTuple):
    """Row `rows[i]` is forecast from the rows `starts[i]` up to, but not including, `stops[i]`."""

    rows: Ints
    starts: Ints
    stops: Ints
    window: int | None

    def select(self, part: slice) -> "Schedule":
        """Some of the forecasts, each with the same training rows as before."""
        return Schedule(self.rows[part], self.starts[part], self.stops[part], self.window)

    def class_counts(self, labels: Floats) -> Floats:
        """Training rows labelled 0 and 1 for each forecast: (2, forecasts)."""
        before = np.zeros((2, len(labels) + 1))
        np.cumsum([labels == 0, labels == 1], axis=1, out=before[:, 1:])
        return before.take(self.stops, axis=1) - before.take(self.starts, axis=1)


def plan(
    row_count: int, *, warmup: int, horizon: int, window: int | None = None, refit_every: int = 1
) -> Schedule:
    """The schedule for every row from `warmup` on."""
    warmup = whole_number("warmup", warmup, 0)
    horizon = whole_number("horizon", horizon, 1)
    refit_every = whole_number("refit_every", refit_every, 1)
    window = None if window is None else whole_number("window", window, 1)
    rows = np.arange(warmup, row_count, dtype=np.int64)
    fitted_at = rows - (rows - warmup) % refit_every
    stops = np.maximum(fitted_at - horizon, 0)
    starts = np.zeros_like(stops) if window is None else np.maximum(stops - window, 0)
    return Schedule(rows, starts, stops, window)
