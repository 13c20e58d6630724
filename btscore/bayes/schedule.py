"""The options of a walk-forward, and the rows that each of its forecasts may train on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from btscore.arrays import Floats, Ints, trailing_sum
from btscore.errors import InputError, whole_number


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
        window = self.window or len(labels) + 1
        counts = [trailing_sum(np.append(0.0, labels == k), window) for k in (0, 1)]
        return np.array([count.take(self.stops) for count in counts])


@dataclass(frozen=True)
class WalkOptions:
    """The options of `walk_forward`, which explains them, and their defaults."""

    model: Any = "gaussian"
    warmup: int = 504
    horizon: int = 1
    window: int | None = None
    refit_every: int = 1
    calibrate: bool = False

    def schedule(self, row_count: int) -> Schedule:
        """Check the options, and list the training rows of every row from `warmup` on."""
        warmup = whole_number("warmup", self.warmup, 0)
        horizon = whole_number("horizon", self.horizon, 1)
        refit_every = whole_number("refit_every", self.refit_every, 1)
        window = None if self.window is None else whole_number("window", self.window, 1)
        if self.calibrate not in (True, False):
            raise InputError(f"calibrate must be True or False, got {self.calibrate!r}.")
        rows = np.arange(warmup, row_count, dtype=np.int64)
        fitted_at = rows - (rows - warmup) % refit_every
        stops = np.maximum(fitted_at - horizon, 0)
        starts = np.zeros_like(stops) if window is None else np.maximum(stops - window, 0)
        return Schedule(rows, starts, stops, window)
