"""A market as a Backtrader feed."""

from typing import Any

import backtrader as bt
import numpy as np

from btscore.data import clock
from btscore.data.clock import step, unit_and_count
from btscore.data.readers.rows import FIELDS

_LINES = ["datetime", *FIELDS, "openinterest"]
_TIMEFRAMES = {
    "microsecond": bt.TimeFrame.MicroSeconds,
    "second": bt.TimeFrame.Seconds,
    "minute": bt.TimeFrame.Minutes,
    "day": bt.TimeFrame.Days,
    "week": bt.TimeFrame.Weeks,
    "month": bt.TimeFrame.Months,
    "year": bt.TimeFrame.Years,
}


def feed_of(market: Any, **params: Any) -> "MarketFeed":
    """A feed named after a `Market`, with the timeframe of its bars."""
    unit, count = unit_and_count(step(market.prices.index.to_numpy()))
    own = {"name": market.name, "timeframe": _TIMEFRAMES[unit], "compression": count}
    return MarketFeed(market, **own | params)


class MarketFeed(bt.feed.DataBase):
    """The bars of `market`, whose features a strategy reaches through that attribute."""

    def __init__(self, market: Any) -> None:
        self.market = market

    def start(self) -> None:
        super().start()
        prices = self.market.prices
        times = clock.to_numbers(prices.index.to_numpy())
        fields = [prices[name].to_numpy(dtype=np.float64) for name in FIELDS]
        self._table = np.array([times, *fields, np.zeros(len(times))])
        self._targets = [getattr(self.lines, name) for name in _LINES]
        self._next_row = 0

    def _load(self) -> bool:
        if self._next_row == 0 and not self._tzinput:
            self._next_row = int(np.searchsorted(self._table[0], self.fromdate))
        if self._next_row >= self._table.shape[1]:
            return False
        for line, value in zip(self._targets, self._table[:, self._next_row].tolist(), strict=True):
            line[0] = value
        self._next_row += 1
        return True

    def preload(self) -> None:
        """Copy whole columns, unless something has to see each bar go by."""
        special = any(line.array or line.bindings or line.useislice for line in self._targets)
        if special or self._filters or self._tzinput:
            super().preload()
            return
        times = self._table[0]
        wanted = self._table[:, (times >= self.fromdate) & (times <= self.todate)]
        for line, values in zip(self._targets, wanted, strict=True):
            line.array.frombytes(values.tobytes())
        self._next_row = len(times)
        self.home()
