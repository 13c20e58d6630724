"""Backtest strategies on one market, each in its own account and all over the same dates."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import backtrader as bt
import numpy as np

from btscore._backtrader import running_strategies, warm_up_periods
from btscore.analyzers.scorecard import Scorecard
from btscore.analyzers.strategy_log import Settings
from btscore.data.clock import time_labels, time_unit
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.reports.report import Report
from btscore.running.loading import StrategySpec, exit_as_failure
from btscore.running.setup import cerebro_for, first_row, rare_collections, time_of
from btscore.running.vetting import checked, vetted
from btscore.strategies.account import Account
from btscore.strategies.bayes import BayesStrategy
from btscore.strategies.signals import Model, UnsuitedError
from btscore.text import Note

_MOST_REHEARSALS = 12


@exit_as_failure()
def run_together(
    specs: Sequence[StrategySpec],
    market: Market,
    account: Account,
    settings: Settings,
    *,
    folder: Path | None = None,
    skip_unsuited: bool = False,
) -> tuple[list[Report], list[str]]:
    """The reports, and why any strategy was left out. All start when the slowest can.

    One that would be praised is first checked for look-ahead, and against the tries in `folder`.
    """
    row, suited, skipped = first_row(market, settings.start), [], dict[str, list[str]]()
    market.require_settled_splits(row)
    for spec in specs:
        try:
            row = max(row, ready_row(spec, market, account)) if len(specs) > 1 else row
            suited.append(spec)
        except UnsuitedError as error:
            if not skip_unsuited:
                raise
            skipped.setdefault(str(error), []).append(spec.name)
    start = time_of(market, row)
    reports = [backtest(spec, market, account, settings, start=start) for spec in suited]
    reports = vetted(reports, folder, lambda at, x: checked(x, suited[at], market, account))
    return reports, [f"Left out {' and '.join(names)}: {why}" for why, names in skipped.items()]


def backtest(
    spec: StrategySpec,
    market: Market,
    account: Account,
    settings: Settings | None = None,
    *,
    start: Any = None,
) -> Report:
    """One strategy's report. Bars before `start` warm it up, but it cannot trade on them."""
    row, wake_row, index = first_row(market, start), 0, market.prices.index.to_numpy()
    if row and spec.is_built_in:
        spec = replace(spec, parameters={"start": time_labels(index, [row])[0]} | spec.parameters)
    elif row:
        wake_row = _wake_row(spec, market, account, row)
    cerebro = cerebro_for(spec, market, account, start_row=row, wake_row=wake_row)
    cerebro.addanalyzer(
        Scorecard, _name="btscore", **spec.scorecard_options, **vars(settings or Settings())
    )
    with rare_collections():
        strategies = cerebro.run()
    if not strategies:
        raise InputError(f"{spec.name} skipped itself with these parameters.")
    report, remarks = strategies[0].analyzers.btscore.report(), []
    if wake_row:
        date = time_labels(index, [wake_row])[0]
        remarks.append(
            f"Its next() was first called on {date}, or it would have ordered too early."
        )
    if turned_away := cerebro.broker.turned_away:
        remarks.append(f"{turned_away:,} orders made before the first trading date were rejected.")
    unit = time_unit(report.record.time)  # days, where there is one bar a day
    first = int(np.searchsorted(report.record.time, index[row].astype(f"datetime64[{unit}]")))
    report, notes = report.rows(first, len(report.record)), [*map(Note, remarks), *report.remarks]
    # The tests check the built-in strategies for look-ahead.
    return replace(report, name=spec.name, remarks=notes, checked=spec.is_built_in)


def ready_row(spec: StrategySpec, market: Market, account: Account) -> int:
    """The first row on which a strategy could act, found without showing it a bar."""
    if spec.strategy is BayesStrategy:  # making one would compute all its forecasts
        model = Model.of(spec.parameters)
        model.feature_names(market)  # raises if the market has none
        return max(model.first_row(market), first_row(market, spec.parameters.get("start")))
    with _rehearsal(spec, market, account, 0, 0) as cerebro:
        cerebro.run()
    if not running_strategies(cerebro):
        return 0
    strategy = running_strategies(cerebro)[0]
    row = warm_up_periods(strategy)[0] - 1
    if spec.is_built_in:
        row = max(row, first_row(market, strategy.p.start))
    if isinstance(strategy, BayesStrategy):
        row = max(row, strategy.first_row)
    return row


def _wake_row(spec: StrategySpec, market: Market, account: Account, start_row: int) -> int:
    """A row from which to call `next`, as early as it can be with no order before `start_row`.

    Rejecting early orders would leave a strategy that tracks its own position believing in one,
    and calling `next` only from the start would leave one that keeps its own history cold. So
    rehearse up to the start; if it orders after n bars, try again from n bars before the start.
    """
    wake_row = 0
    for _ in range(_MOST_REHEARSALS):
        with _rehearsal(spec, market, account, start_row, wake_row) as cerebro:
            cerebro.run()
        if not cerebro.broker.turned_away:
            return wake_row
        bars_awake = len(cerebro.datas[0]) - warm_up_periods(running_strategies(cerebro)[0])[0]
        if bars_awake <= 0:
            break
        wake_row = start_row - bars_awake
    return start_row


@contextmanager
def _rehearsal(
    spec: StrategySpec, market: Market, account: Account, start_row: int, wake_row: int
) -> Iterator[Any]:
    """A silent Cerebro that breaks off at its first order, or just before `start_row`."""
    cerebro = cerebro_for(spec, market, account, start_row=start_row, wake_row=wake_row)
    cerebro.addanalyzer(_BreakOff, rows=start_row)
    with suppress(_BrokenOff), redirect_stdout(io.StringIO()):
        yield cerebro


class _BrokenOff(Exception):
    pass


class _BreakOff(bt.Analyzer):
    params = (("rows", 0),)

    def next(self) -> None:
        if len(self.data) >= self.p.rows or self.strategy.broker.turned_away:
            raise _BrokenOff

    start = next
