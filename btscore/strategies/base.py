"""What the built-in strategies share: a first trading date, and their own position."""

from typing import Any

import backtrader as bt
import numpy as np

from btscore._backtrader import new_fills
from btscore.analyzers.strategy_log import log_of
from btscore.data.clock import period, to_numbers
from btscore.strategies.sizing import order_units

_FILLED = (bt.Order.Partial, bt.Order.Completed)
_MILLISECOND = 1 / 86_400_000


def unit_value(broker: Any, feed: Any) -> float:
    """The notional of one unit at the latest close."""
    return abs(feed.close[0]) * broker.getcommissioninfo(feed).p.mult


class WeightStrategy(bt.Strategy):
    """Decides once on each new bar of the first feed, from `start` until it is wiped out."""

    params: Any = (("start", None),)

    def __init__(self) -> None:
        self.units = 0.0  # `self.position` would include other strategies' in the same Cerebro
        self.wiped_out = False
        self._order: Any = None
        self._times = self.data.datetime
        self._start_time = -np.inf
        if self.p.start is not None:
            start = period("start", self.p.start)[0]
            self._start_time = float(to_numbers(np.array([start]))[0]) - _MILLISECOND
        self._log = log_of(self)
        self._log.declares_start = True
        self._decided = 0.0

    def decide(self, now: float) -> None:
        raise NotImplementedError

    def note_start(self) -> None:
        self._log.note_start()

    def next(self) -> None:
        now = self._times[0]
        if now == self._decided or now < self._start_time or self.wiped_out:
            return
        self._decided = now
        if self.broker.getvalue() <= 0:
            self.wiped_out = True
            self.move_to(0.0)
        else:
            self.note_start()
            self.decide(now)

    def units_to(self, weight: float, band: float = 0.0, whole: bool = False) -> float:
        price = unit_value(self.broker, self.data)
        return order_units(weight, self.broker.getvalue(), price, self.units, band, whole)

    def move_to(self, weight: float, band: float = 0.0, whole: bool = False) -> None:
        """Send the market order that makes the position `weight` of the account."""
        if self._order is not None and self._order.alive():  # partly filled, and out of date
            self.cancel(self._order)
        if size := self.units_to(weight, band, whole):
            self._order = (self.buy if size > 0 else self.sell)(size=abs(size))

    def notify_order(self, order: Any) -> None:
        if order.status in _FILLED:
            self.units += sum(fill.size for fill in new_fills(order))
