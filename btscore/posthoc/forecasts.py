"""Score a table of dated probabilities, and trade it as `BayesStrategy` trades its own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btscore._backtrader import parameters_of
from btscore.analyzers.strategy_log import Settings
from btscore.arrays import Floats
from btscore.bets.doubts import Kind, doubt_at
from btscore.data.clock import stamp
from btscore.data.market import Market
from btscore.data.readers.forecasts import forecasts_of
from btscore.data.readers.rows import DatedRows
from btscore.errors import DataError, unknown, whole_number
from btscore.posthoc.matching import (
    bars_holding,
    bars_knowing,
    markets_of,
    matched,
    on_clock_of,
    rows_of,
    zone_notes,
)
from btscore.posthoc.misdating import misdated_bars
from btscore.reports.report import Report
from btscore.running.backtest import backtest
from btscore.running.loading import StrategySpec
from btscore.running.perturbations import cut_off
from btscore.strategies import sizing
from btscore.strategies.account import ACCOUNT_KEYS, Account
from btscore.strategies.base import WeightStrategy
from btscore.strategies.signals import Model
from btscore.text import Note, counted, data_note

_RULE = (
    "Each forecast is taken as known after the close of its date, and is traded at the next open. "
    "They come from a table, so look-ahead in how they were made cannot be checked."
)


def score_forecasts(
    p_up: Any,
    market: Any,
    *,
    horizon: int = 1,
    trust_dates: bool = False,
    keep: str | None = None,
    name: str | None = None,
    risk_free: Any = None,
    benchmark: Any = None,
    **trading: Any,
) -> Report:
    """Score probabilities that were made elsewhere, and trade them with btscore's sizing and costs.

    A row's date says when it was known: after that bar's close. It is a forecast of the move from
    the next open to the open `horizon` bars later, and its bet runs for as long.

    Args:
        p_up: probabilities of a rise, in a dated Series, a DataFrame or a file. For several
            instruments, give a column for each, or a row for each with a column of their names.
        market: the prices: a `Market`, a frame, a list of them, or a `Portfolio`.
        horizon: how many bars each forecast spans.
        trust_dates: do not doubt forecasts that fit the move just passed far better than the next.
        keep: "first" or "last", to settle rows that give different values for one time.
        name: of the report. By default the file's, or "forecasts".
        risk_free, benchmark: as for `Scorecard`.
        **trading: `cash`, `commission`, `slippage` and `borrowing`, and the parameters of sizing
            that `BayesStrategy` takes, such as `long_only`.

    Returns:
        An ordinary report, from the first forecast to the end of the last.

    Raises:
        DataError: a value is no probability, or the table does not fit the prices.

    Example:
        >>> closes = pd.Series([50.0, 51, 53, 52], pd.bdate_range("2024-01-08", periods=4))
        >>> p_up = pd.Series([0.7, 0.6], closes.index[:2])
        >>> score_forecasts(p_up, closes).bets("forecast")["hit"].tolist()
        [True, False]
    """
    for key in trading:
        if key not in (known := (*ACCOUNT_KEYS, *sizing.DEFAULTS)):
            raise unknown("option of score_forecasts:", key, known)
    horizon = whole_number("horizon", horizon, 1)
    account = Account(**{key: trading.pop(key) for key in ACCOUNT_KEYS if key in trading})
    settings, markets = Settings.of(risk_free, benchmark), markets_of(market)
    rows = rows_of(p_up, "forecasts")
    columns = forecasts_of(rows, keep)
    places = matched(list(columns), markets, rows.source)
    if len(set(places)) < len(places):
        raise DataError(f"{rows.source} names one instrument twice. Keep one of its columns.")
    given = {
        at: _on_bars(x, markets[at], rows) for at, x in zip(places, columns.values(), strict=True)
    }
    given = {at: values for at, values in given.items() if not np.isnan(values).all()}
    if not given:
        index = markets[0].prices.index
        raise DataError(
            f"{rows.source} has no forecast within the prices, which run from {stamp(index[0])} "
            f"to {stamp(index[-1])}."
        )
    report = _traded(given, markets, horizon, trading, account, settings)
    suspect = [] if trust_dates else misdated_bars(report.record)
    read = [*rows.notes, *zone_notes(markets, rows.times, rows.source)]
    return replace(
        report,
        name=rows.name if name is None else str(name),
        parameters={"horizon": horizon, **vars(sizing.Sizing(**trading))},
        remarks=[Note(_RULE), *dict.fromkeys(map(data_note, read)), *report.remarks],
        fatal_doubts=[*report.fatal_doubts, *doubt_at(Kind.MISDATED, report.record.time, suspect)],
        checked=False,
    )


def _on_bars(stated: pd.Series, market: Market, rows: DatedRows) -> Floats:
    """The latest forecast that was known after each of the market's bars; NaN for none."""
    p_up, times = np.full(len(market.prices), np.nan), on_clock_of(market, stated.index)
    bar = bars_knowing(market, times)
    inside = bar >= 0
    latest = inside & (bar != np.append(bar[1:], -1))
    p_up[bar[latest]] = stated.to_numpy()[latest]
    for flags, fate in (
        (~inside, "outside its prices, left out"),
        (inside & (bars_holding(market, times) < 0), "with no bar, used at its next open"),
        (inside & ~latest, "replaced by a later one before its next open"),
    ):
        if flags.any():
            first = stamp(times[flags][0])
            rows.note(f"{counted(flags.sum(), 'forecast')} of {market.name} {fate} (from {first})")
    return p_up


def _traded(
    given: dict[int, Floats],
    markets: list[Market],
    horizon: int,
    trading: dict[str, Any],
    account: Account,
    settings: Settings,
) -> Report:
    if len(given) > 1:
        raise DataError("Forecasts are traded in one instrument at a time.")
    [(place, p_up)] = given.items()
    market, stated = markets[place], np.flatnonzero(~np.isnan(p_up))
    market = cut_off(market, min(stated[-1] + horizon + 1, len(p_up) - 1))
    market.require_settled_splits(stated[0])
    parameters = {"p_up": p_up[: len(market.prices)], "horizon": horizon, **trading}
    return backtest(StrategySpec("forecasts", _Given, parameters), market, account, settings)


class _Given(WeightStrategy):
    params: Any = (("p_up", None), ("horizon", 1), *sizing.DEFAULTS.items())

    def __init__(self) -> None:
        super().__init__()
        self._rule, p_up = sizing.Sizing.of(parameters_of(self)), self.p.p_up
        weights = Model(horizon=self.p.horizon).weights(self.data.market, p_up, self._rule)
        running = pd.Series(weights).where(~np.isnan(p_up))
        running = running.ffill(limit=self.p.horizon - 1) if self.p.horizon > 1 else running
        self._weights = running.fillna(0).tolist()
        self._log.features = set()

    def note_start(self) -> None:
        """Its report starts with its first forecast instead."""

    def decide(self, now: float) -> None:
        row = len(self) - 1
        if not np.isnan(self.p.p_up[row]):
            self._log.state(0, self.p.p_up[row], self.p.horizon)
        self.move_to(self._weights[row], self._rule.band, self._rule.whole_units)
