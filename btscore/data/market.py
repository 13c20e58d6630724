"""Prices and features on one calendar."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btscore.arrays import Bools
from btscore.data.bars import tradable_bars
from btscore.data.features import Lags, Transforms, build_features
from btscore.data.prices import prices_of
from btscore.data.series import series_of
from btscore.data.table import distinct, from_frame


class Market:
    """One instrument's bars, and the features that were public at each decision.

    Args:
        prices: a DataFrame with dates and at least a close, or a Series of closes.
        features: raw series in a DataFrame or Series, a list of those, or a dict of them by name.
        lag: days that features wait before use: one value, or a dict by source or column with
            "*" for the rest. 0 means that a day's value is public before the next open. Unless
            stated it is 1, and a series slower than daily is refused.
        transforms: a dict from a column, a spread ("10Y - 3M") or "*" to one or several of
            "change", "log-change", "level", "as-is" and "drop". "change:1,5" sets horizons.
        max_age: days for which an observation stays usable; 7, or two periods of a slow series.
        ticker: the instrument to take, if `prices` holds several.
        name: what feeds and reports call the instrument.

    Attributes:
        prices: open, high, low, close and volume. `open` is where a market order fills.
        features: row t holds what was public for the decision after bar t; NaN if missing.
        stale: for each bar, whether some series has ended or is in a long gap, or none has begun.
        read_from: the column that each price came from.
        recipes: each feature's source, transform and lag.
        notes: what was dropped, repaired or assumed.
    """

    def __init__(
        self,
        prices: pd.DataFrame | pd.Series,
        features: Any = None,
        *,
        lag: Lags = None,
        transforms: Transforms = None,
        max_age: int | None = None,
        ticker: str | None = None,
        name: str | None = None,
    ) -> None:
        self.name = str(name or ticker or _name_of(prices, "prices"))
        given = prices_of(from_frame(prices, self.name), ticker=ticker)
        self.prices, repairs = tradable_bars(given, self.name)
        self.read_from: dict[str, str] = prices.attrs.get("columns", given.attrs["columns"])
        index = self.prices.index
        sources = _sources(features)
        built = build_features(sources, index.to_numpy(), given.index.tz, lag, transforms, max_age)
        self.features = pd.DataFrame(built.columns, index=index, dtype=np.float64)
        self.features.attrs["transform"] = "as-is"  # should they be given to another Market
        self.stale = built.stale
        self.recipes = built.recipes
        read = [note for frame in sources.values() for note in frame.attrs["notes"]]
        self.notes = list(dict.fromkeys([*given.attrs["notes"], *repairs, *read, *built.notes]))

    def feed(self, **params: Any) -> Any:
        """A Backtrader feed of these prices that carries the features. Takes any feed parameter."""
        from btscore.data.feed import feed_of

        return feed_of(self, **params)

    def with_rows(self, prices: pd.DataFrame, features: pd.DataFrame, stale: Bools) -> "Market":
        """A copy that holds these rows, already clean and aligned, as they are."""
        market = copy.copy(self)
        market.prices, market.features, market.stale = prices, features, np.asarray(stale, bool)
        market.notes = list(self.notes)
        return market

    def __repr__(self) -> str:
        return f"<Market {self.name}: {len(self.prices):,} bars, {self.features.shape[1]} features>"


def _name_of(frame: Any, default: str) -> str:
    return str(getattr(frame, "attrs", {}).get("name", default))


def _sources(features: Any) -> dict[str, pd.DataFrame]:
    """Each source's series as floats on a sorted index, by the source's name."""
    if isinstance(features, Mapping):
        names, frames = [str(name) for name in features], list(features.values())
    else:
        frames = list(features) if isinstance(features, list | tuple) else [features]
        frames = [frame for frame in frames if frame is not None]
        names = [_name_of(frame, "features") for frame in frames]
    sources = {}
    for name, frame in zip(distinct(names), frames, strict=True):
        if isinstance(frame, pd.DataFrame) and frame.columns.empty:
            continue
        if isinstance(frame, pd.Series) and isinstance(features, Mapping):
            frame = frame.rename(name)
        sources[name] = series_of(from_frame(frame, name))
        sources[name].attrs |= {key: frame.attrs.get(key) for key in ("lag", "transform")}
    return sources
