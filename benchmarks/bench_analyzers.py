"""What the analyzers add to a default Cerebro run on PandasData, in CPU time."""

import time
import tracemalloc
from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
from timing import arguments, best_times

import btscore

ALL_FOUR = (
    btscore.Scorecard,
    btscore.ReturnWeightedAccuracy,
    btscore.ProbabilityWeightedAccuracy,
    btscore.LogLoss,
)


class Orders(bt.Strategy):
    params = (("every", 1),)

    def next(self) -> None:
        if len(self) % self.p.every == 0:
            turn = len(self) // self.p.every
            order = self.buy if turn // len(self.datas) % 2 else self.sell
            order(self.datas[turn % len(self.datas)], size=1, probability=0.6)


def walk(bars: int, seed: int) -> pd.DataFrame:
    path = 100 * np.exp(np.random.default_rng(seed).normal(0, 5e-4, 2 * bars).cumsum())
    prices = {"open": path[::2], "high": path[::2] + 1, "low": path[::2] - 1, "close": path[1::2]}
    return pd.DataFrame(prices, pd.date_range("2000-01-03", periods=bars, freq="h"))


def run(frames: list[pd.DataFrame], every: int, analyzers: tuple[type, ...]) -> None:
    cerebro = bt.Cerebro()
    for frame in frames:
        cerebro.adddata(bt.feeds.PandasData(dataname=frame.assign(volume=1.0)))
    cerebro.addstrategy(Orders, every=every)
    for analyzer in analyzers:
        cerebro.addanalyzer(analyzer)
    for attached in cerebro.run()[0].analyzers:
        attached.get_analysis()


def peak_bytes(bars: int, analyzers: tuple[type, ...]) -> int:
    tracemalloc.start()
    run([walk(bars, 0)], 1, analyzers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    sizes = [(5000, 1, 9), (5000, 50, 2), *[(500_000, 1, 3)] * arguments(__doc__).full]
    for bars, feeds, repeats in sizes:
        frames = [walk(bars, seed) for seed in range(feeds)]
        for style, every in (("trades rarely", 100), ("orders every bar", 1)):
            jobs = [partial(run, frames, every, ALL_FOUR[:count]) for count in (0, 1, 4)]
            turns = 1 if bars // every > 100_000 else repeats  # that one takes minutes
            plain, one, four = best_times(jobs, turns, time.process_time)
            print(
                f"{bars:,} bars x {feeds}, {style}: {plain:.2f} s alone; "
                f"Scorecard {one / plain - 1:+.1%}; all four {four / plain - 1:+.1%}",
                flush=True,
            )
    for bars in (2000, 20_000):
        added = peak_bytes(bars, ALL_FOUR[:1]) - peak_bytes(bars, ())
        print(f"Peak memory added at {bars:,} bars, an order on each: {added / bars:.0f} B a bar")


if __name__ == "__main__":
    main()
