"""What a user asks a strategy to be compared with, in place of holding."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from btscore.arrays import Floats, Times

CASH = "cash"
_MOST_STALE = np.timedelta64(7, "D")


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Dated closes. Cash has none."""

    name: str
    time: Times
    close: Floats

    def over(self, time: Times) -> "Benchmark":
        """Only the closes that those times need."""
        rows = self.rows_at(time)
        kept = slice(max(rows.min(), 0), rows.max() + 2) if len(rows) else slice(1)
        return Benchmark(self.name, self.time[kept], self.close[kept])

    def rows_at(self, time: Times) -> Any:
        """The latest close by the end of each bar, or -1. A day's close comes with its last bar."""
        days, own_days = (times.astype("datetime64[D]") for times in (time, self.time))
        if (days == time).all() or (own_days == self.time).all():
            ends_day = np.append(days[1:] != days[:-1], True)[: len(days)]
            return np.searchsorted(own_days, days - (~ends_day).astype(np.int64), side="right") - 1
        return np.searchsorted(self.time, time, side="right") - 1

    def covers(self, time: Times) -> bool:
        if len(self.time) < 2:
            return False
        slack = max(_MOST_STALE, np.median(np.diff(self.time)))
        return bool(self.time[0] <= time[0] + slack and time[-1] - slack <= self.time[-1])


def benchmark_of(given: Any) -> Benchmark | None:
    """The benchmark for `benchmark=`: a Market, prices, a file, a Yahoo ticker or "cash"."""
    if given is None or isinstance(given, Benchmark):
        return given
    if isinstance(given, str) and given == CASH:
        return Benchmark(CASH, np.array([], dtype="datetime64[ms]"), np.array([]))
    from btscore.data.market import Market
    from btscore.data.sources import as_ticker, load_market
    from btscore.data.yahoo import load_yahoo

    if isinstance(given, str | Path):
        symbol = as_ticker(str(given))
        given = load_yahoo(symbol, features=[]) if symbol else load_market(prices=str(given))
    market = given if isinstance(given, Market) else Market(given, name="the benchmark")
    market.require_settled_splits()
    time = market.prices.index.to_numpy().astype("datetime64[ms]")
    return Benchmark(market.name, time, market.prices["close"].to_numpy())
