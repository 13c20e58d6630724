"""Stock splits that were left in a series of prices."""

from typing import NamedTuple

import numpy as np

from btscore.arrays import Floats, previous
from btscore.errors import unknown

SPLITS = ("adjust", "none")
_WHOLE = np.array([2.0, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
# New shares for each old one. Gaps of 4-for-3 and under are too often real to be told apart.
_USUAL = np.concatenate([[1.5], _WHOLE, 1 / _WHOLE])
_AROUND, _FEWEST = 60, 20  # bars each side that give the usual move, and the fewest that will do
_OUTLYING = 6  # usual moves


class Action(NamedTuple):
    """A split or a dividend. Adjusting for it divides all earlier prices by its ratio."""

    day: str
    kind: str  # "split" or "dividend"
    ratio: float
    is_left_in: bool = False  # the prices have not been adjusted for it


def check_splits(splits: str | None) -> None:
    if splits is not None and splits not in SPLITS:
        raise unknown("splits", splits, SPLITS)


def suspected_splits(open: Floats, close: Floats) -> dict[int, float]:
    """The bars that open with an outlying gap at a usual split ratio, and that ratio."""
    before = previous(close, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps, moves = np.log(before / open), np.abs(np.log(close / before))
    found = {}
    for bar in np.flatnonzero(np.isfinite(gaps) & (np.abs(gaps) > 0.3)).tolist():
        near = moves[max(bar - _AROUND, 0) : bar + _AROUND]
        if len(near := near[np.isfinite(near)]) < _FEWEST:
            continue
        usual_move = 1.5 * float(np.median(near))  # a robust standard deviation
        misses = np.abs(gaps[bar] - np.log(_USUAL))
        is_outlying = abs(gaps[bar]) > _OUTLYING * usual_move
        if is_outlying and misses.min() < min(max(3 * usual_move, 0.04), 0.1):
            found[bar] = float(_USUAL[misses.argmin()])
    return found


def is_split_ratio(step: float) -> float | None:
    """The ratio of a split that an adjustment by `step` would be for, if it is a usual one."""
    ratios = np.append(_USUAL, [4 / 3, 5 / 4])
    misses = np.abs(np.log(step / ratios))
    return float(ratios[misses.argmin()]) if misses.min() < 0.01 else None


def splits_left_in(close: Floats, stated: Floats) -> dict[int, float]:
    """Of the ratios in a file's split column, those that its closes have not been adjusted for.

    Vendors write a 2-for-1 split as 2 or as 0.5, and no split as 0, 1 or nothing.
    """
    found = {}
    for bar in np.flatnonzero((stated > 0) & (stated != 1)).tolist():
        if bar and close[bar - 1] > 0 and close[bar] > 0:
            ratios = np.array([1.0, stated[bar], 1 / stated[bar]])
            best = np.abs(np.log(close[bar - 1] / close[bar] / ratios)).argmin()
            if best:
                found[bar] = float(ratios[best])
    return found


def shares_today(splits: dict[int, float], bars: int) -> Floats:
    """How many of the last bar's shares one share of each bar has become."""
    ratios = np.ones(bars)
    ratios[[bar - 1 for bar in splits]] = list(splits.values())
    return np.cumprod(ratios[::-1], dtype=np.float64)[::-1]


def ratio_in_words(ratio: float) -> str:
    """A ratio as traders say it: "3-for-2"."""
    return "3-for-2" if ratio == 1.5 else f"{max(ratio, 1):g}-for-{max(1 / ratio, 1):g}"
