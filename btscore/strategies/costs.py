"""The costs that `btscore run` charges."""

from typing import Any

import backtrader as bt

from btscore._backtrader import SlippingBroker
from btscore.strategies.account import Account


class _Scheme(bt.CommissionInfo):
    """Backtrader's stock scheme, except that a negative price turns no cost into income."""

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return abs(size) * self.p.commission * abs(price)

    def _get_credit_interest(self, *args: Any) -> float:
        return abs(super()._get_credit_interest(*args))


def set_costs(
    cerebro: Any,
    *,
    commission: float = Account.commission,
    slippage: float = Account.slippage,
    borrowing: float = Account.borrowing,
) -> None:
    """Charge commission and slippage, as shares of each fill, and yearly interest on shorts.

    This replaces the broker's default commission scheme; those set for named feeds remain.

    Args:
        cerebro: the Cerebro whose broker is to charge them.
        commission: a share of each fill's value; 0.0001 is 1 bp.
        slippage: a share of the price, charged even beyond the bar's high or low.
        borrowing: yearly interest on a short's entry value; 0.01 is 1%.

    Example:
        >>> cerebro = bt.Cerebro()
        >>> set_costs(cerebro, commission=0.001)
        >>> cerebro.broker.comminfo[None].getcommission(size=10, price=200)
        2.0
    """
    Account(commission=commission, slippage=slippage, borrowing=borrowing)  # checks them
    if type(cerebro.broker) is bt.brokers.BackBroker:
        cerebro.broker.__class__ = SlippingBroker
    cerebro.broker.addcommissioninfo(_Scheme(commission=commission, interest=borrowing))
    # Without slip_out, a bar whose high equals its low (any closes-only series) would slip free.
    cerebro.broker.set_slippage_perc(slippage, slip_out=True)
