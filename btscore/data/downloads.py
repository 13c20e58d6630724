"""Daily history from Yahoo, kept in the user's cache folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import JSONDecodeError
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from btscore.errors import DownloadError
from btscore.storage import cache_folder, write_atomic
from btscore.text import counted


def history(symbol: str, refresh: bool) -> tuple[pd.DataFrame, str]:
    """All finished daily bars of `symbol`, in the exchange's zone, and a note on their age."""
    folder = cache_folder()
    path = folder / "yahoo" / f"{quote(symbol, safe='')}.parquet"
    bars = None if refresh else _cached(path)
    if bars is not None:
        fetched = pd.Timestamp(bars.attrs["fetched"])
        age = counted(max(0, (_now() - fetched).days), "day")
        return bars, f"from the cache of {fetched:%Y-%m-%d}, {age} old (--refresh renews it)"
    bars = _download(symbol)
    try:
        write_atomic(path, bars.to_parquet())
    except OSError as error:
        return bars, f"downloaded just now, but not cached ({error.strerror})"
    return bars, "downloaded just now"


def _cached(path: Path) -> pd.DataFrame | None:
    try:
        bars = pd.read_parquet(path)
    except (OSError, ValueError):
        return None
    return bars if "fetched" in bars.attrs else None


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
