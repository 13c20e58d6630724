"""Run a strategy and list what it decided: its orders, cancellations and forecasts."""

import io
import math
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any

import backtrader as bt
import numpy as np

from btscore.analyzers.journal import as_probability, journal_of
from btscore.analyzers.scorecard import Scorecard
from btscore.data.market import Market
from btscore.data.readers.rows import FIELDS
from btscore.running.entries import Entry
from btscore.running.setup import cerebro_for, rare_collections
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


@dataclass
class Trace:
    decisions: list[Decision] = field(default_factory=list)  # in order of row
    peeks: list[int] = field(default_factory=list)  # rows on which it read a later price
    wrapped: bool = False  # it read a price from before the first bar
    last_row: int = 0  # that it finished


class _WatchedLine(bt.LineBuffer):
    """Notes reads of later bars, and of bars before the first, which would give the last."""

    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            self.trace.peeks.append(self.idx)
        elif ago < 0 <= self.idx < -ago:
            self.trace.wrapped = True
            ago = ago if self.wraps else -self.idx
        return super().__getitem__(ago)

    def get(self, ago: int = 0, size: int = 1) -> Any:
        if ago > 0:
            self.trace.peeks.append(self.idx)
        return super().get(ago, size)


class _Finished(Exception):
    pass


class _StopAfter(Scorecard):
    params = (("row", 0),)

    def next(self) -> None:
        if len(self.data) > self.p.row:
            raise _Finished  # unlike runstop(), this spares the strategy's stop()

    prenext = next


def trace(
    entry: Entry, market: Market, account: Account, last_row: int, *, wraps: bool = False
) -> Trace:
    """The decisions up to `last_row`. What the strategy prints is dropped.

    Unless it `wraps` as in Backtrader, a read from before the first bar gives the first bar.
    """
    cerebro = cerebro_for(entry, market, account)
    cerebro.addanalyzer(_StopAfter, row=last_row, **entry.scorecard_options)
    broker, feed, seen = cerebro.broker, cerebro.datas[0], Trace(last_row=last_row)
    for line in (getattr(feed.lines, name) for name in FIELDS):
        line.__class__, line.trace, line.wraps = _WatchedLine, seen, wraps
    submit, cancel = broker.submit, broker.cancel

    def noting_submit(order: Any, check: bool = True) -> Any:
        seen.decisions.append(_order(order, len(feed) - 1))
        return submit(order, check)

    def noting_cancel(order: Any, bracket: bool = False) -> Any:
        if not bracket:
            seen.decisions.append(Decision(len(feed) - 1, "cancel an order"))
        return cancel(order, bracket)

    broker.submit, broker.cancel = noting_submit, noting_cancel
    try:
        with suppress(_Finished), redirect_stdout(io.StringIO()), rare_collections():
            cerebro.run()
    except IndexError:  # to be expected of a strategy that reads ahead, at the end of the data
        row = len(feed) - 1
        if row not in seen.peeks[-1:] and not (row == len(market.prices) - 1 and seen.decisions):
            raise
        seen.last_row = row - 1
    for strategy in cerebro.runningstrats:
        for _, step, p_up, horizon in np.reshape(journal_of(strategy).forecasts, (-1, 4)).tolist():
            seen.decisions.append(Decision(int(step), "P(up) {} for {} bars", (p_up, horizon)))
    seen.decisions.sort(key=lambda decision: decision.row)
    return seen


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
            numbers.append(float(value[0] if isinstance(value, bt.LineRoot) else value))
    return Decision(row, words, tuple(numbers))
