"""Run a strategy and list what it decided: its orders, cancellations and forecasts."""

import io
import math
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any

import backtrader as bt
import numpy as np

from btscore.analyzers.journal import FILL_ROW, as_probability, journal_of
from btscore.analyzers.ledger import Ledger
from btscore.analyzers.scorecard import Scorecard
from btscore.bets.doubts import Kind
from btscore.data.clock import to_numbers
from btscore.data.market import Market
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
    peeks: dict[Kind, list[int]] = field(default_factory=dict)  # rows on which it read ahead
    sides_at_open: dict[int, float] = field(default_factory=dict)  # that its orders there aimed at
    side_before: float = 0.0  # of its position before the last row
    wrapped: bool = False  # it read a price from before the first bar
    last_row: int = 0  # that it finished


class _Finished(Exception):
    pass


class _StopAfter(Scorecard):
    params = (("row", 0), ("wraps", False))

    def start(self) -> None:
        super().start()
        Ledger.of(self.strategy.cerebro).watch.clamps = not self.p.wraps

    def next(self) -> None:
        if len(self.data) > self.p.row:
            raise _Finished  # unlike runstop(), this spares the strategy's stop()

    prenext = next


class _Started(bt.Analyzer):
    params = (("call", None),)

    def start(self) -> None:
        self.p.call()


def trace(
    entry: Entry, market: Market, account: Account, last_row: int, *, wraps: bool = False
) -> Trace:
    """The decisions up to `last_row`. What the strategy prints is dropped.

    Unless it `wraps` as in Backtrader, a read from before the first bar gives the first bar.
    """
    cerebro = cerebro_for(entry, market, account)
    cerebro.addanalyzer(_StopAfter, row=last_row, wraps=wraps, **entry.scorecard_options)
    broker, feed, seen = cerebro.broker, cerebro.datas[0], Trace(last_row=last_row)
    submit, cancel = broker.submit, broker.cancel

    def noting_submit(order: Any, check: bool = True) -> Any:
        seen.decisions.append(_order(order, len(feed) - 1))
        if journal_of(order.owner).step < len(feed) - 1:  # the broker has yet to see this bar
            wanted = broker.getposition(feed).size + order.created.size
            wanted += sum(other.created.size for other in broker.submitted)
            seen.sides_at_open[len(feed) - 1] = np.sign(round(wanted, 9))
        return submit(order, check)

    def noting_cancel(order: Any, bracket: bool = False) -> Any:
        if not bracket:
            seen.decisions.append(Decision(len(feed) - 1, "cancel an order"))
        return cancel(order, bracket)

    broker.submit, broker.cancel = noting_submit, noting_cancel
    ledgers = []
    cerebro.addanalyzer(_Started, call=lambda: ledgers.append(Ledger.of(cerebro)))
    try:
        with suppress(_Finished), redirect_stdout(io.StringIO()), rare_collections():
            cerebro.run()
    except IndexError:  # to be expected of a strategy that reads ahead, at the end of the data
        if not ledgers or not (seen.decisions or any(ledgers[0].watch.reads.values())):
            raise
        if len(feed) < len(market.prices) and not ledgers[0].watch.reads[Kind.LATER_BAR]:
            raise
        seen.last_row = len(feed) - 2
    times = to_numbers(market.prices.index.to_numpy())
    for ledger in ledgers:
        seen.wrapped = ledger.watch.wrapped
        fills = np.reshape(ledger.journals[0].fills, (-1, len(FILL_ROW)))
        earlier = fills[:, FILL_ROW.index("bar")] < last_row
        seen.side_before = np.sign(round(fills[earlier, FILL_ROW.index("size")].sum(), 9))
        for kind, when in ledger.watch.reads.items():
            seen.peeks[kind] = sorted(np.searchsorted(times, list(when)).tolist())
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
