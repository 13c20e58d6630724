"""The price at which a market order can be filled on each bar."""

import numpy as np

from btscore.arrays import Bools, Floats, Ints

_SAME = 3e-7  # relative; prices that went through single precision differ by this much
_NEAR = 5e-4  # among copied opens, one this near the last close is a copy with a rounding fault
_WINDOW, _SHARE, _FEWEST = 30, 0.8, 4
_RUN = 10  # so many copies in a row start a stretch before the share has caught up
_CHANCE = 1e-5  # a run of repeats less likely than this is no coincidence


def fill_prices(open: Floats, close: Floats, *, doubt_start: bool = False) -> Floats:
    """Each bar's open, or its close where the open is missing or copied from the last close.

    Opens count as copied where 80% of the last 30 bars that moved (and at least four), or all of
    the last ten, repeat the previous close. No later bar is consulted, so the first three copies
    pass for coincidences unless `doubt_start` is set. Applying the rule twice changes nothing.
    """
    close = np.asarray(close, dtype=np.float64)
    fills = np.where(np.isnan(open), close, open)
    moved, repeats = _repeats(fills, close, _SAME)
    seen = np.minimum(np.arange(1, len(moved) + 1), _WINDOW)
    copied = trailing_count(repeats, _WINDOW) >= np.maximum(_SHARE * seen, _FEWEST)
    copied |= trailing_count(repeats, _RUN) == _RUN
    if doubt_start:
        copied |= np.logical_and.accumulate(repeats)
    bars = moved[copied & _repeats(fills, close, _NEAR)[1]]
    fills[bars] = close[bars]
    return fills


def unlikely_repeats(open: Floats, close: Floats) -> Ints:
    """Bars that extend a run of opens at the last close beyond what earlier bars make credible."""
    moved, repeats = _repeats(open, close, _SAME)
    count = np.arange(1, len(moved) + 1)
    earlier = np.maximum.accumulate(np.where(repeats, 0, count))
    run = count - earlier
    rate = (np.cumsum(repeats) - run + 1) / (earlier + 2)
    return moved[(run > 1) & (run * np.log(rate) < np.log(_CHANCE))]


def _repeats(open: Floats, close: Floats, tolerance: float) -> tuple[Ints, Bools]:
    """The bars whose close moved, and whether each opened at the last close."""
    moved = np.flatnonzero(np.abs(np.diff(close)) > _SAME * np.abs(close[:-1])) + 1
    before = close[moved - 1]
    return moved, np.abs(open[moved] - before) <= tolerance * np.abs(before)


def trailing_count(flags: Bools, window: int) -> Ints:
    """How many of the last `window` flags are set, at each position."""
    counts = np.cumsum(flags, dtype=np.int64)
    counts[window:] -= counts[:-window].copy()
    return counts
