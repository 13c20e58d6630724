"""The costs that `btscore run` charges."""

from typing import Any

import backtrader as bt

from btscore.strategies.account import Account


class _Scheme(bt.CommissionInfo):
    """Backtrader's stock scheme, except that a negative price turns no cost into income."""

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return abs(size) * self.p.commission * abs(price)

    def _get_credit_interest(self, *args: Any) -> float:
        return abs(super()._get_credit_interest(*args))


class SlippingBroker(bt.brokers.BackBroker):
    """Backtrader's broker, except that slippage is a cost at a negative price too."""

    def _slip_up(self, pmax: float, price: float, doslip: bool = True, lim: bool = False) -> Any:
        if price < 0 and doslip and self.p.slip_perc:
            return price * (1 - self.p.slip_perc)
        return super()._slip_up(pmax, price, doslip, lim)

    def _slip_down(self, pmin: float, price: float, doslip: bool = True, lim: bool = False) -> Any:
        if price < 0 and doslip and self.p.slip_perc:
            return price * (1 + self.p.slip_perc)
        return super()._slip_down(pmin, price, doslip, lim)


def set_costs(
    cerebro: Any,
    *,
    commission: float = Account.commission,
    slippage: float = Account.slippage,
    borrowing: float = Account.borrowing,
) -> None:
    """Charge commission and slippage, as shares of each fill, and yearly interest on shorts.

    This replaces the broker's default commission scheme; those set for named feeds remain.
    """
    Account(commission=commission, slippage=slippage, borrowing=borrowing)  # checks them
    if type(cerebro.broker) is bt.brokers.BackBroker:
        cerebro.broker.__class__ = SlippingBroker
    cerebro.broker.addcommissioninfo(_Scheme(commission=commission, interest=borrowing))
    # Without slip_out, a bar whose high equals its low (any closes-only series) would slip free.
    cerebro.broker.set_slippage_perc(slippage, slip_out=True)
