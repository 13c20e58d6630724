"""Peer: simulate the position series in a .npz file with vectorbt, and take each Sharpe ratio."""

import json
import resource
import sys
import time

import numpy as np
import vectorbt as vbt


def sharpe_ratios(saved, weights):
    close, open_ = saved["close"][:, None], saved["open"][:, None]
    portfolio = vbt.Portfolio.from_orders(
        close,
        size=np.insert(weights[:, :-1], 0, np.nan, axis=1).T,  # filled at the next open
        size_type="targetpercent",
        price=open_,
        val_price=np.roll(close, 1),
        fees=0.0001,
        slippage=0.0001,
        init_cash=100_000,
        freq="1D",
    )
    return portfolio.sharpe_ratio(year_freq="252D")


saved = dict(np.load(sys.argv[1]))
sharpe_ratios(saved, saved["weights"][:2])  # compile
times = []
for _ in range(3):
    began = time.perf_counter()
    ratios = sharpe_ratios(saved, saved["weights"])
    times.append(time.perf_counter() - began)
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps({"seconds": min(times), "megabytes": megabytes, "sharpe": ratios.tolist()}))
