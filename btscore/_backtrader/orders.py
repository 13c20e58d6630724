"""Cheaper notices in a lean run, and no hoard of finished orders."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import backtrader as bt

from btscore._backtrader.fallback import step_aside
from btscore._backtrader.lines import is_stock

MOST_NOTICES = 10_000  # that are kept for a strategy which does not mention them


class _Forgotten:
    """Stands for a list of past orders. A read of it steps aside."""

    def append(self, _: Any) -> None:
        pass

    extend = append
    __iter__ = __len__ = __getitem__ = __getattr__ = __repr__ = step_aside


def lighten_orders(strategy: Any, names: set[str], undo: ExitStack) -> Callable[[], None]:
    """Returns a stand-in for `strategy.clear`. `names` are those that its code mentions."""
    broker = strategy.cerebro.broker
    if is_stock(broker, bt.brokers.BackBroker, "notify"):
        post = broker.notifs.append
        broker.notify = lambda order: post(notice_of(order))
        undo.callback(vars(broker).pop, "notify")
    if names & {"orders", "_orders"}:
        return strategy.clear

    def clear() -> None:
        strategy.clear()
        if type(strategy._orders) is list and len(strategy._orders) > MOST_NOTICES:
            strategy._orders = broker.orders = _Forgotten()

    return clear


def notice_of(order: Any) -> Any:
    """What `order.clone()` gives, without the detours of `copy`."""
    fields, executed = order.__dict__, order.executed
    if "data" not in fields:  # parameters are otherwise found only after a failed search
        given = order.p
        order.data, order.owner, order.parent = given.data, given.owner, given.parent
        order.tradeid, order.exectype = order.tradeid, order.exectype
    executed.markpending()
    notice, so_far = object.__new__(type(order)), object.__new__(type(executed))
    notice.__dict__, so_far.__dict__ = fields.copy(), executed.__dict__.copy()
    notice.executed = so_far
    return notice
