"""Seeded prices and series for the data tests."""

import numpy as np
import pandas as pd


def bars(rows=60, seed=0, freq="B", start="2021-01-04", level=1500.0):
    """A random walk quoted to the cent, with real opens."""
    rng = np.random.default_rng(seed)
    path = (level * np.exp(np.cumsum(rng.normal(0, 0.01, 2 * rows)))).round(2)
    open, close = path[::2], path[1::2]
    reach = rng.uniform(0.001, 0.005, rows)
    columns = {
        "open": open,
        "high": (np.maximum(open, close) * (1 + reach)).round(2),
        "low": (np.minimum(open, close) * (1 - reach)).round(2),
        "close": close,
        "volume": 10_000.0 * rng.integers(100, 900, rows),
    }
    index = pd.date_range(start, periods=rows, freq=freq, name="date", unit="us")
    return pd.DataFrame(columns, index=pd.DatetimeIndex(index, freq=None))


def counter(index, name="x"):
    """0, 1, 2...: as a feature, it shows which observation each bar saw."""
    return pd.Series(np.arange(len(index), dtype=float), index=index, name=name)
