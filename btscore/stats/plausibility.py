"""Results too good to be true. The bars stand far beyond what real strategies reach."""

import numpy as np

from btscore.arrays import Ints, previous, sum_by
from btscore.bets.record import Phase, Record
from btscore.stats.timing import LEVEL, Timing

# Timing's mean gain on a day in the market, over its deviation: a Sharpe ratio of 8, or being
# right on three days in four.
_GAIN_PER_DEVIATION, _ERRORS = 0.5, 5.0
# Resting orders put a third to a half of their fills in the best fifth of the bar.
_BEST_PART, _SHARE_THERE, _FEWEST_FILLS = 0.2, 0.9, 20


def implausible_bars(record: Record, timing: Timing) -> Ints:
    """The bars with a bet, if timing that would be praised can hardly be real; otherwise none."""
    if timing.reason or timing.p_value is None or timing.p_value >= LEVEL:
        return np.empty(0, dtype=np.int64)
    has_bet = np.zeros(len(record), dtype=np.bool_)
    for item in record.instruments:
        has_bet |= previous(item.position) != 0
        has_bet[item.fills["bar"]] = True
    bars = np.flatnonzero(has_bet)
    days, day = np.unique(record.time[bars].astype("datetime64[D]"), return_inverse=True)
    gains = sum_by(day, timing.terms[bars], len(days))
    least = max(_GAIN_PER_DEVIATION, _ERRORS / len(days) ** 0.5) * gains.std()
    is_too_steady = len(days) >= 10 and gains.mean() > least
    return bars if is_too_steady or _fills_at_extremes(record) else bars[:0]


def _fills_at_extremes(record: Record) -> bool:
    """Whether, inside bars, it nearly always bought near the low and sold near the high."""
    at_best: list[bool] = []
    for item in record.instruments:
        fills = item.fills[item.fills["phase"] == Phase.INSIDE]
        high, low = item.high[fills["bar"]], item.low[fills["bar"]]
        missed = np.where(fills["size"] > 0, fills["quote"] - low, high - fills["quote"])
        at_best += (missed < _BEST_PART * (high - low))[high > low].tolist()
    return len(at_best) >= _FEWEST_FILLS and sum(at_best) > _SHARE_THERE * len(at_best)
