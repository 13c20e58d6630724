"""Other futures for a market: the same up to a bar, and different after it."""

from collections.abc import Callable

import numpy as np

from btscore.data.market import Market


def cut_off(market: Market, row: int) -> Market:
    rows = slice(row + 1)
    prices, features, extras = market.prices[rows], market.features[rows], market.extras[rows]
    return market.with_rows(prices, features, market.stale[rows], extras)


def mirrored(market: Market, row: int) -> Market:
    """Every later move is reversed and larger."""
    return _scaled(market, row, -1.5)


def calmed(market: Market, row: int) -> Market:
    """Every later move is a tenth of its size."""
    return _scaled(market, row, 0.1)


def mirrored_from_the_open(market: Market, row: int) -> Market:
    """As `mirrored`, but from the open of that bar."""
    prices = mirrored(market, row).prices
    open_, high, low, close = market.prices.iloc[row, :4]
    prices.iloc[row, 1:4] = 2 * open_ - np.array([low, high, close])
    other = mirrored(market, max(row - 1, 0))  # a row's further lines are not known at its open
    return market.with_rows(prices, other.features, market.stale, other.extras)


PERTURBATIONS: dict[str, Callable[[Market, int], Market]] = {
    "reversed": mirrored,
    "calmed": calmed,
    "cut off": cut_off,
}


def _scaled(market: Market, row: int, factor: float) -> Market:
    prices, features, extras = market.prices.copy(), market.features.copy(), market.extras.copy()
    later, fields = prices.index[row + 1 :], ["open", "high", "low", "close"]
    bars, anchor = prices.loc[later, fields].to_numpy(), prices["close"].iloc[row]
    if anchor > 0 and (bars > 0).all():
        bars = anchor * (bars / anchor) ** factor
    else:
        bars = anchor + (bars - anchor) * factor
    bars[:, 1], bars[:, 2] = bars.max(axis=1), bars.min(axis=1)
    prices.loc[later, fields] = bars
    prices.loc[later, "volume"] *= factor**2
    for frame in (features, extras):
        if frame.shape[1]:
            base = np.nan_to_num(frame.iloc[: row + 1].median().to_numpy())
            frame.loc[later] = base + (frame.loc[later].to_numpy() - base) * factor
    return market.with_rows(prices, features, market.stale, extras)
