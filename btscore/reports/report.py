"""The report of one strategy's run: all that is needed to score and compare it later."""

import hashlib
import os
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

import btscore
from btscore.bets.bet_tables import VIEWS, Bets, Legs, bets_of, check_view, legs_of
from btscore.bets.doubts import (
    Doubt,
    Kind,
    as_income,
    doubt_at,
    doubts_in,
    may_be_fees,
    other_readings,
)
from btscore.bets.performance import Curve, curve_of, performance
from btscore.bets.record import Record
from btscore.bets.risk import exposures, worst_drawdowns
from btscore.bets.scores import SCORES, Scores, score, why_undefined
from btscore.bets.trades import trade_details
from btscore.data.benchmark import Benchmark
from btscore.data.clock import is_intraday, median_step, period, time_labels, trading_days
from btscore.data.rates import NO_RATE, Rate
from btscore.errors import InputError, whole_number
from btscore.reports.breakdowns import Statistics, blind_of, groups_of, statistics_of
from btscore.reports.positions import NextPosition, OpenOrder, next_positions
from btscore.reports.presentation import Plottable, doubt_kinds
from btscore.reports.real_fills import FillPair
from btscore.reports.recipe import Recipe
from btscore.reports.since_frozen import SinceFrozen, since_frozen
from btscore.reports.stress import Stress, stress_of
from btscore.reports.verdicts import SKILL, corrected_gains, judge
from btscore.reports.yardsticks import require_comparable
from btscore.stats.plausibility import implausible_bars
from btscore.stats.timing import Timing, timing_test
from btscore.storage import write_unless_other
from btscore.text import Note, listed, spreadsheet_cell

if TYPE_CHECKING:
    import pandas as pd


# The fields of `bayes.importance.Importance`, with the instrument and the dates of all forecasts.
GAIN_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("instrument", "feature", "span", "start", "end"), str),
    "forecasts": int,
    **dict.fromkeys(("gain_alone", "loss_left_out"), float | None),
    "p_value": float,
    "predicts": bool,
}


# These stay dictionaries, as users' programs read them.
class Accounting(TypedDict):
    start_value: float
    paid_in: float
    unassigned: float
    refused_orders: int
    strategies_in_account: int


class Span(TypedDict):
    start: Any  # ISO text, or None with no bars
    end: Any
    bars: int
    bars_per_year: float | None
    instruments: list[str]
    fingerprint: str


@dataclass(frozen=True, eq=False, repr=False)
class Report(Plottable):
    """One strategy's run: all that is needed to score and compare it later.

    Figures are computed from `record` when first asked for. Print a report for its verdicts.

    Attributes:
        scores: every score, under "trade", "bar" and "forecast". An undefined one is None.
        performance: `final_value`, `total_return`, `cagr`, `sharpe` and `max_drawdown`.
        statistics: further figures, such as the profit factor and the peak exposure.
        skill: the verdict on timing skill, with its evidence.
        doubts: what in the run may be unreal.
        notes: what a reader must know before trusting the numbers.
        data: the span, the instruments and a fingerprint of their prices.

    Example:
        >>> btscore.run("buy-and-hold", start="2017")
        <Report 'buy-and-hold': 2017-01-03 to 2017-03-29>
    """

    name: str
    parameters: dict[str, Any]
    costs: dict[str, str]  # commission, slippage and borrowing, in words
    cheat_on_close: bool
    cheat_on_open: bool
    accounting: Accounting  # of the whole run and account
    remarks: list[Note]  # made during the run; `notes` adds what the numbers show
    record: Record
    next_call: dict[str, Any] | None = None
    fatal_doubts: list[Doubt] = field(default_factory=list)  # these withhold every verdict
    trusted: list[str] = field(default_factory=list)  # kinds of doubt that the user overruled
    risk_free: Rate = NO_RATE
    benchmark: Benchmark | None = None
    checked: bool = False  # for look-ahead, by reruns on other futures
    searched: int = 1  # settings, of which this was picked as the best
    search_maxima: list[float] = field(
        default_factory=list
    )  # `luck_maxima` of those, or of siblings
    siblings: int = 0  # other reports that the same command made
    tries: int = 1  # known on these prices when it was made, itself included
    carried_over: bool = False  # the record's first bar is the last of the period before
    saved_bars_per_year: float | None = None  # of a format-1 report, which counted them otherwise
    feature_gains: list[dict[str, Any]] = field(default_factory=list)  # see `importance`
    open_orders: list[OpenOrder] | None = None  # after the last bar; None if not recorded
    recipe: Recipe | None = None
    real_fills: list[FillPair] | None = None  # since it was frozen, if `update` was given them
    version: str = field(default=btscore.__version__)
    _other_files = " save_bets writes its bets as .csv."

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # no caches

    @cached_property
    def _tables(self) -> dict[str, Bets]:
        return {view: bets_of(self.record, view) for view in VIEWS}

    @cached_property
    def _legs(self) -> list[Legs]:
        return legs_of(self.record)

    @cached_property
    def scores(self) -> dict[str, Scores]:
        unassigned = self.accounting["unassigned"]
        return {
            view: {**score(bets), "unassigned": None if view == "forecast" else unassigned}
            for view, bets in self._tables.items()
        }

    @property
    def blind(self) -> dict[str, Scores]:
        """By view, the return-weighted accuracy and PWA that these bets score with no skill."""
        return {view: blind_of(self, view) for view in VIEWS}

    @cached_property
    def _curve(self) -> Curve:
        """Cash removed while positions were held counts as fees, unless the user said otherwise."""
        return curve_of(as_income(self.record) if may_be_fees(self.record) else self.record)

    @cached_property
    def bars_per_year(self) -> float | None:
        return self.saved_bars_per_year or self.record.bars_per_year

    @cached_property
    def performance(self) -> dict[str, float | None]:
        """`final_value`, `total_return`, `cagr`, `sharpe` and `max_drawdown`."""
        record, accounting = self.record, self.accounting
        if not len(record):
            final = accounting["start_value"] + accounting["paid_in"]
        elif accounting["strategies_in_account"] == 1:
            final = record.value[-1]
        else:
            final = record.value_before[0] + self._curve.pnl.sum()
        rest = performance(record.time, self._curve, self.bars_per_year)
        return {"final_value": float(final), **rest}

    @cached_property
    def statistics(self) -> Statistics:
        """Further figures: volatility, Sortino ratio, profit factor, turnover and exposure."""
        return statistics_of(self)

    @property
    def return_with_interest(self) -> float:
        """The total return, had idle cash earned the short rate and borrowed cash paid it."""
        return float(np.nanprod(1 + self._curve.excess + self.record.cash_return) - 1)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """What in the run may be unreal: each with a `kind`, a `first_date` and a `count`."""
        return [*self._withholding, *self._testable]

    @cached_property
    def _testable(self) -> list[Doubt]:
        return [doubt for doubt in doubts_in(self.record) if doubt.kind not in self.trusted]

    @cached_property
    def _withholding(self) -> list[Doubt]:
        """The doubts that withhold every verdict: those found, or else that it is too good.

        A result that is too good only as it was filled has a better explanation in those fills.
        """
        if self.fatal_doubts or Kind.TOO_GOOD in self.trusted:
            return self.fatal_doubts
        bars = implausible_bars(self.record, self._timing)
        others = [other for _, other in self._readings] if len(bars) else []
        if not all(len(implausible_bars(x.record, x._timing)) for x in others):
            return []
        return doubt_at(Kind.TOO_GOOD, self.record.time, bars.tolist())

    @cached_property
    def _readings(self) -> list[tuple[list[Doubt], "Report"]]:
        """The report recomputed as if its doubts were justified, each time with those doubts."""
        return [
            (
                [doubt for doubt in self._testable if doubt.kind in kinds],
                replace(self, record=record),
            )
            for kinds, record in other_readings(self.record, {x.kind for x in self._testable})
        ]

    @cached_property
    def _memo(self) -> dict[Any, Any]:
        """What `judge` has measured on this report, and what `comparison_of` has made of it."""
        return {}

    def _amended(self, **changes: Any) -> "Report":
        """`replace` for the name, recipe, `checked` and tries, keeping all that was measured."""
        changed, outdated = replace(self, **changes), {*changes, "skill", "since_frozen"}
        vars(changed).update({k: x for k, x in vars(self).items() if k not in outdated})
        return changed

    @cached_property
    def _timing(self) -> Timing:
        """The test for timing skill, on the fills as they were made."""
        return timing_test(self.record)

    @cached_property
    def skill(self) -> dict[str, Any]:
        """The `verdict` on timing skill, with its evidence, or the `reason` that there is none."""
        [evidence] = judge(SKILL, [self])
        return vars(evidence) | {"verdict": evidence.verdict.value}

    @cached_property
    def data(self) -> Span:
        """The span, the instruments, and a fingerprint of their prices over it."""
        record = self.record
        digest = hashlib.sha256(record.time.astype("datetime64[ms]").tobytes())
        for instrument in record.instruments:
            digest.update(np.nan_to_num([instrument.open, instrument.close]).tobytes())
        first = int(self.carried_over)
        start, end = time_labels(record.time, [first, -1]) if len(record) else (None, None)
        return {
            "start": start,
            "end": end,
            "bars": len(record) - first,
            "bars_per_year": self.bars_per_year,
            "instruments": [instrument.name for instrument in record.instruments],
            "fingerprint": digest.hexdigest()[:16],
        }

    @property
    def undefined(self) -> dict[str, dict[str, str]]:
        """Why each score that is None is so, by view."""
        reasons = {
            view: {key: why_undefined(view, key, scores) for key in SCORES if scores[key] is None}
            for view, scores in self.scores.items()
        }
        reason = (
            "the account was wiped out" if self._curve.wiped_out else "too few bars with a return"
        )
        missing = [key for key, value in self.performance.items() if value is None]
        return {**reasons, "performance": dict.fromkeys(missing, reason)}

    @property
    def notes(self) -> list[Note]:
        """What a reader must know before trusting the numbers, for the report's dates."""
        from btscore.views.notes import caveats

        days = [str(time)[:10] for time in (*self.record.time[:1], *self.record.time[-1:])]

        def in_span(dates: tuple[str, ...]) -> bool:
            return not dates or not days or (dates[0] <= days[1] and days[0] <= dates[-1])

        return [*caveats(self), *(x for x in self.remarks if in_span(getattr(x, "dates", ())))]

    def between(self, start: Any = None, end: Any = None) -> "Report":
        """The report for a period. A year, month or day as `start` or `end` is included whole.

        The period's first bar counts in its return, so it runs from the close before. A position
        held then counts as a trade entered at that close, with no probability.
        """
        time = self.record.time
        first = 0 if start is None else int(np.searchsorted(time, period("start", start)[0]))
        stop = len(time)
        if end is not None:
            stop = int(np.searchsorted(time, period("end", end)[1], "right"))
        if not 0 < first < stop:
            return self._rows(first, stop)
        return replace(self._rows(first - 1, stop), carried_over=True)

    def _rows(self, first: int, stop: int) -> "Report":
        """The report from the close of bar `first` to that of the bar before `stop`."""
        if (first, stop) == (0, len(self.record)):
            return self
        return replace(
            self,
            record=self.record.between(first, stop - 1),
            next_call=self.next_call if stop == len(self.record) else None,
            open_orders=self.open_orders if stop == len(self.record) else None,
            feature_gains=self.feature_gains if stop == len(self.record) else [],
            carried_over=self.carried_over and first == 0 and stop > 1,
            saved_bars_per_year=None,
        )

    def _with_rate_and_benchmark(
        self, risk_free: Rate | None, benchmark: Benchmark | None = None
    ) -> "Report":
        """The same run over another short rate, or against another benchmark."""
        report, time = self, self.record.time
        if risk_free is not None:
            record = replace(self.record, cash_return=risk_free.earned(time))
            report = replace(report, record=record, risk_free=risk_free.over(time))
        if benchmark is not None:
            require_comparable(benchmark, self.record)
            report = replace(report, benchmark=benchmark.over(time))
        return report

    def _bet_columns(self, view: str) -> dict[str, Any]:
        check_view(view)
        bets, record = self._tables[view], self.record
        names = np.array([*(item.name for item in record.instruments), "several"], dtype=object)
        columns = {
            "opened": record.time[bets.opened],
            "closed": record.time[bets.closed],
            "instrument": names[bets.instrument],
            "side": bets.side,
            "pnl": bets.pnl,
            "account_return": bets.account_return,
            "probability": bets.probability,
            "hit": bets.hit,
            "size": bets.size,
            "is_open": bets.is_open,
        }
        if view == "forecast":
            columns["p_up"] = np.where(bets.side < 0, 1 - bets.probability, bets.probability)
        return columns

    def bets(self, view: str = "trade") -> "pd.DataFrame":
        """One row per bet of that view."""
        import pandas as pd

        return pd.DataFrame(self._bet_columns(view))

    @cached_property
    def _trade_columns(self) -> dict[str, Any]:
        bets, columns = self._tables["trade"], self._bet_columns("trade")
        legs: dict[int, dict[str, None]] = {}
        for part in self._legs:
            for row in part.trades[bets.instrument[part.trades] < 0].tolist():
                legs.setdefault(row, {})[part.position.name] = None
        columns["instrument"][list(legs)] = [listed(names, 40) for names in legs.values()]
        return columns | {"bars": bets.closed - bets.opened} | trade_details(self._legs, len(bets))

    def trades(self) -> "pd.DataFrame":
        """`bets("trade")` with each trade's prices, costs, and largest moves against and for it.

        Returns:
            A row for each trade. docs/digging.md explains the columns. Moves start from the first
            fill, as against its average price a trade that averaged down would seem to have been
            ahead. Of a bar with a fill inside it, only the part that was certainly held counts. A
            reversal's commission is split by size.

        Example:
            >>> import btscore
            >>> report = btscore.run("bayes", start="2016")
            >>> worst = report.trades().nsmallest(1, "pnl").iloc[0]
            >>> bool(worst["largest_move_against"] < 0 <= worst["largest_move_in_favour"])
            True
        """
        return self._frame(self._trade_columns)

    def by(self, key: Any, view: str = "trade") -> "pd.DataFrame":
        """The scores and the P&L of each group of bets. Counts and P&L add up to the report's.

        Args:
            key: "year", "month", "side", "instrument", "confidence", or a Series of labels, each
                of which holds from its date until the next.
            view: the bets to score: "trade", "bar" or "forecast".

        Returns:
            A row for each group. A bet is scored in the period in which it opened, while a
            period's `pnl` and `return` are what the account made during it. An instrument's `pnl`
            includes its legs of spreads. Forecasts have no `pnl` by side or confidence.

        Raises:
            InputError: the key or the view is unknown.

        Example:
            >>> import btscore
            >>> report = btscore.run("bayes", start="2016")
            >>> report.by("year").index.tolist()
            [2016, 2017]
        """
        groups = groups_of(self, key, view)
        name = key if isinstance(key, str) else key.name
        return self._frame(groups.columns, groups.labels).rename_axis([name])

    def drawdowns(self, count: int = 5) -> "pd.DataFrame":
        """The deepest falls from a high: `peak`, `trough`, `recovered` or NaT, and `depth`."""
        falls = worst_drawdowns(self._curve, whole_number("count", count, 1))
        time = np.append(self.record.time, np.datetime64("NaT", "s"))
        bars = {key: [getattr(x, key) for x in falls] for key in ("peak", "trough", "recovered")}
        dates = {key: time[[-1 if x is None else x for x in own]] for key, own in bars.items()}
        return self._frame(dates | {"depth": [fall.depth for fall in falls]})

    def holdings(self) -> "pd.DataFrame":
        """Each instrument's share of the account at each close, negative for a short."""
        import pandas as pd

        names = [item.name for item in self.record.instruments]
        return pd.DataFrame(exposures(self.record, self._curve).T, self.record.time, names)

    @property
    def next_positions(self) -> list[NextPosition]:
        """What to hold next: for each instrument, its position, its orders and its P(up)."""
        return next_positions(self)

    @cached_property
    def since_frozen(self) -> SinceFrozen | None:
        """In an updated report, the `verdict` on the bars after its first run, and their scores."""
        return since_frozen(self)

    def stress(self) -> Stress:
        """Whether the result would survive higher costs, later fills and less luck, with no rerun.

        Returns:
            The break-even cost, and the return and Sharpe ratio of each scenario. Print it.

        Example:
            >>> import btscore
            >>> report = btscore.run("bayes", start="2016")
            >>> stress = report.stress()
            >>> stress.as_run.sharpe == report.performance["sharpe"], stress.first_half.end[:4]
            (True, '2016')
        """
        return stress_of(self)

    def _frame(self, columns: dict[str, Any], index: Any = None) -> "pd.DataFrame":
        """A frame of results, with the kinds of doubt beside each row."""
        import pandas as pd

        return pd.DataFrame(columns, index).assign(doubts=doubt_kinds(self.doubts))

    def returns(self, *, daily: bool = True) -> "pd.Series":
        """The returns after costs, as quantstats and empyrical take them.

        Args:
            daily: compound intraday bars to one return a trading day, which those libraries
                assume. Weekend hours of a session that runs over midnight join the nearest
                weekday. False gives the return of each bar.

        Returns:
            A dated Series. `attrs["doubts"]` has the report's doubts in words, if there are any.
        """
        import pandas as pd

        index = pd.DatetimeIndex(self.record.time.astype("datetime64[ns]"))
        returns = pd.Series(self._curve.returns, index, name=self.name)
        returns = returns.iloc[self._curve.first_return :].dropna()
        if daily and is_intraday(median_step(self.record.time)):
            days = trading_days(returns.index.to_numpy()).astype("datetime64[ns]")
            returns = (1 + returns).groupby(days).prod() - 1
        if self.doubts:
            returns.attrs["doubts"] = list(map(str, self.doubts))
        return returns

    def importance(self) -> "pd.DataFrame":
        """What each feature of a `BayesStrategy` added to the base rate, over all its forecasts.

        Returns:
            A row for each instrument, feature and span. Go by `predicts`, which allows for how
            many there are. It is empty for other strategies, and for models that are not naive.

        Example:
            >>> import btscore
            >>> table = btscore.run("bayes", start="2017").importance()
            >>> len(table), int(table["predicts"].sum())
            (12, 0)
        """
        import pandas as pd

        rows = corrected_gains(self.feature_gains, self.tries)
        return pd.DataFrame(rows, columns=list(GAIN_COLUMNS)).astype({"predicts": bool})

    def save_bets(
        self, path: str | os.PathLike[str], view: str = "trade", *, overwrite: bool = False
    ) -> Path:
        """Write the bets of that view as CSV. A name that looks like a formula gets a quote."""
        path, bets = Path(path).expanduser(), self.bets(view)
        if path.suffix.lower() not in (".csv", ".txt"):
            raise InputError(f"save_bets writes CSV, so name the file .csv, not {path.name!r}.")
        cells = {name: spreadsheet_cell(name) for name in bets["instrument"].unique()}
        table = bets.assign(instrument=bets["instrument"].map(cells)).to_csv(index=False)
        return write_unless_other(path, table.encode(), overwrite)

    def __repr__(self) -> str:
        return f"<Report {self.name!r}: {self.data['start']} to {self.data['end']}>"
