"""A market from the names of files and tickers, as the command line gives them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from btscore.data.market import Market
from btscore.data.readers.rows import source_name
from btscore.data.sample import sample_inputs
from btscore.errors import InputError

_PREFIX = "yahoo:"
_TICKER = re.compile(
    r"\^?[A-Z0-9][A-Z0-9&-]{0,14}(\.([A-Z]{1,2}|NYB|NYM|CME|CBT|CMX|TWO))?(=[XF])?"
)


def as_ticker(text: str) -> str | None:
    """The ticker that `text` names, by capitals or as yahoo:NAME. None if it may be a file."""
    if text.startswith(_PREFIX):
        return text.removeprefix(_PREFIX)
    if not _TICKER.fullmatch(text) or text.endswith((".GZ", ".PQ")) or Path(text).is_file():
        return None
    if similar := next(Path().glob(f"{text.partition('.')[0]}.*"), None):
        raise InputError(
            f"{text} could mean the file {similar} or a ticker. Write {similar} or {_PREFIX}{text}."
        )
    return text


def load_market(
    *,
    prices: str | None = None,
    symbol: str | None = None,
    features: Sequence[str] = (),
    lag: Mapping[str, str] | None = None,
    transforms: Mapping[str, Sequence[str]] | None = None,
    max_age: int | None = None,
    refresh: bool = False,
    ticker: str | None = None,
    close: str | None = None,
    adjust: bool = True,
    opens: str | None = None,
    splits: str | None = None,
    **reading: Any,
) -> Market:
    """The market in the file `prices`, at Yahoo under `symbol`, or else the sample."""
    if prices is not None and symbol is not None:
        raise InputError("Give --prices or --symbol, not both.")
    if prices is None and (ticker or close):
        raise InputError("--ticker and --close choose within --prices FILE. For Yahoo: --symbol.")
    # A source goes by its file's stem, and may be called by the path that was typed.
    typed = {text: as_ticker(text) or source_name(text) for text in features}
    lags = {typed.get(name, name): days for name, days in (lag or {}).items()}
    shaping: dict[str, Any] = {"lag": lags, "transforms": transforms, "max_age": max_age}
    shaping["opens"] = opens
    named = [as_ticker(text) or _read_series(text, reading) for text in features]

    if symbol is not None:
        from btscore.data.yahoo import load_yahoo

        return load_yahoo(symbol, features=named or None, refresh=refresh, **shaping)
    if prices is None:
        bars, defaults = sample_inputs()
    else:
        from btscore.data.readers.files import read_prices

        bars = read_prices(prices, ticker=ticker, close=close, adjust=adjust, **reading)
        defaults = []
    if any(isinstance(source, str) for source in named):
        from btscore.data.yahoo import feature_sources

        named = feature_sources(named, refresh=refresh)
    return Market(bars, named or defaults, splits=splits, **shaping)


def _read_series(path: str, reading: Mapping[str, Any]) -> pd.DataFrame:
    from btscore.data.readers.files import read_series

    return read_series(path, **reading)
