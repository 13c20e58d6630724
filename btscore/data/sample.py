"""The sample: the NASDAQ Composite with Treasury yields and dollar exchange rates, 1999-2017."""

from pathlib import Path

import pandas as pd

from btscore.data.market import Market
from btscore.data.rates import arch_file

_BUNDLED = Path(__file__).with_name("bundled")


def load_sample() -> Market:
    """Daily bars with the changes of four yields and the log changes of four currencies.

    Yields are the Federal Reserve Board's. Dollar rates are derived from the European Central
    Bank's euro rates. Both are public before the next open, so they have no lag.
    """
    return Market(*sample_inputs())


def sample_inputs() -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The sample's prices and raw series, over the span they share."""
    yields, per_euro = _read(_BUNDLED / "yields.csv"), _read(_BUNDLED / "fx.csv")
    fx = per_euro.rdiv(per_euro["USD"], axis=0).assign(USD=per_euro["USD"])
    fx = fx.rename(columns={"USD": "EUR"})  # dollars per unit
    yields.attrs, fx.attrs = {"name": "yields", "lag": 0}, {"name": "fx", "lag": 0}

    prices = pd.read_csv(arch_file("nasdaq"), index_col=0)
    dates = (text.split("/") for text in prices.index.tolist())  # several times strptime's speed
    prices.index = pd.DatetimeIndex([f"{y}-{m:0>2}-{d:0>2}" for m, d, y in dates])
    prices = prices.loc[yields.index[0] : yields.index[-1]]
    prices.attrs = {"name": "NASDAQ"}
    return prices, [yields, fx]


def _read(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, index_col=0)
    return frame.set_axis(pd.to_datetime(frame.index, format="ISO8601", cache=False))
