"""One ledger per run: prices, account value and every strategy's fills, on each broker step.

Analyzer notices are not enough for this. They omit interest and cash paid in, and they arrive
after the strategy has run, when it may have overwritten the broker's cached value. So the ledger
wraps the `next` method of this one broker object for the length of the run, and only reads.
"""

import math
from array import array
from typing import Any

import backtrader as bt
import numpy as np

from btscore.analyzers.strategy_log import StrategyLog, as_probability, log_of, percent_hint
from btscore.analyzers.watch import LookAheadWatch
from btscore.arrays import Floats
from btscore.bets.doubts import Kind, doubt_code
from btscore.bets.record import Phase
from btscore.errors import InputError

_ACCEPTED, _PARTIAL, _COMPLETED = bt.Order.Accepted, bt.Order.Partial, bt.Order.Completed
_REFUSED = (bt.Order.Margin, bt.Order.Rejected)
_STOPS = (bt.Order.Stop, bt.Order.StopTrail, bt.Order.StopLimit, bt.Order.StopTrailLimit)
_FIELDS = ("datetime", "open", "high", "low", "close", "volume")


class Ledger:
    def __init__(self, cerebro: Any) -> None:
        self.broker = broker = cerebro.broker
        if not isinstance(broker, bt.brokers.BackBroker):
            raise InputError(
                f"btscore scores backtests on BackBroker, not {type(broker).__name__}."
            )
        self.strategies = cerebro.runningstrats
        self.logs = [log_of(strategy) for strategy in self.strategies]
        self.feeds = list(cerebro.datas)
        self.account = array("d")  # per step: value, cash paid in before it, and at its end
        self.start_value: float | None = None
        self.broke_down = False  # a NaN price has made the broker's cash NaN for good
        self.reports: dict[int, Any] = {}  # by id of strategy, as of `read_at`
        self.read_at: object = None

        self._log_by_owner = {id(s): log_of(s) for s in self.strategies}
        self._feed_index = {id(feed): index for index, feed in enumerate(self.feeds)}
        # Per step and feed: its row if the feeds are loaded whole, and else each of _FIELDS.
        self._seen, self._preloaded = array("d"), bool(cerebro._dopreload)
        fields = _FIELDS[:1] if self._preloaded else _FIELDS
        self._lines = [getattr(feed.lines, name) for feed in self.feeds for name in fields]
        self.watch = LookAheadWatch(cerebro)
        self._lines_are_current = False
        self._cash = 0.0
        self._accrued: dict[Any, float] = {}
        self._accepted: dict[int, tuple[float, int]] = {}  # probability and step made, by order
        self._step_broker = broker.next
        broker.next, broker._btscore_ledger = self._step, self

    @classmethod
    def of(cls, cerebro: Any) -> "Ledger":
        """The ledger of the present run, shared by all its strategies and analyzers."""
        ledger = cerebro.broker.__dict__.get("_btscore_ledger")
        if ledger is not None and ledger.strategies is cerebro.runningstrats:
            return ledger
        if ledger is not None:  # left by a run that ended in an error
            ledger.detach()
        return cls(cerebro)

    def detach(self) -> None:
        broker = self.broker
        if broker.__dict__.get("_btscore_ledger") is self:
            self.watch.close()
            del broker._btscore_ledger, broker.next
            if broker.next != self._step_broker:  # the user had wrapped it too
                broker.next = self._step_broker

    def check_unsent_orders(self) -> None:
        """Orders of the last bar never reach the broker's step, but a bad probability is bad."""
        for order in self.broker.notifs:
            given_probability(order)

    def prices(self) -> Floats:
        """Each feed's time, open, high, low, close and volume by step; NaN before it starts."""
        if not self._preloaded:
            return np.array(self._seen).reshape(-1, len(self.feeds), len(_FIELDS))
        rows = np.array(self._seen, dtype=np.int64).reshape(-1, len(self.feeds))
        prices = np.empty((*rows.shape, len(_FIELDS)))
        for index, feed in enumerate(self.feeds):
            for column, name in enumerate(_FIELDS):
                values = np.append(getattr(feed.lines, name).array, np.nan)
                prices[:, index, column] = values[rows[:, index]]
        return prices

    def _step(self) -> None:
        broker = self.broker
        if self.start_value is None:
            self.start_value = self._cash = broker.cash
        credited, promised = broker.cash - self._cash, sum(broker._cash_addition)
        earlier_notices = len(broker.notifs)
        self.watch.reveal_bar()
        self._step_broker()
        self._cash = cash = broker.cash
        if cash != cash or self.broke_down:
            self.broke_down = True
            return
        self.account.extend((broker.getvalue(), credited, promised))
        if self._preloaded:
            self._seen.extend([line._idx for line in self._lines])
        elif self._lines_are_current:
            self._seen.extend([line.array[line._idx] for line in self._lines])
        else:
            self._read_prices_with_care()
        if broker.notifs or broker.d_credit != self._accrued:
            self._read_broker(earlier_notices)
        for log in self.logs:
            log.step += 1

    def _read_prices_with_care(self) -> None:
        for feed in self.feeds:  # one that has not started would show its last row
            if len(feed):
                open_, high, low, volume = (bar_field(feed, _FIELDS[at]) for at in (1, 2, 3, 5))
                self._seen.extend((feed.datetime[0], open_, high, low, feed.close[0], volume))
            else:
                self._seen.extend([math.nan] * len(_FIELDS))
        self._lines_are_current = all(len(feed) and not feed.replaying for feed in self.feeds)

    def _read_broker(self, earlier_notices: int) -> None:
        fills: list[tuple[StrategyLog, Any, Any]] = []
        stops = {}  # that the broker itself has just cancelled, by feed and side
        for number, order in enumerate(self.broker.notifs):
            status = order.status
            if status in (_COMPLETED, _PARTIAL):
                log = self._owner(order)
                fills.extend((log, order, fill) for fill in order.executed.iterpending())
            elif status == _ACCEPTED:
                self._accept(order)
            elif status in _REFUSED and not order.info.get("before_start"):
                given_probability(order)
                self._owner(order).refused += 1
            elif status == bt.Order.Canceled:
                self._accepted.pop(order.ref, None)
                if number >= earlier_notices and order.exectype in _STOPS and order.active():
                    stops[id(order.p.data), order.ordtype] = order.created.price

        # The broker charges interest daily, then adds the sum to the fee of the next reducing
        # fill. Take it out of that fee, and book each day's part on its own day.
        fees = [fill.closedcomm for _, _, fill in fills]
        interest = {}
        accrued = self.broker.d_credit
        if accrued != self._accrued:
            for feed in {*accrued, *self._accrued}:
                interest[feed] = accrued.get(feed, 0.0) - self._accrued.get(feed, 0.0)
        for row, (_, order, fill) in enumerate(fills):
            feed = _position_feed(order)
            if fill.closed and self.broker.p.int2pnl and self._bears_interest(feed):
                fees[row] = order.comminfo.getcommission(fill.closed, fill.price)
                interest[feed] = interest.get(feed, 0.0) + fill.closedcomm - fees[row]
        self._accrued = dict(accrued)
        for feed, amount in interest.items():
            if amount and id(feed) in self._feed_index:
                self._share_interest(self._feed_index[id(feed)], amount)
        for (log, order, fill), fee in zip(fills, fees, strict=True):
            stop = stops.get((id(order.p.data), order.ordtype), math.nan)
            self._book(log, order, fill, fee, stop)

    def _owner(self, order: Any) -> StrategyLog:
        return self._log_by_owner.get(id(order.p.owner)) or self.logs[0]

    def _accept(self, order: Any) -> None:
        log = self._owner(order)
        if log.first_order_step is None:
            log.first_order_step = log.step + 1
        feed = self._feed_index.get(id(order.p.data), -1)
        self._accepted[order.ref] = stated_probability(order, log, feed), log.step

    def _bears_interest(self, feed: Any) -> bool:
        return bool(self._accrued.get(feed) or self.broker.getcommissioninfo(feed).p.interest)

    def _share_interest(self, feed: int, amount: float) -> None:
        """Among the strategies on the side of the net position, by their size."""
        units = [log.units.get(feed, 0.0) for log in self.logs]
        net = sum(units)
        shares = [held if held * net > 0 else 0.0 for held in units]
        for log, share in zip(self.logs, shares, strict=True):
            if share:
                log.interest.extend((feed, log.step + 1, amount * share / sum(shares)))

    def _book(
        self, log: StrategyLog, order: Any, fill: Any, closing_fee: float, stop: float
    ) -> None:
        feed = self._feed_index.get(id(_position_feed(order)))
        if feed is None:  # not added to Cerebro, so it has no bars; its P&L stays unassigned
            return
        phase, quote = place_in_bar(order, fill, self.broker)
        ref, step = order.ref, log.step + 1
        if ref not in self._accepted:  # with quicknotify, its acceptance may have been missed
            self._accept(order)
        probability, made = self._accepted[ref]
        if order.status == _COMPLETED:
            del self._accepted[ref]
        doubt, limit = 0, math.nan
        if order.exectype == bt.Order.Market:
            doubt = doubt_code(Kind.OWN_CLOSE) if phase == Phase.PREVIOUS_CLOSE else 0
        elif order.p.data._compensate is None:
            limit = limit_of(order, fill.price)
        marks = (probability, doubt, stop if limit == limit else math.nan, limit, made)
        for size, fee in ((fill.closed, closing_fee), (fill.opened, fill.openedcomm)):
            if size:
                log.fills.extend((feed, step, size, fill.price, quote, fee, phase, ref, *marks))
        log.units[feed] = log.units.get(feed, 0.0) + fill.size


def _position_feed(order: Any) -> Any:
    """The feed whose position an order changes."""
    feed = order.p.data
    return feed if feed._compensate is None else feed._compensate


def stated_probability(order: Any, log: StrategyLog, feed: int) -> float:
    """The chance that a trade opened by `order` wins, or NaN if none was stated."""
    probability = given_probability(order)
    p_up = log.p_up_of_order.pop(order.ref, math.nan)
    if probability is not None or math.isnan(p_up):  # it takes nothing from the attribute
        log.orders_with_unnamed_feed.discard(order.ref)
    if probability is None:
        p_up = log.current_p_up(feed) if log.attribute is None else p_up
        probability = p_up if order.isbuy() else 1 - p_up
    # A bracket copies its keywords to its exits, which were never bets of their own.
    return probability if order.p.parent is None else math.nan


def given_probability(order: Any) -> float | None:
    """The order's own `probability=`. A bad one raises an error that names the order."""
    given = order.info.get("probability")  # reading it as an attribute would create it
    if given is None:
        return None
    if hasattr(given, "lines"):
        raise InputError(
            f"{_name(order)} has a line as its probability. Pass its present value: line[0]."
        )
    probability = as_probability(given)
    if probability is None:
        raise InputError(
            f"{_name(order)} has probability={given!r:.60}, which must be between 0 and 1."
            + percent_hint(given)
        )
    return probability


def _name(order: Any) -> str:
    feed = f" {order.data._name}" if order.data._name else ""
    return (
        f"Order {order.ref} ({order.ordtypename().lower()} {abs(order.created.size):g}{feed}, "
        f"made on {order.data.num2date(order.created.dt):%Y-%m-%d})"
    )


def bar_field(feed: Any, name: str) -> float:
    """A value of the bar that the broker fills in: under replay, of the latest piece of it."""
    tick = feed.__dict__.get(f"tick_{name}")
    return getattr(feed.lines, name)[0] if tick is None else tick


def limit_of(order: Any, price: float) -> float:
    """The limit at which an order rested before it filled at `price`, or NaN."""
    if order.exectype == bt.Order.Limit:
        return order.created.price
    rests = order.exectype in (bt.Order.StopLimit, bt.Order.StopTrailLimit)
    return price if rests and price == order.created.pricelimit != order.created.price else math.nan


def place_in_bar(order: Any, fill: Any, broker: Any) -> tuple[Phase, float]:
    """When a fill happened, and its price before slippage where that is inside the bar."""
    feed, kind, price = order.p.data, order.exectype, fill.price
    if feed._compensate is not None:  # priced on another feed's bar
        return Phase.INSIDE, price
    if kind == bt.Order.Market:
        cheats = broker.p.coc and order.info.get("coc", True)
        return Phase.PREVIOUS_CLOSE if cheats else Phase.OPEN, price
    if kind == bt.Order.Close:
        return Phase.CLOSE if fill.dt == feed.datetime[0] else Phase.PREVIOUS_CLOSE, price
    open_, level = bar_field(feed, "open"), order.created.price
    beyond = (open_ - level) * (1 if order.isbuy() else -1)
    if kind in (bt.Order.Stop, bt.Order.StopTrail):
        return (Phase.OPEN, price) if beyond >= 0 else (Phase.INSIDE, level)
    gapped = beyond <= 0 if kind == bt.Order.Limit else price == open_
    return Phase.OPEN if gapped else Phase.INSIDE, price
