"""Plain strategies to measure a model against. Several instruments get equal shares."""

from typing import Any

import backtrader as bt
import numpy as np

from btscore.arrays import Bools
from btscore.errors import check_range, whole_number
from btscore.strategies.base import WeightStrategy
from btscore.strategies.signals import UnsuitedError


class _Baseline(WeightStrategy):
    params: Any = (("exposure", 0.95),)

    def __init__(self) -> None:
        super().__init__()
        check_range("exposure", self.p.exposure, 0, 100)
        self._cap = self.p.exposure
        self._counts = self.is_listed.sum(axis=1).tolist()
        self._sharing = 0  # how many instruments shared the account at the last decision

    def hold(self, wanted: Bools, row: int) -> None:
        """Be long of those. An instrument is resized only when the number that share changes."""
        count = self._counts[row]
        is_resized, self._sharing = count != self._sharing, count
        for at, is_wanted in enumerate(wanted.tolist()):
            if is_resized or is_wanted != bool(self.units[at]) or at in self.targets:
                self.targets[at] = self.p.exposure / count if is_wanted else 0.0


class BuyAndHold(_Baseline):
    """Buy at the first chance. One percent stays in cash, for the fee and the overnight gap."""

    params = (("exposure", 0.99),)

    def decide(self, row: int) -> None:
        self.hold(self.is_listed[row], row)


class SmaCross(_Baseline):
    """Long while the fast moving average is above the slow one, and otherwise out."""

    params = (("fast", 50), ("slow", 200))

    def __init__(self) -> None:
        super().__init__()
        periods = [whole_number(name, getattr(self.p, name), 1) for name in ("fast", "slow")]
        closes = [market.prices["close"] for market in self.portfolio]
        if max(periods) > (bars := max(map(len, closes))):
            raise UnsuitedError(
                f"The averages of sma-cross need {max(periods):,} bars; the data has {bars:,}."
            )
        fast, slow = (
            self.portfolio.aligned([close.rolling(period).mean().to_numpy() for close in closes])
            for period in periods
        )
        self._rising = (fast > slow) & self.is_listed
        is_ready = ~np.isnan(fast + slow) & self.is_listed
        self._counts = is_ready.sum(axis=1).tolist()
        self.first_row = int(is_ready.any(axis=1).argmax())

    def decide(self, row: int) -> None:
        self.hold(self._rising[row], row)


class TakeProfit(_Baseline):
    """Buy whenever flat, with a small target and a wide stop. It wins most trades by design."""

    params = (("target", 0.01), ("stop", 0.10))

    def __init__(self) -> None:
        super().__init__()
        check_range("target", self.p.target, 0, 10)
        check_range("stop", self.p.stop, 0, 1)
        self._brackets: list[list[Any]] = [[] for _ in self.feeds]

    def decide(self, row: int) -> None:
        flat = [
            at
            for at, has_bar in enumerate(self.has_bar[row].tolist())
            if has_bar and not self.units[at]
            if not any(order.alive() for order in self._brackets[at])
        ]
        if not flat:
            return
        sizes, _ = self.orders_for(dict.fromkeys(flat, self.p.exposure / self._counts[row]))
        for at in filter(sizes.get, flat):
            close = self.feeds[at].close[0]
            self._brackets[at] = self.buy_bracket(
                self.feeds[at],
                size=sizes[at],
                exectype=bt.Order.Market,
                limitprice=close + abs(close) * self.p.target,
                stopprice=close - abs(close) * self.p.stop,
            )
