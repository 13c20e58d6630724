"""Run a strategy and list what it decided: its orders, cancellations and forecasts."""

import io
import math
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np

from btscore.analyzers.journal import as_probability, journal_of
from btscore.analyzers.scorecard import Scorecard
from btscore.data.market import Market
from btscore.running.backtest import cerebro_for, rare_collections
from btscore.running.entries import Entry
from btscore.strategies.account import Account


@dataclass(frozen=True)
class Decision:
    row: int
    words: str  # with a {} for each number
    numbers: tuple[float, ...] = ()

    def __str__(self) -> str:
        return self.words.format(*(f"{number:.10g}" for number in self.numbers))

    def matches(self, other: "Decision") -> bool:
        return (self.row, self.words) == (other.row, other.words) and all(
            math.isclose(ours, theirs, rel_tol=1e-9) or (ours != ours and theirs != theirs)
            for ours, theirs in zip(self.numbers, other.numbers, strict=True)
        )


@dataclass(frozen=True)
class Trace:
    decisions: list[Decision]  # in order of row
    overran: int | None  # the row on which it asked for a bar past the last one


class _StopAfter(Scorecard):
    params = (("row", 0),)

    def next(self) -> None:
        super().next()
        if len(self.data) > self.p.row:
            self.strategy.cerebro.runstop()


def trace(entry: Entry, market: Market, account: Account, p_up: str | None, last_row: int) -> Trace:
    """The decisions up to `last_row`. What the strategy prints is dropped."""
    cerebro = cerebro_for(market, account, stdstats=not entry.is_built_in)
    cerebro.addstrategy(entry.strategy, **entry.parameters)
    cerebro.addanalyzer(_StopAfter, row=last_row, p_up=p_up)
    broker, feed = cerebro.broker, cerebro.datas[0]
    decisions: list[Decision] = []
    submit, cancel = broker.submit, broker.cancel

    def noting_submit(order: Any, check: bool = True) -> Any:
        decisions.append(_order(order, len(feed) - 1))
        return submit(order, check)

    def noting_cancel(order: Any, bracket: bool = False) -> Any:
        if not bracket:
            decisions.append(Decision(len(feed) - 1, "cancel an order"))
        return cancel(order, bracket)

    broker.submit, broker.cancel = noting_submit, noting_cancel
    overran = None
    try:
        with redirect_stdout(io.StringIO()), rare_collections():
            cerebro.run()
    except IndexError as error:
        if _read_a_later_bar(error):
            overran = len(feed) - 1
        elif len(feed) < len(market.prices) or not decisions:
            raise
    for strategy in cerebro.runningstrats:
        for _, step, stated, horizon in np.reshape(
            journal_of(strategy).forecasts, (-1, 4)
        ).tolist():
            decisions.append(Decision(int(step), "P(up) {} for {} bars", (stated, horizon)))
    decisions.sort(key=lambda decision: decision.row)
    return Trace([decision for decision in decisions if decision.row <= last_row], overran)


def _order(order: Any, row: int) -> Decision:
    words = f"{order.ordtypename().lower()} {{}} ({order.getordername()})"
    numbers = [abs(order.created.size)]
    for label, value in (
        ("at", order.p.price),
        ("limit", order.p.pricelimit),
        ("trailing", order.p.trailamount or order.p.trailpercent),
        ("valid to", order.valid),
        ("probability", as_probability(order.info.get("probability"))),
    ):
        if value is not None:
            words += f" {label} {{}}"
            numbers.append(float(value))
    return Decision(row, words, tuple(numbers))


def _read_a_later_bar(error: IndexError) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_a_line = frame.f_globals["__name__"] == "backtrader.linebuffer"
    return in_a_line and frame.f_locals.get("ago", 0) > 0
