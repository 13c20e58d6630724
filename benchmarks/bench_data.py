"""Time reading a large CSV against pandas, and loading the feed against PandasData."""

import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

import btscore

ROWS = 1_000_000


def seconds(job: Callable[[], object]) -> float:
    """CPU time, over all threads, of the best of three runs."""
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3))


def report(job: str, ours: float, peer_name: str, peer: float, target: str) -> None:
    print(
        f"{job}: btscore {1000 * ours:,.1f} ms, {peer_name} {1000 * peer:,.1f} ms, "
        f"{peer / ours:,.1f}x as fast (target: {target})"
    )


def minute_bars() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(rng.normal(0, 3e-4, ROWS)))
    open = close * (1 + rng.normal(0, 3e-4, ROWS))
    prices = {"Open": open, "High": close * 1.002, "Low": close * 0.998, "Close": close}
    index = pd.date_range("2020-01-01", periods=ROWS, freq="min", name="Date")
    return pd.DataFrame(prices, index=index).round(4).assign(Volume=rng.integers(1, 9999, ROWS))


def load(feed: bt.feed.DataBase, preload: bool) -> None:
    """Load every bar as Cerebro does, with no strategy to dilute the time."""
    bt.Cerebro().adddata(feed)
    feed._start()
    if preload:
        feed.preload()
    else:
        while feed.load():
            pass


def bench_reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        minute_bars().to_csv(path := Path(folder, "bars.csv"))
        ours = seconds(lambda: btscore.read_prices(path))
        peer = seconds(lambda: pd.read_csv(path, index_col=0, parse_dates=True))
    report(f"read {ROWS:,} rows", ours, "pandas.read_csv", peer, "within 1.5x its time")


def bench_feed(preload: bool) -> None:
    market = btscore.load_sample()
    ours = seconds(lambda: load(market.feed(), preload))
    peer = seconds(lambda: load(bt.feeds.PandasData(dataname=market.prices), preload))
    report(f"load {len(market.prices):,} bars, {preload=}", ours, "PandasData", peer, "5x")


if __name__ == "__main__":
    bench_reading()
    bench_feed(preload=True)
    bench_feed(preload=False)
