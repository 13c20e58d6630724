"""The broker of the runs that btscore owns. It makes no fill that a real one would not."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import backtrader as bt
import numpy as np

from btscore._backtrader import STOPS, HookedBroker, cursor, line_values, running_strategies
from btscore.arrays import Floats
from btscore.bets.doubts import price_steps, trades_through

_AT_THE_OPEN, _STOP, _LIMIT, _AT_THE_CLOSE = range(4)


class Clock:
    """Where a run stands among the times at which any of its preloaded feeds has a bar."""

    def __init__(self, feeds: Sequence[Any]) -> None:
        self._lines = [feed.lines.datetime for feed in feeds]
        self._own = own = [np.array(line_values(line)) for line in self._lines]
        self.times: Floats = np.unique(np.concatenate(own))
        self.first_rows = sorted(int(self.times.searchsorted(item[0])) for item in own)
        self.last_rows = [int(self.times.searchsorted(item[-1])) for item in own]
        self._whole = [at for at, item in enumerate(own) if len(item) == len(self.times)][:1]
        self._row = -1

    @property
    def row(self) -> int:
        """The present row; -1 before the first."""
        for at in self._whole:  # a feed with a bar on every row
            return cursor(self._lines[at])
        line, bar = self._signs[self._row + 1]
        while cursor(line) >= bar:
            self._row += 1
            line, bar = self._signs[self._row + 1]
        return self._row

    @cached_property
    def _signs(self) -> list[tuple[Any, int]]:
        """A row has come once one feed that has a bar on it has that many bars."""
        own, first = self._own, np.unique(np.concatenate(self._own), return_index=True)[1]
        owners = np.repeat(np.arange(len(own)), list(map(len, own)))[first].tolist()
        bars = np.concatenate([np.arange(len(item)) for item in own])[first].tolist()
        signs = [(self._lines[at], bar) for at, bar in zip(owners, bars, strict=True)]
        return [*signs, (self._lines[0], len(self.times))]  # which never comes

    def has_new_bar(self, feed: Any) -> bool:
        line = feed.lines.datetime
        bar = cursor(line)
        return bar >= 0 and line_values(line)[bar] == self.times.item(self.row)


class Broker(HookedBroker):
    """An order fills only in a new bar of its feed, a limit needs a trade through its price, and a
    stop comes before a limit in the same bar.

    Orders made before row `start_row` of the clock are rejected, and counted in `turned_away`.
    Those for a feed that has not begun or has ended are counted in `unlisted`. On the first row
    after a feed's last, its orders are cancelled and its position is closed at its last price.
    """

    params = (("start_row", 0),)
    hides_unlisted = True  # a feed that has not begun reads as NaN; see `LookAheadWatch.blank`

    def init(self) -> None:
        super().init()
        self.turned_away = self.unlisted = 0
        self.first_turned_away = -1  # the row
        self.closed_out: list[Any] = []  # feeds that ended with a position
        self._ticks: dict[int, Any] = {}
        self._ended: set[int] = set()
        for name in ("clock", "endings"):
            self.__dict__.pop(name, None)

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.cerebro.datas)

    @cached_property
    def endings(self) -> list[tuple[int, Any]]:
        """The last row of each feed that ends early and is not closed yet, the soonest last."""
        rows, last = (
            zip(self.clock.last_rows, self.cerebro.datas, strict=True),
            len(self.clock.times),
        )
        return sorted((item for item in rows if item[0] < last - 1), key=lambda item: -item[0])

    def submit(self, order: Any, check: bool = True) -> Any:
        feed = order.p.data
        if self.p.start_row and self.clock.row < self.p.start_row:
            if not self.turned_away:
                self.first_turned_away = self.clock.row
            self.turned_away += 1
        elif cursor(feed.lines.datetime) < 0 or id(feed) in self._ended:
            self.unlisted += 1
        else:
            return super().submit(order, check)
        order.addinfo(before_start=True)
        order.reject()
        self.notify(order)
        return order

    def has_ending(self) -> bool:
        return self.endings[-1][0] < self.clock.row

    def end_feed(self) -> None:
        """Not on the feed's last bar itself, where it would tell a strategy that none follows."""
        _, feed = self.endings.pop()
        self._ended.add(id(feed))
        for order in self.get_orders_open():
            if order.p.data is feed:
                self.cancel(order)
        if size := self.getposition(feed).size:
            self.closed_out.append(feed)
            self.fill_at_close(running_strategies(self.cerebro)[0], feed, -size)

    def listed_count(self) -> int:
        """How many feeds have begun and not ended."""
        return bisect_right(self.clock.first_rows, self.clock.row) - len(self._ended)

    def can_trade(self, feed: Any) -> bool:
        return self.clock.has_new_bar(feed)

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
