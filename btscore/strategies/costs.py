"""The costs that `btscore run` charges."""

from typing import Any

import backtrader as bt

from btscore.strategies.defaults import BORROWING, COMMISSION, SLIPPAGE
from btscore.strategies.sizing import check_range


class _Scheme(bt.CommissionInfo):
    """Backtrader's stock scheme, except that a negative price turns no cost into income."""

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return abs(size) * self.p.commission * abs(price)

    def _get_credit_interest(self, *args: Any) -> float:
        return abs(super()._get_credit_interest(*args))


def set_costs(
    cerebro: Any,
    *,
    commission: float = COMMISSION,
    slippage: float = SLIPPAGE,
    borrowing: float = BORROWING,
) -> None:
    """Charge commission and slippage, as shares of each fill, and yearly interest on shorts.

    This replaces the broker's default commission scheme; those set for named feeds remain.
    """
    check_costs(commission, slippage, borrowing)
    cerebro.broker.addcommissioninfo(_Scheme(commission=commission, interest=borrowing))
    # Without slip_out, a bar whose high equals its low (any closes-only series) would slip free.
    cerebro.broker.set_slippage_perc(slippage, slip_out=True)


def check_costs(commission: float, slippage: float, borrowing: float) -> None:
    check_range("commission (a share: 0.0001 is 1 bp)", commission, 0, 0.1)
    check_range("slippage (a share: 0.0001 is 1 bp)", slippage, 0, 0.1)
    check_range("borrowing (a share a year: 0.01 is 1%)", borrowing, 0, 1)
