"""Plain strategies to measure a model against."""

from typing import Any

import backtrader as bt

from btscore.errors import check_range, whole_number
from btscore.strategies.base import WeightStrategy


class _Baseline(WeightStrategy):
    params: Any = (("exposure", 0.95),)

    def __init__(self) -> None:
        super().__init__()
        check_range("exposure", self.p.exposure, 0, 100)


class BuyAndHold(_Baseline):
    """Buy at the first chance. One percent stays in cash, for the fee and the overnight gap."""

    params = (("exposure", 0.99),)

    def decide(self, now: float) -> None:
        if not self.units:
            self.move_to(self.p.exposure)


class SmaCross(_Baseline):
    """Long while the fast moving average is above the slow one, and otherwise out."""

    params = (("fast", 50), ("slow", 200))

    def __init__(self) -> None:
        super().__init__()
        periods = [whole_number(name, getattr(self.p, name), 1) for name in ("fast", "slow")]
        self._fast, self._slow = (bt.indicators.SMA(period=period) for period in periods)

    def decide(self, now: float) -> None:
        rising = self._fast[0] > self._slow[0]
        if rising != bool(self.units):
            self.move_to(self.p.exposure if rising else 0.0)


class TakeProfit(_Baseline):
    """Buy whenever flat, with a small target and a wide stop. It wins most trades by design."""

    params = (("target", 0.01), ("stop", 0.10))

    def __init__(self) -> None:
        super().__init__()
        check_range("target", self.p.target, 0, 10)
        check_range("stop", self.p.stop, 0, 1)
        self._bracket: list[Any] = []

    def decide(self, now: float) -> None:
        if self.units or any(order.alive() for order in self._bracket):
            return
        if size := self.units_to(self.p.exposure):
            close = self.data.close[0]
            self._bracket = self.buy_bracket(
                size=size,
                exectype=bt.Order.Market,
                limitprice=close + abs(close) * self.p.target,
                stopprice=close - abs(close) * self.p.stop,
            )
