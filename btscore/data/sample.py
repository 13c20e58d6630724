"""The sample: the NASDAQ Composite with Treasury yields and dollar exchange rates, 1999-2017."""

from pathlib import Path

import pandas as pd

from btscore.data.market import Market
from btscore.data.rates import arch_file
from btscore.data.readers.rows import Origin

_BUNDLED = Path(__file__).with_name("bundled")


def load_sample() -> Market:
    """Load the NASDAQ Composite from 1999 to 2017, with features. It needs no network.

    Yields are the Federal Reserve Board's. Dollar rates are derived from the European Central
    Bank's euro rates. Both are public before the next open, so they have no lag.

    Returns:
        Daily bars with the changes of four yields and the log changes of four currencies.

    Raises:
        DataError: the `arch` package, which holds the prices, is not installed.

    Example:
        >>> load_sample()
        <Market NASDAQ: 4,589 bars, 8 features>
    """
    return Market(*sample_inputs())


def sample_inputs() -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The sample's prices and raw series, over the span they share."""
    yields, per_euro = _read(_BUNDLED / "yields.csv"), _read(_BUNDLED / "fx.csv")
    fx = per_euro.rdiv(per_euro["USD"], axis=0).assign(USD=per_euro["USD"])
    fx = fx.rename(columns={"USD": "EUR"})  # dollars per unit

    prices = pd.read_csv(arch_file("nasdaq"), index_col=0)
    dates = (text.split("/") for text in prices.index.tolist())  # several times strptime's speed
    prices.index = pd.DatetimeIndex([f"{y}-{m:0>2}-{d:0>2}" for m, d, y in dates])
    prices = prices.loc[yields.index[0] : yields.index[-1]]
    series = [Origin("yields", lag=0).mark(yields), Origin("fx", lag=0).mark(fx)]
    return Origin("NASDAQ").mark(prices), series


def _read(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, index_col=0)
    return frame.set_axis(pd.to_datetime(frame.index, format="ISO8601", cache=False))
