"""Each trade in detail: its prices, its costs, and how far the price went for and against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from btscore.arrays import Floats, Ints, previous, sum_by
from btscore.bets.bet_tables import Legs
from btscore.bets.record import Instrument, Phase, Rows

_PRICED = ("units", "entry_price", "exit_price", "largest_move_against", "largest_move_in_favour")


@dataclass(frozen=True, eq=False)
class LegFills:
    """An instrument's fills, with each reversal split so that every fill is in one leg."""

    fills: Rows
    leg: Ints  # of each fill
    first: Ints  # the fill that opens each leg
    last: Ints


def leg_fills(instrument: Instrument) -> LegFills:
    after = instrument.after_fills
    reverses = after * previous(after) < 0
    source = np.repeat(np.arange(len(after)), 1 + reverses)
    held = after[source]
    held[(np.cumsum(1 + reverses) - 2)[reverses]] = 0.0
    sizes = np.diff(held, prepend=0.0)
    moved = sizes != 0
    fills = instrument.fills.take(source[moved])  # several times as fast as indexing such rows
    fills["size"], opens = sizes[moved], previous(held)[moved] == 0
    fills["fee"] *= fills["size"] / instrument.traded[source[moved]]
    first = np.flatnonzero(opens)
    return LegFills(fills, np.cumsum(opens) - 1, first, np.append(first, len(fills))[1:] - 1)


def trade_details(legs: Sequence[Legs], count: int) -> dict[str, Floats]:
    """Columns for `count` trades. A spread has its legs' costs, and NaN for units and prices."""
    columns = {name: np.full(count, np.nan) for name in _PRICED}
    fees, interest, members = np.zeros((3, count))
    for part in legs:
        own = _leg_details(part)
        for name, column in columns.items():
            column[part.trades] = own[name]
        fees += sum_by(part.trades, own["fees"], count)
        interest += sum_by(part.trades, own["interest"], count)
        members += np.bincount(part.trades, minlength=count)
    for column in columns.values():
        column[members > 1] = np.nan
    return {**columns, "fees": fees, "interest": interest}


def only_trades(legs: Sequence[Legs], trades: Ints) -> Iterator[Instrument]:
    """The instruments of those trades, with no other fills or interest."""
    for part in legs:
        if (chosen := np.isin(part.trades, trades)).any():
            split, item = leg_fills(part.position), part.position
            interest = item.interest * np.append(False, chosen)[_running(part)]
            yield replace(item, fills=split.fills[chosen[split.leg]], interest=interest)


def _running(part: Legs) -> Ints:
    """For each bar, the leg that was last opened before it, counted from 1."""
    return np.searchsorted(part.bets.opened, np.arange(len(part.position.close)))


def _leg_details(part: Legs) -> dict[str, Floats]:
    item, bets, split = part.position, part.bets, leg_fills(part.position)
    fills, count = split.fills, len(bets)
    along = fills["size"] * bets.side[split.leg]
    added, removed = np.maximum(along, 0), np.maximum(-along, 0)

    def total(values: Floats) -> Floats:
        return sum_by(split.leg, values, count)

    units = total(added)
    unsold = np.where(bets.is_open, total(along) * item.close[bets.closed], 0.0)
    # From the first fill: against its average price, a trade that averaged down would look a gain.
    start = fills["price"][split.first]
    moves = (_price_range(part, split) - start) * bets.side / np.where(start, abs(start), np.nan)
    return {
        "units": units,
        "entry_price": total(added * fills["price"]) / units,
        "exit_price": (total(removed * fills["price"]) + unsold) / units,
        "largest_move_against": moves.min(axis=0) + 0.0,
        "largest_move_in_favour": moves.max(axis=0) + 0.0,
        "fees": total(fills["fee"]),
        "interest": sum_by(_running(part), item.interest, count + 1)[1:],
    }


def _price_range(part: Legs, split: LegFills) -> Floats:
    """The lowest and highest price that each leg is known to have been held through."""
    item, bets, fills = part.position, part.bets, split.fills
    if not len(bets):
        return np.empty((2, 0))
    entry, exit_ = fills.take(split.first), fills.take(split.last)
    late = entry["phase"] >= Phase.INSIDE
    first = bets.opened + late
    stop = bets.closed + (bets.is_open | (exit_["phase"] == Phase.CLOSE))
    held_on = late & (stop > bets.opened)  # from inside its first bar to that bar's close
    saw_open = (exit_["phase"] == Phase.INSIDE) & (bets.closed >= first)
    ends = []
    for extreme, pick, sign in ((item.low, np.fmin, -1), (item.high, np.fmax, 1)):
        prices = np.append(pick(extreme, pick(item.open, item.close)), np.nan)
        whole_bars = pick.reduceat(prices, np.column_stack([first, stop]).ravel())[::2]
        # A fill below the open came on the way to the low, and one above on the way to the high.
        on_the_way = sign * (entry["quote"] - item.open[bets.opened]) > 0
        on_the_way &= held_on & (entry["phase"] == Phase.INSIDE)
        seen = [
            pick.reduceat(fills["price"], split.first),
            np.where(first < stop, whole_bars, np.nan),
            np.where(held_on, item.close[bets.opened], np.nan),
            np.where(on_the_way, prices[bets.opened], np.nan),
            np.where(saw_open, item.open[bets.closed], np.nan),
        ]
        ends.append(pick.reduce(seen))
    return np.array(ends)
