"""Time reading a large CSV against pandas, and loading the feed against PandasData.

It also times loading 30 and 300 instruments. With --limits it works just under each stated limit
instead, in a process whose address space is capped (Linux; some minutes).
"""

import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import btscore
from btscore.data.sources import load_markets

ROWS = 1_000_000
CAP = 12 * 10**9  # bytes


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
    ours = seconds(lambda: load(market.feed(extra_lines=False), preload))
    peer = seconds(lambda: load(bt.feeds.PandasData(dataname=market.prices), preload))
    report(f"load {len(market.prices):,} bars, {preload=}", ours, "PandasData", peer, "5x")


def bench_instruments(count: int) -> None:
    bars = minute_bars()[:2500].set_axis(pd.bdate_range("2010", periods=2500, name="Date"))
    own = {f"T{number}": bars for number in range(count)}
    with tempfile.TemporaryDirectory() as folder:
        (each := Path(folder, "folder")).mkdir()
        for name in own:
            bars.to_csv(each / f"{name}.csv")
        pd.concat(own, names=["Ticker"]).to_csv(long := Path(folder, "long.csv"))
        pd.concat(own, axis=1).to_csv(wide := Path(folder, "wide.csv"))
        bars["Close"][::-1].set_axis(bars.index).to_csv(feature := Path(folder, "feature.csv"))
        for path in (each, long, wide):
            started = time.process_time()
            assert len(load_markets(prices=path, features=[str(feature)])) == count
            spent = 1000 * (time.process_time() - started) / count
            print(f"load {count} instruments from a {path.stem}: {spent:.1f} ms each")


def capped(job: str, code: str, cap: int = CAP) -> None:
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    started = time.perf_counter()
    shown = subprocess.check_output(
        [sys.executable, "-c", f"import btscore, numpy as np, pandas as pd; {code}; {peak}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    print(f"{job}: {int(shown) / 1e6:.1f} GB at most, {time.perf_counter() - started:.0f} s")


def bench_limits() -> None:
    rows = 19_999_000
    close = np.random.default_rng(0).integers(500, 520, rows, dtype=np.int16)
    times = np.datetime64("2020-01-01", "s") + np.arange(rows)
    names = ["Open", "High", "Low", "Close", "Volume", "Bid", "Ask"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bars.csv")
        csv.write_csv(pa.table({"Date": times} | dict.fromkeys(names, close)), path)
        job = f"{path.stat().st_size / 1e9:.2f} GB of {rows:,} rows and {8 * rows:,} cells"
        capped(job, f"btscore.Market(btscore.read_prices({str(path)!r}))")
    capped(
        "249,000,000 feature values",
        "x = np.random.default_rng(0).random((10**6, 250), 'f'); "
        "x = pd.DataFrame(x, pd.date_range('2020', periods=10**6, freq='min')); "
        "btscore.Market(100 + x[0].cumsum(), x.iloc[:, 1:], lag=0)",
    )


if __name__ == "__main__":
    if "--limits" in sys.argv:
        bench_limits()
    else:
        bench_reading()
        bench_feed(preload=True)
        bench_feed(preload=False)
        bench_instruments(30)
        bench_instruments(300)
