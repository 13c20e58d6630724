"""A market from Yahoo tickers."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd

from btscore.data.clock import period
from btscore.data.downloads import history
from btscore.data.features import Lags, Transforms
from btscore.data.market import Market
from btscore.data.prices import prices_of
from btscore.data.table import from_frame
from btscore.errors import DataError, InputError

# Treasury yields at 13 weeks and 5, 10 and 30 years, and four currencies against the dollar.
DEFAULT_FEATURES = ["^IRX", "^FVX", "^TNX", "^TYX", "EURUSD=X", "JPY=X", "GBPUSD=X", "CHF=X"]


def load_yahoo(
    symbol: str,
    *,
    features: Any = None,
    start: str | date | None = None,
    end: str | date | None = None,
    refresh: bool = False,
    lag: Lags = None,
    transforms: Transforms = None,
    max_age: int | None = None,
    opens: str | None = None,
) -> Market:
    """Daily bars of `symbol`, adjusted for splits and dividends, with features.

    Args:
        features: tickers, DataFrames or both. By default four Treasury yields and four exchange
            rates; `[]` for none.
        start, end: the first and last dates to keep, both included. By default all there are.
        refresh: download every ticker again, instead of using the cache.
        lag, transforms, max_age, opens: as for `Market`. Tickers have no lag for an instrument
            that opens in the American morning, when every market's previous day is over, else 1.

    Raises:
        DownloadError: an unknown ticker, a rate limit, no network, or a reply that is not prices.
    """
    first, last = _day(start, "start"), _day(end, "end")
    prices = _prices(symbol, refresh)
    name = prices.attrs["name"]
    opens_later = str(prices.index.tz).startswith("America/") and not name.endswith(("=F", "=X"))
    days = prices.index.tz_localize(None).normalize()
    wanted = (days >= (first or days[0])) & (days <= (last or days[-1]))
    if not wanted.any():
        raise DataError(
            f"{name} has no bars between those dates; it runs from {days[0]:%Y-%m-%d} to "
            f"{days[-1]:%Y-%m-%d}."
        )
    wait = 0 if opens_later else 1
    if isinstance(features, str | pd.DataFrame | pd.Series):
        features = [features]
    if features is None:  # the currencies' histories are shorter than many instruments'
        defaults = feature_sources(DEFAULT_FEATURES, refresh=refresh, lag=wait)
        features = [each for each in defaults if each.index[0].date() < days[wanted][-1].date()]
    elif isinstance(features, Sequence):
        features = feature_sources(features, refresh=refresh, lag=wait)
    shaping: dict[str, Any] = {"lag": lag, "transforms": transforms, "max_age": max_age}
    market = Market(prices[wanted], features, opens=opens, splits="none", **shaping)
    market.notes = _merged(market.notes)
    return market


def feature_sources(sources: Sequence[Any], *, refresh: bool, lag: int = 1) -> list[Any]:
    """`sources` with each ticker replaced by its closes."""
    return [_closes(each, refresh, lag) if isinstance(each, str) else each for each in sources]


def _closes(symbol: str, refresh: bool, lag: int) -> pd.DataFrame:
    prices = _prices(symbol, refresh)
    name = prices.attrs["name"]
    closes = prices["close"].to_frame(name)
    closes.attrs = {"name": name, "lag": lag, "notes": prices.attrs["notes"]}
    return closes


def _prices(symbol: str, refresh: bool) -> pd.DataFrame:
    name = str(symbol).strip().upper()
    if not re.fullmatch(r"[\^A-Z0-9][A-Z0-9.&=_-]{0,30}", name):
        raise InputError(f"{symbol!r} is not a Yahoo ticker, such as SPY, ^TNX or EURUSD=X.")
    bars, age = history(name, refresh)
    table = from_frame(bars, name)
    table.note(age)
    prices = prices_of(table, keep="last")
    prices.attrs["name"] = name
    return prices


def _day(value: str | date | None, argument: str) -> pd.Timestamp | None:
    if value is None:
        return None
    first, last = period(argument, value)
    return pd.Timestamp(first if argument == "start" else last).normalize()


def _merged(notes: list[str]) -> list[str]:
    """Notes with those that say the same of several tickers made one."""
    subjects: dict[str, list[str]] = {}
    for note in notes:
        subject, _, rest = note.partition(": ")
        subjects.setdefault(rest, []).append(subject)
    return [f"{', '.join(names)}: {rest}".removesuffix(": ") for rest, names in subjects.items()]
