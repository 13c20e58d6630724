"""What the models learn to forecast."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats, Ints
from btscore.bayes.checks import numbers
from btscore.bayes.volatility import trailing_variance
from btscore.errors import InputError, check_range, whole_number

BARRIER = 1.0


def direction_labels(opens: ArrayLike, horizon: int) -> Floats:
    """Label row t with the direction of the move from open t+1 to open t+1+horizon.

    Args:
        opens: each bar's opening price, oldest first.
        horizon: the number of bars held. Give `walk_forward` the same.

    Returns:
        1.0 for a rise, 0.0 for a fall, and NaN if the move is zero or runs past the data.

    Example:
        >>> direction_labels([10, 11, 12, 9], horizon=1).tolist()
        [1.0, 0.0, nan, nan]
    """
    horizon = whole_number("horizon", horizon, 1)
    opens = numbers("opens", opens)
    if opens.ndim != 1:
        raise InputError(f"opens must hold one price per row, got shape {opens.shape}.")
    moves = opens[1 + horizon :] - opens[1:-horizon]
    labels = np.full(len(opens), np.nan)
    labels[: len(moves)] = np.heaviside(moves, np.nan)
    return labels


def triple_barrier_labels(
    prices: Any, horizon: int, barrier: float = BARRIER
) -> tuple[Floats, Ints]:
    """Label row t by how a long trade from open t+1 would end: at a target, a stop or a time limit.

    This is Lopez de Prado's triple barrier. Target and stop lie `barrier * s * sqrt(horizon)` of
    the entry price either side of it, where s is the root mean square of the 60 returns up to
    close t. If one bar reaches both, the stop wins. If none of the `horizon` bars held reaches
    either, the label is that of `direction_labels`.

    Args:
        prices: a DataFrame or dict with "open", "high", "low" and "close", oldest first.
        horizon: the most bars held.
        barrier: the distance to each barrier, in standard deviations of a `horizon`-bar move.

    Returns:
        The labels, and the `label_end` to give `walk_forward`: each trade's last bar held. A label
        is NaN in the first 20 bars, after 60 flat ones, and where the trade is even or still open.

    Example:
        >>> close = np.array([100.0, 101.0] * 11 + [100, 110, 90, 90, 90, 90])
        >>> bars = dict.fromkeys(["open", "high", "low", "close"], close)
        >>> labels, label_end = triple_barrier_labels(bars, horizon=3)
        >>> labels[21:23].tolist(), label_end[21:23].tolist()
        ([1.0, 0.0], [23, 24])
    """
    check_range("barrier", barrier, 0.01, 100)
    try:
        columns = [numbers(name, prices[name]) for name in ("open", "high", "low", "close")]
    except (KeyError, IndexError, TypeError) as error:
        raise InputError("prices must have the columns open, high, low and close.") from error
    if len({column.shape for column in columns}) > 1:
        raise InputError("prices must have as many opens as highs, lows and closes.")
    opens, highs, lows, closes = columns
    labels = direction_labels(opens, horizon)
    entries = np.append(opens, np.nan)[1:]
    widths = barrier * np.sqrt(trailing_variance(closes) * horizon) * np.abs(entries)
    labels[~(widths > 0)] = np.nan
    label_end = np.arange(len(opens)) + horizon
    rows = np.flatnonzero(widths > 0)  # the trades still open
    for held in range(1, min(horizon, len(opens)) + 1):
        rows = rows[rows + held < len(opens)]
        stopped = lows[rows + held] <= entries[rows] - widths[rows]
        ended = stopped | (highs[rows + held] >= entries[rows] + widths[rows])
        labels[rows[ended]], label_end[rows[ended]] = ~stopped[ended], rows[ended] + held
        rows = rows[~ended]
    return labels, label_end
