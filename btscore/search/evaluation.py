"""What a sweep keeps of each setting: one row of numbers, computed as for a report."""

from dataclasses import dataclass

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import curve_of, performance
from btscore.bets.record import Record
from btscore.bets.scores import SCORES, bets_of, score
from btscore.errors import unknown
from btscore.stats.sharpe import sharpe_moments
from btscore.stats.timing import FEW_BETS, timing_test

PERFORMANCE = ("sharpe", "total_return", "cagr", "max_drawdown")
_VIEW_KEYS = {
    "trade": ("count", *SCORES),
    "bar": ("count", *SCORES[:3]),
    "forecast": ("count", *(key for key in SCORES if key != "size_weighted_accuracy")),
}
MEASURES = (*PERFORMANCE, *(f"{view}_{key}" for view, keys in _VIEW_KEYS.items() for key in keys))
RANKINGS = tuple(name for name in MEASURES if not name.endswith("count"))
PERIODS = ("whole", "earlier", "later")
BLOCKS = 12  # of time, for the probability of overfitting
MOMENTS = ("sharpe_per_period", "periods", "skew", "kurtosis")
_EXTRAS = ("final_value", "refused_orders", "in_doubt", "skill_p_value", *MOMENTS)
WIDTH = len(PERIODS) * len(MEASURES) + len(_EXTRAS) + 3 * BLOCKS


class Measurer:
    """Measures records of one span, whole and on either side of `split_time`."""

    def __init__(self, record: Record, split_time: np.datetime64) -> None:
        split = max(int(np.searchsorted(record.time, split_time, side="right")) - 1, 0)
        last = len(record) - 1
        self._spans = ((0, last), (0, split), (split, last))
        self._frequency = record.bars_per_year
        self._forecasts: tuple[object, list[list[float | None]]] = (None, [])

    def row(
        self, record: Record, refused: int, doubted: bool, forecasts_key: object = None
    ) -> Floats:
        """Successive records with one `forecasts_key` have the same forecasts, scored once."""
        parts = [record, *(record.between(*span) for span in self._spans[1:])]
        if forecasts_key is None or forecasts_key != self._forecasts[0]:
            self._forecasts = (forecasts_key, [_scores(part, "forecast") for part in parts])
        curves = [curve_of(part) for part in parts]
        row: list[float | None] = []
        for part, curve, forecasts in zip(parts, curves, self._forecasts[1], strict=True):
            figures = performance(part.time, curve, self._frequency)
            row += [figures[key] for key in PERFORMANCE]
            row += [*_scores(part, "trade"), *_scores(part, "bar"), *forecasts]
        vars(record)["bars_per_year"] = self._frequency  # the same for all, so counted once
        timing, returns = timing_test(record), curves[0].excess[1:]
        row += [
            record.value[-1],
            refused,
            doubted,
            None if timing.reason or doubted else timing.p_value,
        ]
        row += sharpe_moments(returns) if returns.std() > 0 else [None] * 4
        block = np.arange(len(returns)) * BLOCKS // len(returns)
        sums = [np.bincount(block, weights, BLOCKS) for weights in (None, returns, returns**2)]
        return np.concatenate([np.array(row, dtype=np.float64), *sums])


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of all settings. Those of a setting that failed are NaN."""

    values: Floats

    def column(self, name: str, period: str = "whole") -> Floats:
        if name in _EXTRAS:
            return self.values[:, len(PERIODS) * len(MEASURES) + _EXTRAS.index(name)]
        return self.values[:, PERIODS.index(period) * len(MEASURES) + MEASURES.index(name)]

    @property
    def blocks(self) -> Floats:
        """Shape (settings, 3, blocks): the count, sum and sum of squares of the returns."""
        return self.values[:, -3 * BLOCKS :].reshape(-1, 3, BLOCKS)

    def ranking_key(self, ranking: str, period: str = "whole") -> Floats:
        """Higher is better; minus infinity where undefined, or from under 30 bets."""
        values = self.column(ranking, period)
        values = -values if ranking.endswith(("brier", "max_drawdown")) else values
        view = "bar" if ranking in PERFORMANCE else ranking.partition("_")[0]
        enough = self.column(f"{view}_count", period) >= FEW_BETS
        doubted = self.column("in_doubt") == 1
        if (enough & ~doubted).any():  # else they keep their order, and none is called best
            enough &= ~doubted
        return np.where(enough & ~np.isnan(values), values, -np.inf)


def ranking_named(name: str, has_forecasts: bool) -> str:
    """A bare score, such as "pwa", means that of forecasts if there are any, else of trades."""
    name = str(name).replace(".", "_").replace("-", "_")
    for prefix in ("", *["forecast_"] * has_forecasts, "trade_"):
        if prefix + name in RANKINGS:
            return prefix + name
    raise unknown("ranking", name, RANKINGS)


def _scores(record: Record, view: str) -> list[float | None]:
    scores = score(bets_of(record, view))
    return [scores[key] for key in _VIEW_KEYS[view]]
