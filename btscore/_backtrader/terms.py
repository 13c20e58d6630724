"""Brokers that take a contract's terms into account: ticks, minimum fees, lots and credit."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from btscore._backtrader import STOPS, HookedBroker, SlippingBroker
from btscore.errors import InputError

_execute = HookedBroker._execute  # quicker than `super`, on a path that every order takes twice


def resize(order: Any, size: float) -> None:
    """Change the signed size of an order that has yet to be submitted."""
    order.size = order.created.size = order.executed.remsize = size
    order.p.size = abs(size)


class QuotingBroker(SlippingBroker):
    """Slips by each feed's ticks, and tells a scheme the size of the order that it is charging."""

    slip_ticks = 0.0
    has_minimum_fee = False

    def _try_exec(self, order: Any) -> None:
        if not (self.slip_ticks or self.has_minimum_fee):
            return super()._try_exec(order)
        scheme = self.getcommissioninfo(order.p.data)
        if self.slip_ticks:
            if not (tick := hasattr(scheme, "contract") and scheme.contract.tick):
                raise InputError("Slippage in ticks needs a Contract with a tick for every feed.")
            self.p.slip_fixed = self.slip_ticks * tick
        scheme.order_size = order.executed.remsize
        super()._try_exec(order)
        scheme.order_size = 0.0


class LendingBroker(QuotingBroker, HookedBroker):
    """Lets a subclass decide which fills the account can afford. Sales come first."""

    # Of an order and its price: cash to lend for that fill alone, or if negative to withhold.
    credit: Callable[[Any, float], float]
    note_fill: Callable[[Any, float], None]  # of a feed and the price, after a try at a fill
    tries_new_orders: Any  # whether cash must cover a new order at the last close

    def init(self) -> None:
        super().init()
        self._bought = defaultdict[Any, float](float)  # net units under order, by feed

    def is_bought(self, feed: Any) -> bool:
        """Whether the orders in hand, bar stops and the exits of brackets, are no net sale."""
        return self._bought[feed] >= 0

    def check_submitted(self) -> None:
        """Feeds that are being sold come first, since sales pay for purchases."""
        new, waiting = self.submitted, self.pending
        if len(new) + len(waiting) > 1:
            self._bought.clear()
            for order in (*new, *waiting):
                if order.p.parent is None and order.exectype not in STOPS:
                    self._bought[order.p.data] += order.executed.remsize
        if len(new) > 1:
            in_turn = sorted(new, key=lambda order: self.is_bought(order.p.data))
            new.clear()
            new.extend(in_turn)
        super().check_submitted()

    def _execute(
        self,
        order: Any,
        ago: Any = None,
        price: Any = None,
        cash: Any = None,
        position: Any = None,
        dtcoc: Any = None,
    ) -> Any:
        if ago is None:  # the trial of a new order, which returns the cash left
            return _execute(self, order, ago, price, cash, position) if self.tries_new_orders else 0
        if price is not None:
            credit = self.credit(order, price)
            self.cash += credit
            _execute(self, order, ago, price, cash, position, dtcoc)
            self.cash -= credit
            self.note_fill(order.p.data, price)
        return None
