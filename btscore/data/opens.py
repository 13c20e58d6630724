"""The price at which a market order can be filled on each bar."""

import numpy as np

from btscore.arrays import Bools, Floats, Ints

_SAME = 3e-7  # relative; prices that went through single precision differ by this much
_NEAR = 5e-4  # among copied opens, one this near the last close is a copy with a rounding fault
_WINDOW, _SHARE, _FEWEST = 30, 0.8, 4
_RUN = 10  # so many copies in a row start a stretch before the share has caught up


def fill_prices(open: Floats, close: Floats, *, doubt_start: bool = False) -> Floats:
    """Each bar's open, or its close where the open is missing or copied from the last close.

    Opens count as copied where 80% of the last 30 bars that moved (and at least four), or all of
    the last ten, repeat the previous close. No later bar is consulted, so the first three copies
    pass for coincidences unless `doubt_start` is set. Applying the rule twice changes nothing.
    """
    close = np.asarray(close, dtype=np.float64)
    fills = np.where(np.isnan(open), close, open)
    before = close[:-1]
    gap, scale = np.abs(fills[1:] - before), np.abs(before)
    moved = np.flatnonzero(np.abs(close[1:] - before) > _SAME * scale)
    repeats = gap[moved] <= _SAME * scale[moved]

    seen = np.minimum(np.arange(1, len(moved) + 1), _WINDOW)
    copied = trailing_count(repeats, _WINDOW) >= np.maximum(_SHARE * seen, _FEWEST)
    copied |= trailing_count(repeats, _RUN) == _RUN
    if doubt_start:
        copied |= np.logical_and.accumulate(repeats)
    bars = moved[copied & (gap[moved] <= _NEAR * scale[moved])] + 1
    fills[bars] = close[bars]
    return fills


def trailing_count(flags: Bools, window: int) -> Ints:
    """How many of the last `window` flags are set, at each position."""
    counts = np.cumsum(flags, dtype=np.int64)
    counts[window:] -= counts[:-window].copy()
    return counts
