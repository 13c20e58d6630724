"""What a sweep keeps of each setting: one row of named numbers, computed as for a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from btscore.arrays import Floats
from btscore.bets.bet_tables import VIEWS, Bets, bets_of
from btscore.bets.performance import Curve, curve_of, performance, sharpe_ratio
from btscore.bets.record import Record, Rows
from btscore.bets.scores import SCORES, score
from btscore.data.benchmark import Benchmark
from btscore.errors import unknown
from btscore.reports import yardsticks
from btscore.search.folds import Fold, bar_at
from btscore.stats.sharpe import BLOCKS, block_sums, sharpe_moments
from btscore.stats.timing import FEW_BETS, Timing

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Measure:
    """A column of the table: the `key` of a figure, and the view whose bets are behind it."""

    key: str
    view: str = "bar"
    lower_is_better: bool = False


@dataclass(frozen=True, eq=False)
class Run:
    """One setting's run. Successive runs with one `forecasts_key` have the same forecasts."""

    number: int
    record: Record
    timing: Timing
    refused: int
    in_doubt: bool = False
    forecasts_key: object = None


_PERFORMANCE = {key: Measure(key) for key in ("sharpe", "total_return", "cagr")}
_PERFORMANCE["max_drawdown"] = Measure("max_drawdown", lower_is_better=True)
MEASURES = _PERFORMANCE | {
    f"{view}_{key}": Measure(key, view, key in SCORES and SCORES[key].lower_is_better)
    for view in VIEWS
    for key in ("count", *(key for key, item in SCORES.items() if view in item.views))
}
RANKINGS = tuple(name for name, measure in MEASURES.items() if measure.key != "count")
BASELINES = ("always_long", "base_rate")


def baselines_of(name: str) -> tuple[str, ...]:
    """Which baselines a measure has: the same as in a comparison."""
    measure = MEASURES[name]
    if measure.key not in SCORES:
        return ()
    if not SCORES[measure.key].is_hit_rate:
        return BASELINES[1:]
    return BASELINES if measure.view == "forecast" else BASELINES[:1]


def _columns(*views: str) -> list[str]:
    """The measures, and the baselines of those views."""
    named = [name for name in MEASURES if MEASURES[name].view in views]
    return [*MEASURES, *(f"{name}_{kind}" for name in named for kind in baselines_of(name))]


_HOLDING = [f"{name}_holding" for name in ("sharpe", "total_return")]
COLUMNS = {
    "whole": [*_columns("forecast"), *_HOLDING],
    "earlier": _columns("forecast"),
    "later": [*_columns(*VIEWS), *_HOLDING],
}


def empty_rows(count: int, rankings: Sequence[str] = (), folds: int = 0) -> Rows:
    """Rows of NaN, as those of settings that failed stay."""
    row = np.dtype(
        [
            *((period, [(x, np.float64) for x in names]) for period, names in COLUMNS.items()),
            *((name, np.float64) for name in ("final_value", "refused_orders", "skill_p_value")),
            ("in_doubt", np.float64),
            ("moments", np.float64, 4),  # as `sharpe_moments` gives them
            ("blocks", np.float64, (3, BLOCKS)),  # the count, sum and sum of squares of returns
            *((f"folds_{name}", np.float64, (folds,)) for name in rankings),  # ranking keys
        ]
    )
    return np.full(count * row.itemsize // 8, np.nan).view(row)


class Measurer:
    """Measures runs on one calendar: whole, on either side of `split`, and before each fold."""

    def __init__(
        self,
        record: Record,
        split: np.datetime64,
        benchmark: Benchmark | None,
        rankings: Sequence[str],
        folds: Sequence[Fold],
    ) -> None:
        self._time = time = record.time
        self._split, self._frequency = bar_at(time, split), record.bars_per_year
        self._benchmark, self._rankings = benchmark, rankings
        self._windows = [(bar_at(time, fold.since), bar_at(time, fold.cut)) for fold in folds]
        # Of each window alone, so that later bars can change no choice.
        self._frequencies = [record.between(*window).bars_per_year for window in self._windows]
        self._forecasts_key: object = None
        self._stated: dict[tuple[int, int], Figures] = {}

    def suits(self, record: Record) -> bool:
        return np.array_equal(self._time, record.time)

    def row(self, run: Run) -> Rows:
        if run.forecasts_key is None or run.forecasts_key != self._forecasts_key:
            self._forecasts_key, self._stated = run.forecasts_key, {}
        record, last = run.record, len(run.record) - 1
        row, whole = empty_rows(1, self._rankings, len(self._windows)), curve_of(record)
        spans = (0, last), (0, self._split), (self._split, last)
        for (period, names), span in zip(COLUMNS.items(), spans, strict=True):
            part = record if period == "whole" else record.between(*span)
            curve = whole if period == "whole" else curve_of(part)
            figures = performance(part.time, curve, self._frequency) | self._forecasts(record, span)
            for view in ("trade", "bar"):
                figures |= _scores(part, view, with_baselines=period == "later")
            if period != "earlier":
                figures |= holding_figures(part, self._benchmark, self._frequency)
            row[period] = tuple(figures[name] for name in names)
        row["final_value"], row["refused_orders"] = record.value[-1], run.refused
        row["in_doubt"], returns = run.in_doubt, whole.excess[1:]
        row["skill_p_value"] = None if run.timing.reason or run.in_doubt else run.timing.p_value
        row["moments"] = sharpe_moments(returns) if returns.std() > 0 else np.nan
        row["blocks"] = block_sums(returns)
        for ranking in self._rankings:
            row[f"folds_{ranking}"] = self._fold_keys(record, whole, ranking)
        return row

    def _forecasts(self, record: Record, span: tuple[int, int]) -> Figures:
        if not any(len(instrument.forecasts) for instrument in record.instruments):
            return _NO_FORECASTS
        if span not in self._stated:
            self._stated[span] = _scores(record.between(*span), "forecast", with_baselines=True)
        return self._stated[span]

    def _fold_keys(self, record: Record, curve: Curve, ranking: str) -> Floats:
        """The setting's `ranking_key` in each training window."""
        view, found = MEASURES[ranking].view, []
        in_market = bets_of(record, "bar").opened
        for (first, last), frequency in zip(self._windows, self._frequencies, strict=True):
            if last == len(record) - 1 or not (record.value[: last + 1] > 0).all():  # it is over
                found.append(dict.fromkeys(COLUMNS["earlier"]))
            elif view == "forecast":
                found.append(self._forecasts(record, (first, last)))
            elif ranking not in _PERFORMANCE:
                found.append(_scores(record.between(first, last), view, with_baselines=False))
            else:  # slices of the curve cost far less than a record of the window
                bars = slice(first, last + 1)
                growth = curve.growth[bars] / curve.growth[first]
                series = {"returns": curve.returns[bars], "excess": curve.excess[bars]}
                part = replace(curve, **series, growth=growth, first_return=1)
                count = np.ptp(np.searchsorted(in_market, [first, last], "right"))
                found.append(performance(record.time[bars], part, frequency) | {"bar_count": count})
        names = [ranking, f"{view}_count", *(f"{ranking}_{x}" for x in baselines_of(ranking))]
        return _key({x: np.array([item.get(x) for item in found], float) for x in names}, ranking)


def holding_figures(record: Record, benchmark: Benchmark | None, frequency: Any) -> Figures:
    """The Sharpe ratio and return of holding, or of the benchmark."""
    if (holding := yardsticks.holding_of(record, benchmark)) is None:
        return dict.fromkeys(_HOLDING)
    figures = sharpe_ratio(holding.excess, frequency), float(np.prod(1 + holding.returns) - 1)
    return dict(zip(_HOLDING, figures, strict=True))


def baseline_figures(record: Record, view: str, bets: Bets, own: Figures) -> Figures:
    """What always being long and the base rate score on the same bets, by column.

    A running base rate pays for learning, most at long horizons. So for a loss, the best constant
    in hindsight stands in for it where that does better.
    """
    long = yardsticks.always_long(record, view, bets)
    found = {"always_long": own if long is bets else score(long), "base_rate": dict.fromkeys(own)}
    if own["count_with_probability"]:
        found["base_rate"] = running = score(yardsticks.base_rate(record, view, bets))
        for key, value in score(yardsticks.hindsight_rate(record, view, bets)).items():
            if key in SCORES and not SCORES[key].is_hit_rate and value is not None:
                better = min if SCORES[key].lower_is_better else max
                running[key] = better(value, running[key] or value)
    return {f"{name}_{kind}": found[kind][key] for name, kind, key in _WITH_BASELINES[view]}


_WITH_BASELINES = {
    view: [
        (name, kind, x.key)
        for name, x in MEASURES.items()
        if x.view == view
        for kind in baselines_of(name)
    ]
    for view in VIEWS
}
_NO_FORECASTS: Figures = {
    name: 0 if name == "forecast_count" else None
    for name in COLUMNS["whole"]
    if name.startswith("forecast_")
}


def _scores(record: Record, view: str, *, with_baselines: bool) -> Figures:
    own = score(bets := bets_of(record, view))
    figures = {f"{view}_{key}": value for key, value in own.items()}
    return figures | baseline_figures(record, view, bets, own) if with_baselines else figures


def gain(figures: Rows | Mapping[str, Floats], ranking: str) -> Floats:
    """How far a score of forecasts is better than the better of its baselines."""
    side = -1 if MEASURES[ranking].lower_is_better else 1
    rivals = [side * figures[f"{ranking}_{kind}"] for kind in baselines_of(ranking)]
    return side * figures[ranking] - np.fmax.reduce(rivals)


def _key(figures: Rows | Mapping[str, Floats], ranking: str) -> Floats:
    measure = MEASURES[ranking]
    values = -figures[ranking] if measure.lower_is_better else figures[ranking]
    if measure.view == "forecast":  # or the longest horizon would win, as markets mostly rise
        values = gain(figures, ranking)
    enough = figures[f"{measure.view}_count"] >= FEW_BETS
    return np.where(enough & ~np.isnan(values), values, -np.inf)


def ranking_key(rows: Rows, ranking: str, period: str = "whole") -> Floats:
    """Higher is better; minus infinity where undefined, in doubt, or from under 30 bets."""
    return np.where(rows["in_doubt"] == 1, -np.inf, _key(rows[period], ranking))


def ranked(rows: Rows, ranking: str) -> Any:
    """The numbers of the settings: best first, then those in doubt, the unranked and the failed."""
    regardless = _key(rows["whole"], ranking)
    return np.lexsort((np.isnan(rows["final_value"]), -regardless, -ranking_key(rows, ranking)))


def has_score(rows: Rows, ranking: str) -> bool:
    return bool(np.isfinite(_key(rows["whole"], ranking)).any())


def ranking_named(name: str, has_forecasts: bool) -> str:
    """A bare score, such as "pwa", means that of forecasts if there are any, else of trades."""
    name = str(name).replace(".", "_").replace("-", "_")
    for prefix in ("", "forecast_", "trade_") if has_forecasts else ("", "trade_"):
        if prefix + name in RANKINGS:
            return prefix + name
    raise unknown("ranking", name, RANKINGS)
