"""What an order says: the probability stated for it, and where in the bar it filled."""

import math
from typing import Any

import backtrader as bt

from btscore.analyzers.journal import Journal, as_probability, percent_hint
from btscore.bets.record import Phase
from btscore.errors import InputError


def stated_probability(order: Any, journal: Journal, feed: int) -> float:
    """The chance that a trade opened by `order` wins, or NaN if none was stated."""
    probability = given_probability(order)
    p_up = journal.p_up_of_order.pop(order.ref, math.nan)
    if probability is not None or math.isnan(p_up):  # it takes nothing from the attribute
        journal.orders_with_unnamed_feed.discard(order.ref)
    if probability is None:
        p_up = journal.current_p_up(feed) if journal.attribute is None else p_up
        probability = p_up if order.isbuy() else 1 - p_up
    # A bracket copies its keywords to its exits, which were never bets of their own.
    return probability if order.p.parent is None else math.nan


def given_probability(order: Any) -> float | None:
    """The order's own `probability=`. A bad one raises an error that names the order."""
    given = order.info.get("probability")  # reading it as an attribute would create it
    if given is None:
        return None
    if hasattr(given, "lines"):
        raise InputError(
            f"{_name(order)} has a line as its probability. Pass its present value: line[0]."
        )
    probability = as_probability(given)
    if probability is None:
        raise InputError(
            f"{_name(order)} has probability={given!r:.60}, which must be between 0 and 1."
            + percent_hint(given)
        )
    return probability


def _name(order: Any) -> str:
    feed = f" {order.data._name}" if order.data._name else ""
    return (
        f"Order {order.ref} ({order.ordtypename().lower()} {abs(order.created.size):g}{feed}, "
        f"made on {order.data.num2date(order.created.dt):%Y-%m-%d})"
    )


def bar_field(feed: Any, name: str) -> float:
    """A value of the bar that the broker fills in: under replay, of the latest piece of it."""
    tick = feed.__dict__.get(f"tick_{name}")
    return getattr(feed.lines, name)[0] if tick is None else tick


def limit_of(order: Any, price: float) -> float:
    """The limit at which an order rested before it filled at `price`, or NaN."""
    if order.exectype == bt.Order.Limit:
        return order.created.price
    rests = order.exectype in (bt.Order.StopLimit, bt.Order.StopTrailLimit)
    return price if rests and price == order.created.pricelimit != order.created.price else math.nan


def place_in_bar(order: Any, fill: Any, broker: Any) -> tuple[Phase, float]:
    """When a fill happened, and its price before slippage where that is inside the bar."""
    feed, kind, price = order.p.data, order.exectype, fill.price
    if feed._compensate is not None:  # priced on another feed's bar
        return Phase.INSIDE, price
    if kind == bt.Order.Market:
        cheats = broker.p.coc and order.info.get("coc", True)
        return Phase.PREVIOUS_CLOSE if cheats else Phase.OPEN, price
    if kind == bt.Order.Close:
        return Phase.CLOSE if fill.dt == feed.datetime[0] else Phase.PREVIOUS_CLOSE, price
    open_, level = bar_field(feed, "open"), order.created.price
    beyond = (open_ - level) * (1 if order.isbuy() else -1)
    if kind in (bt.Order.Stop, bt.Order.StopTrail):
        return (Phase.OPEN, price) if beyond >= 0 else (Phase.INSIDE, level)
    gapped = beyond <= 0 if kind == bt.Order.Limit else price == open_
    return Phase.OPEN if gapped else Phase.INSIDE, price
