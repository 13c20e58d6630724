"""Perturbations of a market: the same up to a bar, and different after it."""

from collections.abc import Callable

import numpy as np

from btscore.data.market import Market


def cut_off(market: Market, row: int) -> Market:
    rows = slice(row + 1)
    return market.with_rows(market.prices[rows], market.features[rows], market.stale[rows])


def mirrored(market: Market, row: int) -> Market:
    """Every later move is reversed and larger."""
    return _scaled(market, row, -1.5)


def calmed(market: Market, row: int) -> Market:
    """Every later move is a tenth of its size."""
    return _scaled(market, row, 0.1)


def mirrored_from_the_open(market: Market, row: int) -> Market:
    """As `mirrored`, but from the open of that bar."""
    prices = mirrored(market, row).prices
    open_, high, low, close = market.prices.iloc[row][["open", "high", "low", "close"]]
    mirror = 2 * open_ - np.array([low, high, close])
    prices.loc[prices.index[row], ["high", "low", "close"]] = mirror
    return market.with_rows(prices, market.features, market.stale)


PERTURBATIONS: dict[str, Callable[[Market, int], Market]] = {
    "reversed": mirrored,
    "calmed": calmed,
    "cut off": cut_off,
}


def _scaled(market: Market, row: int, factor: float) -> Market:
    prices, features = market.prices.copy(), market.features.copy()
    later, fields = prices.index[row + 1 :], ["open", "high", "low", "close"]
    bars, anchor = prices.loc[later, fields].to_numpy(), prices["close"].iloc[row]
    if anchor > 0 and (bars > 0).all():
        bars = anchor * (bars / anchor) ** factor
    else:
        bars = anchor + (bars - anchor) * factor
    bars[:, 1], bars[:, 2] = bars.max(axis=1), bars.min(axis=1)
    prices.loc[later, fields] = bars
    prices.loc[later, "volume"] *= factor**2
    if features.shape[1]:
        values = features.loc[later].to_numpy()
        base = np.nan_to_num(features.iloc[: row + 1].median().to_numpy())
        features.loc[later] = base + (values - base) * factor
    return market.with_rows(prices, features, market.stale)
