"""The costs that `btscore run` charges."""

from typing import Any

import backtrader as bt

from btscore._backtrader import SlippingBroker, feed_name
from btscore.data.contract import Contract
from btscore.strategies.account import Account


class _Scheme(bt.CommissionInfo):
    """Backtrader's stock scheme, except that a negative price turns no cost into income."""

    params = (("fee", 0.0),)

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return abs(size) * self.p.commission * abs(price) * self.p.mult + abs(size) * self.p.fee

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
    install_schemes(cerebro, Account(commission=commission, slippage=slippage, borrowing=borrowing))


def install_schemes(cerebro: Any, account: Account) -> None:
    """Give the broker the account's costs, and a scheme for each feed's contract."""
    if type(cerebro.broker) is bt.brokers.BackBroker:
        cerebro.broker.__class__ = SlippingBroker
    cerebro.broker.addcommissioninfo(_scheme_for(Contract(), account))
    for feed in cerebro.datas:
        if (market := vars(feed).get("market")) and market.contract != Contract():
            cerebro.broker.addcommissioninfo(_scheme_for(market.contract, account), feed_name(feed))
    # Without slip_out, a bar whose high equals its low (any closes-only series) would slip free.
    cerebro.broker.set_slippage_perc(account.slippage, slip_out=True)


def _scheme_for(contract: Contract, account: Account) -> _Scheme:
    return _Scheme(
        commission=account.commission,
        commtype=_Scheme.COMM_PERC,
        fee=contract.fee,
        interest=account.borrowing if contract.is_funded else 0.0,
        mult=contract.multiplier,
        margin=contract.margin,
        stocklike=not contract.margin and contract.multiplier == 1,
    )
