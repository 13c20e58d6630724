"""`learn` against refitting GaussianNB for each trade, and tables against Backtrader runs."""

import sys
import time

import numpy as np
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits
from timing import HERE, arguments, best_times, versus

import btscore

sys.path.insert(0, str(HERE.parent / "tests"))
from posthoc.planted import planted

options = arguments(__doc__)
threadpool_limits(1)


def learning(trades: int) -> None:
    report, [market], _ = planted(0, trades)
    X, won = market.features.to_numpy()[:-2:2], report.tables["trade"].hit
    every = 1 if options.full else 10  # refits spread evenly cost the same share of the whole

    def refits() -> None:
        for row in range(50, trades, every):
            GaussianNB().fit(X[:row], won[:row]).predict_proba(X[row : row + 1])

    def reports() -> object:
        return btscore.learn(report, market).resized

    def verdicts() -> object:
        return btscore.learn(report, market).praised

    ours, judged = best_times([reports, verdicts], 5, time.process_time)
    [theirs] = np.multiply(best_times([refits], 1, time.process_time), every)
    versus(f"learn on {trades:,} trades, both reports", ours, "GaussianNB", theirs)
    versus("the same with the verdicts", judged, "GaussianNB", theirs)


learning(10_000)
