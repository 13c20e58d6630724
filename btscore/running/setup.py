"""A Cerebro for one strategy on one market, and the dates it may trade on."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import backtrader as bt
import numpy as np

from btscore._backtrader import require_internals, warm_up_periods
from btscore.data.clock import period
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.running.broker import Broker
from btscore.running.loading import StrategySpec
from btscore.running.perturbations import cut_off
from btscore.strategies.account import Account
from btscore.strategies.costs import set_costs
from btscore.strategies.signals import UnsuitedError


def cerebro_for(
    spec: StrategySpec, market: Market, account: Account, *, start_row: int = 0, wake_row: int = 0
) -> Any:
    """Orders before `start_row` are rejected, and `next` is not called before `wake_row`."""
    strategy = spec.fresh_class()
    cerebro = bt.Cerebro(
        stdstats=not spec.is_built_in,  # users' strategies may read the standard observers
        cheat_on_open=strategy.next_open is not bt.Strategy.next_open,
    )
    cerebro.broker = Broker(cash=account.cash, start_row=start_row)
    set_costs(
        cerebro,
        commission=account.commission,
        slippage=account.slippage,
        borrowing=account.borrowing,
    )
    # Strategies written for PandasData find their frame under `dataname`.
    cerebro.adddata(
        market.feed(dataname=market.prices.copy(deep=False), extra_lines=not spec.is_built_in)
    )
    cerebro.addstrategy(strategy, **spec.keywords)
    cerebro.addanalyzer(_WarmUp, name=spec.name, wake_row=wake_row)
    return cerebro


def first_row(market: Market, start: Any) -> int:
    """The first row at or after `start`."""
    index = market.prices.index
    row = 0 if start is None else int(index.searchsorted(period("start", start)[0]))
    if row == len(index):
        raise InputError(f"The start, {start}, is after the last bar, {index[-1]:%Y-%m-%d}.")
    return row


def time_of(market: Market, row: int) -> np.datetime64:
    return market.prices.index[row].to_datetime64()


def until(market: Market, end: Any) -> Market:
    """The market up to `end`. A year, month or day is included whole."""
    if end is None:
        return market
    index = market.prices.index
    rows = int(index.searchsorted(period("end", end)[1], side="right"))
    if not rows:
        raise InputError(f"The end, {end}, is before the first bar, {index[0]:%Y-%m-%d}.")
    return cut_off(market, rows - 1)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Backtrader keeps every order, so frequent collections walk them all and free nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _WarmUp(bt.Analyzer):
    """Checks, and may lengthen, the warm-up period that Backtrader has just worked out."""

    params = (("name", ""), ("wake_row", 0))

    def start(self) -> None:
        require_internals(self.strategy.cerebro)
        periods, bars = warm_up_periods(self.strategy), self.data.buflen()
        if periods[0] > bars:
            raise UnsuitedError(
                f"The indicators of {self.p.name} need {periods[0]:,} bars; the data has {bars:,}."
            )
        periods[0] = max(periods[0], self.p.wake_row + 1)
