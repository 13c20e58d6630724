"""Bars that did not trade as they read. No rule consults a later price."""

import numpy as np

from btscore.arrays import Bools, Floats, Times, previous, trailing_sum

_WINDOW, _FEWEST = 60, 4  # bars
_ROUNDING = 1e-4  # of a price, relative
_RUN = 20  # bars that move, all with no high or low of their own


def filler_bars(
    time: Times, open: Floats, high: Floats, low: Floats, close: Floats, volume: Floats
) -> Bools:
    """Rows that pad a day off or a halt, on which an order would fill at a price that has passed.

    They copy the bar before, as `ffill` leaves them, or have every price at its close. The latter
    must have no volume where others do, or else fill whole weekends of a market that moves.
    """
    same = [prices == previous(prices, np.nan) for prices in (open, high, low, close)]
    traded = (volume > 0) & (volume != previous(volume, np.nan))
    copied = np.logical_and.reduce(same) & (open != close) & ~traded
    flat = (high == close) & (low == close) & same[-1]
    idle = flat & (volume == 0) & np.logical_or.accumulate(volume > 0)
    if (flat := flat & ~traded).any():
        weekend = ~np.is_busday(time.astype("datetime64[D]"))
        moves = trailing_sum(same[-1] & ~weekend, _WINDOW) < trailing_sum(~same[-1], _WINDOW)
        idle[weekend] |= (trailing_sum(flat[weekend], _FEWEST) == _FEWEST) & moves[weekend]
    return copied | idle


def mismatched_bars(high: Floats, low: Floats, close: Floats) -> Bools:
    """Stretches whose closes keep falling outside the range, as when they alone are adjusted."""
    outside = np.fmax(close - high, low - close) > _ROUNDING * np.abs(close)
    return trailing_sum(outside, _WINDOW) >= _FEWEST


def rangeless_bars(open: Floats, high: Floats, low: Floats, close: Floats) -> Bools:
    """Stretches whose high and low are only the open and close.

    A stop inside such a bar fills only if the close is past it, and so never whipsaws.
    """
    moved, flags = open != close, np.zeros(len(close), dtype=np.bool_)
    bare = (high == np.maximum(open, close)) & (low == np.minimum(open, close))
    flags[moved] = trailing_sum(bare[moved], _RUN) == _RUN
    return flags


def is_interpolated(close: Floats) -> bool:
    """Whether a tenth of the closes lie on straight lines between others, and so foretell them.

    On a coarse tick a move often repeats by chance, but then it is reversed as often.
    """
    moves, slack = np.diff(close), 1e-9 * np.abs(close[2:])
    moved = np.abs(moves[1:]) > 1000 * slack
    repeats, reversals = (
        int((moved & (np.abs(moves[1:] - side * moves[:-1]) <= slack)).sum()) for side in (1, -1)
    )
    turns = int((moves[1:] * moves[:-1] < 0).sum())
    return turns >= 20 and repeats > max(0.1 * len(close), 10 * reversals)
