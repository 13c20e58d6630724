"""What a sweep keeps of each setting: one row of named numbers, computed as for a report."""

from dataclasses import dataclass

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import curve_of, performance
from btscore.bets.record import Record, Rows
from btscore.bets.scores import SCORES, score
from btscore.bets.views import VIEWS, bets_of
from btscore.errors import unknown
from btscore.stats.sharpe import sharpe_moments
from btscore.stats.timing import FEW_BETS, timing_test


@dataclass(frozen=True)
class Measure:
    """A column of the table: the `key` of a figure, and the view whose bets are behind it."""

    key: str
    view: str = "bar"
    lower_is_better: bool = False


_PERFORMANCE = {key: Measure(key) for key in ("sharpe", "total_return", "cagr")}
_PERFORMANCE["max_drawdown"] = Measure("max_drawdown", lower_is_better=True)
MEASURES = _PERFORMANCE | {
    f"{view}_{key}": Measure(key, view, key in SCORES and SCORES[key].lower_is_better)
    for view in VIEWS
    for key in ("count", *(key for key, item in SCORES.items() if view in item.views))
}
RANKINGS = tuple(name for name, measure in MEASURES.items() if measure.key != "count")
PERIODS = ("whole", "earlier", "later")
BLOCKS = 12  # of time, for the probability of overfitting
ROW = np.dtype(
    [
        *((period, [(name, np.float64) for name in MEASURES]) for period in PERIODS),
        *((name, np.float64) for name in ("final_value", "refused_orders", "skill_p_value")),
        ("in_doubt", np.float64),
        ("moments", np.float64, 4),  # as `sharpe_moments` gives them
        ("blocks", np.float64, (3, BLOCKS)),  # the count, sum and sum of squares of the returns
    ]
)


def empty_rows(count: int) -> Rows:
    """Rows of NaN, as those of settings that failed stay."""
    return np.full(count * ROW.itemsize // 8, np.nan).view(ROW)


class Measurer:
    """Measures records of one span, whole and on either side of `split_time`."""

    def __init__(self, record: Record, split_time: np.datetime64) -> None:
        split = max(int(np.searchsorted(record.time, split_time, side="right")) - 1, 0)
        self._halves = ((0, split), (split, len(record) - 1))
        self._frequency = record.bars_per_year
        self._forecasts: tuple[object, list[dict[str, float | None]]] = (None, [])

    def row(self, record: Record, refused: int, doubted: bool, forecasts_key: object) -> Rows:
        """Successive records with one `forecasts_key` have the same forecasts, scored once."""
        parts = [record, *(record.between(*half) for half in self._halves)]
        if forecasts_key is None or forecasts_key != self._forecasts[0]:
            self._forecasts = (forecasts_key, [score(bets_of(x, "forecast")) for x in parts])
        row, curves = empty_rows(1), [curve_of(part) for part in parts]
        for period, part, curve, stated in zip(
            PERIODS, parts, curves, self._forecasts[1], strict=True
        ):
            figures = {view: score(bets_of(part, view)) for view in ("trade", "bar")}
            figures["bar"] |= performance(part.time, curve, self._frequency)
            figures["forecast"] = stated
            row[period] = tuple(figures[item.view][item.key] for item in MEASURES.values())
        timing, returns = timing_test(record), curves[0].excess[1:]
        row["final_value"], row["refused_orders"], row["in_doubt"] = (
            record.value[-1],
            refused,
            doubted,
        )
        row["skill_p_value"] = None if timing.reason or doubted else timing.p_value
        row["moments"] = sharpe_moments(returns) if returns.std() > 0 else np.nan
        block = np.arange(len(returns)) * BLOCKS // len(returns)
        row["blocks"] = [np.bincount(block, x, BLOCKS) for x in (None, returns, returns**2)]
        return row


def ranking_key(rows: Rows, ranking: str, period: str = "whole") -> Floats:
    """Higher is better; minus infinity where undefined, in doubt, or from under 30 bets."""
    measure, values = MEASURES[ranking], rows[period][ranking]
    enough, doubted = rows[period][f"{measure.view}_count"] >= FEW_BETS, rows["in_doubt"] == 1
    if (enough & ~doubted).any():  # else they keep their order, and none is called best
        enough &= ~doubted
    return np.where(
        enough & ~np.isnan(values), -values if measure.lower_is_better else values, -np.inf
    )


def ranking_named(name: str, has_forecasts: bool) -> str:
    """A bare score, such as "pwa", means that of forecasts if there are any, else of trades."""
    name = str(name).replace(".", "_").replace("-", "_")
    for prefix in ("", *["forecast_"] * has_forecasts, "trade_"):
        if prefix + name in RANKINGS:
            return prefix + name
    raise unknown("ranking", name, RANKINGS)
