"""Time each command, as a whole process, on made-up hourly files of two sizes."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import BTSCORE, arguments, best_times, children_cpu, process

SCRIPT = """
import sys, backtrader as bt, pandas as pd

class Cross(bt.Strategy):
    params = dict(period=100)

    def __init__(self):
        self.average = bt.indicators.EMA(period=self.p.period)

    def next(self):
        self.order_target_size(target=int(self.data.close[0] > self.average[0]))

if __name__ == "__main__":
    cerebro = bt.Cerebro()
    frame = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True)
    cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    cerebro.addstrategy(Cross)
    cerebro.run()
"""


def write_files(folder: Path, bars: int) -> None:
    rng = np.random.default_rng(bars)
    index = pd.date_range("1990-01-01", periods=bars, freq="h", name="date")
    path = (100 * np.exp(rng.normal(0, 1e-3, 2 * bars).cumsum())).reshape(bars, 2)
    prices = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, 1]}
    pd.DataFrame(prices, index).round(4).to_csv(folder / "prices.csv")
    series = 50 * np.exp(rng.normal(0, 1e-3, (bars, 6)).cumsum(axis=0))
    pd.DataFrame(series, index).add_prefix("series ").round(4).to_csv(folder / "features.csv")
    (folder / "cross.py").write_text(SCRIPT)


def main() -> None:
    for bars in (10_000, 200_000 if arguments(__doc__).full else 50_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder, bars)
            prices, script, out = folder / "prices.csv", folder / "cross.py", folder / "out"
            data = ["--prices", prices, "--features", folder / "features.csv"]
            jobs = {
                "btscore data": [BTSCORE, "data", prices],
                "btscore run bayes": [BTSCORE, "run", "bayes", *data, "--out", out],
                "btscore run FILE": [BTSCORE, "run", script, "--prices", prices, "--out", out],
                "btscore compare": [BTSCORE, "compare", out / "bayes.json", out / "Cross.json"],
                "btscore sweep": [BTSCORE, "sweep", *data],
                "btscore check FILE": [BTSCORE, "check", script, "--prices", prices],
                "btscore attach SCRIPT": [BTSCORE, "attach", script, prices],
                "python SCRIPT": [sys.executable, script, prices],
            }
            for job, program in jobs.items():
                [seconds] = best_times([process(*program)], 1, children_cpu)
                print(f"{bars:,} bars, {job}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
