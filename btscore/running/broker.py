"""The broker of the runs that btscore owns. It makes no fill that a real one would not."""

from typing import Any

import backtrader as bt
import numpy as np

from btscore._backtrader import STOPS, HookedBroker, line_values
from btscore.bets.doubts import price_steps, trades_through

_AT_THE_OPEN, _STOP, _LIMIT, _AT_THE_CLOSE = range(4)


class Broker(HookedBroker):
    """A limit needs a trade through its price, and a stop comes before a limit in the same bar.

    Orders made before row `start_row` of their feed are rejected, and counted in `turned_away`.
    """

    params = (("start_row", 0),)
    turned_away = 0

    def init(self) -> None:
        super().init()
        self._ticks: dict[int, Any] = {}

    def submit(self, order: Any, check: bool = True) -> Any:
        if not self.p.start_row or len(order.p.data) > self.p.start_row:
            return super().submit(order, check)
        self.turned_away += 1
        order.addinfo(before_start=True)
        order.reject()
        self.notify(order)
        return order

    def turn(self, order: Any) -> tuple[int, int]:
        return _turn(order), order.ref

    def can_fill(self, order: Any, high: float, low: float, limit: float) -> bool:
        beyond = limit - low if order.isbuy() else high - limit
        return beyond > 0 and bool(trades_through(beyond, limit, self._tick(order.p.data)))

    def _tick(self, feed: Any) -> float:
        if id(feed) not in self._ticks:
            lines = (feed.open, feed.high, feed.low, feed.close)
            self._ticks[id(feed)] = price_steps(*(np.array(line_values(line)) for line in lines))
        return self._ticks[id(feed)][len(feed) - 1]


def _turn(order: Any) -> int:
    """When in the bar an order can fill. Inside it the order is unknown, so the worst is taken."""
    kind = order.exectype
    if kind == bt.Order.Close:
        return _AT_THE_CLOSE
    if kind != bt.Order.Limit and kind not in STOPS:
        return _AT_THE_OPEN
    level = order.created.pricelimit if order.triggered else order.created.price
    passed = (order.p.data.open[0] - level) * (1 if order.isbuy() else -1)
    if kind == bt.Order.Limit or order.triggered:
        return _AT_THE_OPEN if passed < 0 else _LIMIT
    return _AT_THE_OPEN if passed >= 0 else _STOP
