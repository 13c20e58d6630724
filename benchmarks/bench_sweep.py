"""Time the simulator beside vectorbt, and whole sweeps. Memory is each process's peak (Linux)."""

import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import HERE, arguments, best_times, process, versus

import btscore
from btscore.bets.performance import sharpe_ratio
from btscore.search.simulator import Simulator
from btscore.strategies.account import Account
from btscore.strategies.sizing import Sizing

WHOLE_SWEEP = """
import resource, time, numpy, btscore
grid = dict(window=range(250, 1250, 100), horizon=[1, 2, 3, 5, 10], calibrate=[False, True],
            band=numpy.linspace(0, 0.2, 10), max_exposure=numpy.linspace(0.95, 0.1, {}))
began = time.perf_counter()
result = btscore.sweep(grid)
result.content(".html"), result.content(".csv")
peaks = [resource.getrusage(who).ru_maxrss >> 10 for who in (0, -1)]
print(f"Sweep of {{len(result.table):,}} settings, with page and table: "
      f"{{time.perf_counter() - began:.1f}} s; {{peaks[0]}} MB, and {{peaks[1]}} MB a worker")
"""


def main() -> None:
    options, market = arguments(__doc__), btscore.load_sample()
    weights = np.random.default_rng(0).uniform(-0.9, 0.9, (1000, len(market.prices)))
    sizing, account = Sizing(band=0), Account(borrowing=0)

    def simulate() -> list[float | None]:
        paths = Simulator(market, 0).run((series, sizing, account) for series in weights)
        return [sharpe_ratio(path.returns, 252) for path in paths]

    ratios = simulate()
    [ours] = best_times([simulate], 5)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    job = f"1,000 position series with Sharpe ({megabytes:.0f} MB)"
    if options.peers:
        with tempfile.TemporaryDirectory() as folder:
            path, prices = Path(folder, "job.npz"), market.prices
            np.savez(path, weights=weights, open=prices["open"], close=prices["close"])
            peer = json.loads(process(options.peers, HERE / "peers/vectorbt_orders.py", path)())
        versus(job, ours, f"vectorbt ({peer['megabytes']:.0f} MB)", peer["seconds"])
        gap = np.abs(np.subtract(ratios, peer["sharpe"])).max()
        print(f"Largest gap between their Sharpe ratios: {gap:.4f}")
    else:
        print(f"{job}: {ours:.3f} s")
    for exposures in (1, 100)[: 1 + options.full]:
        print(process(sys.executable, "-c", WHOLE_SWEEP.format(exposures))().decode(), end="")


if __name__ == "__main__":
    main()
