"""How often `feature_importance` names a planted feature, and how often a useless one.

python benchmarks/importance_study.py [MARKETS]
"""

import sys
import time

import numpy as np
from scipy.signal import lfilter

import btscore
from btscore.bayes.importance import feature_importance
from btscore.bayes.labels import direction_labels, triple_barrier_labels
from btscore.strategies.signals import Model

BARS, FEATURES, RECENT = 2500, 20, 1260
DESIGNS = {
    "normal features": {},
    "fat-tailed features": {"dof": 4},
    "fat-tailed features, `discrete`": {"dof": 4, "model": "discrete"},
    "calibrated": {"calibrate": True},
    "`window=500`": {"window": 500},
    "random-walk features": {"memory": 1.0},
    "slow features, `horizon=5`": {"memory": 0.98, "horizon": 5},
    "slow features, `horizon=20`": {"memory": 0.98, "horizon": 20},
    "slow features, triple barrier, `horizon=20`": {"memory": 0.98, "horizon": 20, "barrier": 1},
}


def named(seed, hit_rate, dof=1000, memory=0.0, horizon=1, barrier=None, **options):
    """The features named in one market, where the sign of feature 0 calls the next move."""
    rng = np.random.default_rng(seed)
    X = lfilter([1], [1, -memory], rng.standard_t(dof, size=(BARS, FEATURES)), axis=0)
    sides = np.sign(X[:, 0] - np.median(X[:, 0])) * np.where(rng.random(BARS) < hit_rate, 1, -1)
    moves = 0.01 * sides * np.abs(rng.normal(size=BARS))
    opens = np.exp(np.cumsum([0, 0, *moves[:-2]]))
    y = direction_labels(opens, horizon)
    if barrier:
        bars = dict.fromkeys(["open", "high", "low", "close"], opens)
        y, options["label_end"] = triple_barrier_labels(bars, horizon, barrier)
    rows = feature_importance(X, y, recent=RECENT, horizon=horizon, **options)
    return {row.feature for row in rows if row.predicts}


def main(markets):
    print("| Design | Planted named | A useless one beside it | Any named in pure noise |")
    print("| --- | --- | --- | --- |")
    for title, design in DESIGNS.items():
        planted = [named(seed, 0.6, **design) for seed in range(markets)]
        noise = [named(markets + seed, 0.5, **design) for seed in range(markets)]
        columns = [["0" in f for f in planted], [f - {"0"} for f in planted], noise]
        print(
            f"| {title} |", " | ".join(f"{sum(map(bool, c)) / markets:.0%}" for c in columns), "|"
        )
    sample = btscore.load_sample()
    for calibrate in (False, True):
        started = time.process_time()
        rows = Model(calibrate=calibrate).importance(sample)
        print(
            f"Sample, calibrate={calibrate}: {sum(row.predicts for row in rows)} of {len(rows)} "
            f"rows named in {time.process_time() - started:.3f} s of CPU"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
