"""Backtest strategies on one market, each in its own account and all over the same dates."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btscore.analyzers.scorecard import Scorecard
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.reports.report import Report
from btscore.running.entries import Entry
from btscore.running.futures import cut_off
from btscore.strategies.account import Account
from btscore.strategies.base import date_number
from btscore.strategies.bayes import BayesStrategy
from btscore.strategies.costs import set_costs
from btscore.strategies.signals import UnsuitedError


def run_together(
    entries: Sequence[Entry],
    market: Market,
    account: Account,
    *,
    start: Any = None,
    p_up: str | None = None,
    skip_unsuited: bool = False,
) -> tuple[list[Report], list[str]]:
    """The reports, and why any strategy was left out. All start when the slowest can."""
    reports: dict[int, Report] = {}
    skipped: dict[str, list[str]] = {}
    start = first_bar(market, start)
    # A model's warm-up is usually the longest: learning it first saves running the others twice.
    waiting = sorted(range(len(entries)), key=lambda i: entries[i].strategy is not BayesStrategy)
    while waiting:
        index = waiting.pop(0)
        try:
            report = backtest(entries[index], market, account, start=start, p_up=p_up)
        except UnsuitedError as error:
            if not skip_unsuited:
                raise
            skipped.setdefault(str(error), []).append(entries[index].name)
            continue
        if len(report.record) and report.record.time[0] > start:
            start = report.record.time[0]
            waiting.extend(reports)
            reports.clear()
        reports[index] = report
    reasons = [f"Left out {' and '.join(names)}: {why}" for why, names in skipped.items()]
    return [reports[index] for index in sorted(reports)], reasons


def backtest(
    entry: Entry, market: Market, account: Account, *, start: Any = None, p_up: str | None = None
) -> Report:
    """One strategy's report. Bars before `start` warm it up, but it cannot trade on them."""
    start = first_bar(market, start)
    report, turned_away = _run(entry, market, account, start, p_up)
    remarks = []
    if turned_away and not report.scores["trade"]["count"]:  # it orders once and never again
        sleeper = replace(entry, strategy=_asleep_until(entry.strategy, date_number(start)))
        report, _ = _run(sleeper, market, account, start, p_up)
    elif turned_away:
        remarks = [
            f"{turned_away:,} orders made before the first trading date were rejected. "
            "A strategy that tracks its position itself must notice that in notify_order."
        ]
    time = report.record.time  # holds dates alone where there is one bar a day
    unit = "D" if (time == time.astype("datetime64[D]")).all() else "ms"
    report = report.between(start.astype(f"datetime64[{unit}]"))
    return replace(report, name=entry.name, remarks=remarks + report.remarks)


def _run(
    entry: Entry, market: Market, account: Account, start: np.datetime64, p_up: str | None
) -> tuple[Report, int]:
    built_in = entry.is_built_in
    parameters = dict(entry.parameters)
    if built_in and start > market.prices.index[0]:
        parameters.setdefault("start", str(pd.Timestamp(start)).removesuffix(" 00:00:00"))
    # Users' strategies may read the standard observers.
    cerebro = cerebro_for(market, account, stdstats=not built_in, start=date_number(start))
    cerebro.addstrategy(entry.strategy, **parameters)
    cerebro.addanalyzer(Scorecard, p_up=None if built_in else p_up, _name="btscore")
    with rare_collections():
        strategies = cerebro.run()
    if not strategies:
        raise InputError(f"{entry.name} skipped itself with these parameters.")
    return strategies[0].analyzers.btscore.report(), cerebro.broker.turned_away


def first_usable_row(entry: Entry, market: Market, account: Account) -> int:
    """The row on which a strategy's indicators have warmed up, found without running it."""
    cerebro = cerebro_for(market, account, stdstats=False)
    cerebro.addstrategy(entry.strategy, **entry.parameters)
    cerebro.addanalyzer(_StopAtOnce)
    with suppress(_Stopped):
        cerebro.run()
    return max(cerebro.runningstrats[0]._minperiods) - 1


class _Stopped(Exception):
    pass


class _StopAtOnce(bt.Analyzer):
    def start(self) -> None:
        raise _Stopped


def cerebro_for(market: Market, account: Account, *, stdstats: bool, start: float = 0.0) -> Any:
    cerebro = bt.Cerebro(stdstats=stdstats)
    cerebro.broker = _Broker(cash=account.cash, start=start)
    set_costs(
        cerebro,
        commission=account.commission,
        slippage=account.slippage,
        borrowing=account.borrowing,
    )
    # Strategies written for PandasData find their frame under `dataname`.
    cerebro.adddata(market.feed(dataname=market.prices.copy(deep=False)))
    return cerebro


def first_bar(market: Market, start: Any) -> np.datetime64:
    """The time of the first bar at or after `start`."""
    index = market.prices.index
    row = 0 if start is None else index.searchsorted(_timestamp("start", start))
    if row == len(index):
        raise InputError(f"The start, {start}, is after the last bar, {index[-1]:%Y-%m-%d}.")
    return index[row].to_datetime64()


def until(market: Market, end: Any) -> Market:
    """The market up to `end`. A date includes the whole of that day."""
    if end is None:
        return market
    last, index = _timestamp("end", end), market.prices.index
    rows = int(((index.normalize() if last == last.normalize() else index) <= last).sum())
    if not rows:
        raise InputError(f"The end, {end}, is before the first bar, {index[0]:%Y-%m-%d}.")
    return cut_off(market, rows - 1)


def _timestamp(name: str, date: Any) -> pd.Timestamp:
    try:
        return pd.to_datetime(date, format="ISO8601").tz_localize(None)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"The {name} must be a date such as 2010-01-31, not {date!r}.") from None


class _Broker(bt.brokers.BackBroker):
    """Rejects orders made before the first trading date."""

    params = (("start", 0.0),)
    turned_away = 0

    def submit(self, order: Any, check: bool = True) -> Any:
        if order.created.dt >= self.p.start - 1e-8:  # a report's times are to the millisecond
            return super().submit(order, check)
        self.turned_away += 1
        order.addinfo(before_start=True)
        order.reject()
        self.notify(order)
        return order


def _asleep_until(strategy: Any, start: float) -> Any:
    """The strategy with Backtrader's warm-up period lengthened to reach `start`."""

    class Sleeper(strategy):
        def _periodset(self) -> None:
            super()._periodset()
            bars = int(np.searchsorted(self.data.datetime.array, start - 1e-8)) + 1
            self._minperiods[0] = max(self._minperiods[0], bars)

    return Sleeper


@contextmanager
def rare_collections() -> Iterator[None]:
    """Backtrader keeps every order, so frequent collections walk them all and free nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
