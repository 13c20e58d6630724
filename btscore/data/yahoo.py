"""A market from Yahoo's daily history, which is kept in the user's cache folder."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from json import JSONDecodeError
from typing import Any
from urllib.parse import quote

import pandas as pd

from btscore.data.clock import period
from btscore.data.features import Lags, Transforms
from btscore.data.market import Market
from btscore.data.readers.rows import Origin, from_frame, prices_of
from btscore.errors import DataError, DownloadError, InputError
from btscore.storage import cache_folder, write_atomic
from btscore.text import counted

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
    """Download an instrument and its features from Yahoo, or take them from the cache.

    Args:
        symbol: a ticker such as SPY, ^GSPC or EURUSD=X.
        features: tickers, DataFrames or both. By default four Treasury yields and four exchange
            rates; `[]` for none.
        start, end: the first and last dates to keep, both included. By default all there are.
        refresh: download every ticker again, instead of using the cache.
        lag, transforms, max_age, opens: as for `Market`. Tickers have no lag for an instrument
            that opens in the American morning, when every market's previous day is over, else 1.

    Returns:
        Daily bars, adjusted for splits and dividends, with their features.

    Raises:
        DownloadError: an unknown ticker, a rate limit, no network, or a reply that is not prices.

    Example:
        >>> market = load_yahoo("SPY", features=["^VIX"], start="2010-01-01")  # doctest: +SKIP
    """
    first, last = _day(start, "start"), _day(end, "end")
    prices = _prices(symbol, refresh)
    name = Origin.of(prices).name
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
    origin = Origin.of(prices)._replace(lag=lag)
    return origin.mark(prices["close"].to_frame(origin.name))


def _prices(symbol: str, refresh: bool) -> pd.DataFrame:
    name = str(symbol).strip().upper()
    if not re.fullmatch(r"[\^A-Z0-9][A-Z0-9.&=_-]{0,30}", name):
        raise InputError(f"{symbol!r} is not a Yahoo ticker, such as SPY, ^TNX or EURUSD=X.")
    bars, age = _history(name, refresh)
    rows = from_frame(bars, name)
    rows.note(age)
    return prices_of(rows, keep="last")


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


def _history(symbol: str, refresh: bool) -> tuple[pd.DataFrame, str]:
    """All finished daily bars of `symbol`, in the exchange's zone, and a note on their age."""
    path = cache_folder() / "yahoo" / f"{quote(symbol, safe='')}.parquet"
    if not refresh:
        with suppress(OSError, ValueError, KeyError):  # a damaged copy is replaced
            bars = pd.read_parquet(path)
            fetched = pd.Timestamp(bars.attrs["fetched"])  # kept in the Parquet file's metadata
            age = counted(max(0, (_now() - fetched).days), "day")
            return bars, f"from the cache of {fetched:%Y-%m-%d}, {age} old (--refresh renews it)"
    bars = _download(symbol)
    try:
        write_atomic(path, bars.to_parquet())
    except OSError as error:
        return bars, f"downloaded just now, but not cached ({error.strerror})"
    return bars, "downloaded just now"


def _download(symbol: str) -> pd.DataFrame:
    import yfinance as yf
    from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

    started = _now()
    try:
        with _raising_quietly():
            bars = yf.Ticker(symbol).history(period="max", auto_adjust=False, actions=False)
    except YFRateLimitError as error:
        raise DownloadError(
            f"Yahoo refused {symbol}: too many requests. Wait some minutes and try again."
        ) from error
    except YFTickerMissingError as error:
        raise _unknown(symbol) from error
    except Exception as error:  # yfinance lets through whatever its parsing or HTTP library raises
        raise DownloadError(_failure(symbol, error)) from error
    if not bars.empty:
        # Today's bar carries no sign of whether the session is over.
        bars = bars[bars.index.date < started.tz_convert(bars.index.tz).date()]
    if bars.empty or bars["Close"].isna().all():
        raise _unknown(symbol)
    bars.attrs = {"fetched": started.isoformat()}
    return bars


def _failure(symbol: str, error: Exception) -> str:
    if isinstance(error, JSONDecodeError) or "CURRENTLY DOWN" in str(error):
        return (
            f"Yahoo answered for {symbol} with a web page instead of prices. The service may be "
            "down, or a proxy or login page may be in the way."
        )
    if isinstance(error, OSError):
        return f"Could not reach Yahoo for {symbol}. Check the network connection."
    return f"yfinance failed on {symbol} ({error!r:.150}). A newer release of it may help."


def _unknown(symbol: str) -> DownloadError:
    return DownloadError(f"Yahoo has no prices for {symbol}: the ticker is unknown or delisted.")


@contextmanager
def _raising_quietly() -> Iterator[None]:
    """By default yfinance logs a failure and returns an empty frame. Both settings are global."""
    import yfinance as yf

    logger = logging.getLogger("yfinance")
    before = yf.config.debug.hide_exceptions, logger.disabled
    yf.config.debug.hide_exceptions, logger.disabled = False, True
    with suppress(AttributeError):  # its memory of replies would repeat a bad one
        yf.data.YfData.cache_get.cache_clear()
    try:
        yield
    finally:
        yf.config.debug.hide_exceptions, logger.disabled = before


def _now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")
