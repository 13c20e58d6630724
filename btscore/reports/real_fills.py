"""Set the fills that a broker really made against those of the backtest."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from btscore.bets.record import Instrument, Record
from btscore.data.clock import time_labels

_NEAREST_FIRST = (0, 1, -1, 2)  # bars after the backtest's fill in which a real one may match it


@dataclass(frozen=True)
class FillPair:
    """All purchases, or all sales, of an instrument in one bar. A missed one has no real part.

    `slippage` is what the real price cost beyond the backtest's, as a share of that.
    """

    instrument: str
    time: str | None = None
    units: float | None = None
    price: float | None = None
    real_time: str | None = None
    real_units: float | None = None
    real_price: float | None = None
    slippage: float | None = None
    real_worth: float | None = None  # in the account's currency


def paired_fills(backtest: Record, real: Record, first: int) -> list[FillPair]:
    """From bar `first` of the backtest on. Real prices are put on the backtest's scale."""
    labels, pairs = time_labels(backtest.time), []
    bar_of = np.searchsorted(backtest.time, real.time, "right") - 1
    ours, theirs = ({x.name: x for x in record.instruments} for record in (backtest, real))
    for name, side in product(ours | theirs, (1, -1)):
        own, other = ours.get(name), theirs.get(name)
        wanted = _by_bar(own, side, np.arange(len(backtest)), first)
        made = _by_bar(other, side, bar_of, first, own)
        matches: dict[int, int] = {}
        taken: set[int] = set()
        for delay, bar in product(_NEAREST_FIRST, wanted):
            if bar not in matches and bar + delay in made and bar + delay not in taken:
                matches[bar] = bar + delay
                taken.add(bar + delay)
        for bar, (units, price, _) in wanted.items():
            if (real_bar := matches.get(bar)) is None:
                pairs.append(FillPair(name, labels[bar], units, price))
                continue
            real_units, paid, worth = made[real_bar]
            cost = side * (paid - price) / abs(price) if price else None
            real_part = labels[real_bar], real_units, paid, cost, worth
            pairs.append(FillPair(name, labels[bar], units, price, *real_part))
        for bar in made.keys() - taken:
            units, paid, worth = made[bar]
            pairs.append(FillPair(name, None, None, None, labels[bar], units, paid, None, worth))
    return sorted(pairs, key=lambda pair: pair.time or pair.real_time or "")


def _by_bar(
    item: Instrument | None,
    side: int,
    bar_of: np.ndarray,
    first: int,
    scale: Instrument | None = None,
) -> dict[int, tuple[float, float, float]]:
    """The units, mean price and worth of one side's fills, by the backtest's bar."""
    if item is None:
        return {}
    fills = item.fills[(item.fills["size"] * side > 0) & (bar_of[item.fills["bar"]] >= first)]
    bars, which = np.unique(bar_of[fills["bar"]], return_inverse=True)
    amounts = fills["size"] * fills["price"]
    ratio = scale.close[bars[which]] / item.close[fills["bar"]] if scale else 1.0
    units, paid, worth = (
        np.bincount(which, x).tolist()
        for x in (fills["size"], amounts * ratio, np.abs(amounts) * item.point_value[fills["bar"]])
    )
    return {
        bar: (n, x / n, w) for bar, n, x, w in zip(bars.tolist(), units, paid, worth, strict=True)
    }
