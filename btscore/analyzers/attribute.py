"""Read P(up) from an attribute of a strategy that knows nothing of btscore."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from operator import attrgetter
from typing import Any

from btscore.analyzers.journal import (
    UNNAMED_FEED,
    as_probability,
    describe,
    feed_index,
    journal_of,
    percent_hint,
)
from btscore.errors import InputError, unknown


def read_p_up(strategy: Any, name: str) -> dict[int, float]:
    """The attribute's probabilities by feed. It is a number, a line, or a dict of them by feed.

    None and NaN state nothing.
    """
    try:
        value = attrgetter(name)(strategy)
    except AttributeError:
        return {}
    values = {UNNAMED_FEED: value}
    if isinstance(value, Mapping):
        values = {feed_index(strategy, feed): item for feed, item in value.items()}
    stated = {}
    for feed, item in values.items():
        if hasattr(item, "lines"):
            item = item[0] if len(item) else None
        if (probability := as_probability(item)) is not None:
            stated[feed] = probability
        elif item is not None and not (hasattr(item, "real") and str(item) == "nan"):
            raise InputError(
                f"The attribute {name!r} must be a probability between 0 and 1, but in "
                f"{describe(strategy)} it is {item!r:.60}.{percent_hint(item)}"
            )
    return stated


class AttributeWatch:
    """Takes the attribute as a forecast after each `next`, and reads it as each order is made."""

    def __init__(self, strategy: Any, name: str, horizon: int) -> None:
        self._strategy, self._name, self._horizon = strategy, name, horizon
        self._journal = journal_of(strategy)
        self._journal.attribute = name
        # By feed, until the attribute first leaves its initial value: that, and the orders made.
        self._initial: dict[int, tuple[float, list[int]]] = {}
        plain_start = strategy.start

        def start_and_read() -> None:
            plain_start()
            with suppress(InputError):  # it is no probability yet
                stated = read_p_up(strategy, name)
                self._initial = {feed: (p_up, []) for feed, p_up in stated.items()}

        strategy.start = start_and_read
        # Every order method of a strategy ends in one of these two.
        strategy.buy, strategy.sell = self._reading(strategy.buy), self._reading(strategy.sell)
        plain_next = strategy.next

        def next_and_read() -> None:  # also when it is called from prenext
            plain_next()
            self.take_forecast()

        strategy.next = next_and_read

    def take_forecast(self) -> None:
        for feed, p_up in self._read().items():
            self._journal.state(feed, p_up, self._horizon)

    def _read(self) -> dict[int, float]:
        """The probabilities now. Once one changes, its initial value has proved a placeholder."""
        stated, journal = read_p_up(self._strategy, self._name), self._journal
        for feed in [x for x, (p_up, _) in self._initial.items() if stated.get(x, p_up) != p_up]:
            placeholder, orders = self._initial.pop(feed)
            journal.placeholders[feed] = (placeholder, journal.step)
            journal.orders_with_placeholder.update(orders)
        return stated

    def close(self) -> None:
        strategy, journal = self._strategy, self._journal
        del strategy.buy, strategy.sell, strategy.next, strategy.start
        if journal.first_step is None or hasattr(strategy, self._name.partition(".")[0]):
            return
        if len(strategy.cerebro.runningstrats) == 1:
            own = (name for name in vars(strategy) if not name.startswith(("_", "data", "line")))
            raise unknown(f"attribute of {type(strategy).__name__} in p_up:", self._name, own)
        journal.notes["This strategy has no attribute of the name given as p_up."] = 1

    def _reading(self, place_order: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(place_order)
        def place_and_read(*args: Any, **kwargs: Any) -> Any:
            order = place_order(*args, **kwargs)
            if order is not None:
                stated = self._read()
                feed = UNNAMED_FEED
                if feed in stated:
                    self._journal.orders_with_unnamed_feed.add(order.ref)
                else:
                    feed = feed_index(self._strategy, order.data)
                self._journal.p_up_of_order[order.ref] = stated.get(feed, float("nan"))
                if feed in self._initial and order.info.get("probability") is None:
                    self._initial[feed][1].append(order.ref)
            return order

        return place_and_read
