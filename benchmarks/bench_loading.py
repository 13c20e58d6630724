"""Time the reset of a user's strategy between runs, against importing its files again."""

import importlib
import sys
import tempfile
import time
from pathlib import Path

from timing import arguments, best_times

from btscore.loading.specs import spec_of

STRATEGY = """
import backtrader as bt
import helper

class Cross(bt.Strategy):
    params = dict(period=20)

    def next(self):
        helper.seen.append(helper.table)
"""
HELPERS = {
    "a small helper": "seen, table = [], {}",
    "a helper that fits a forest": """
import numpy as np
from sklearn.ensemble import RandomForestClassifier
seen, rows = [], np.random.default_rng(0).normal(size=(2000, 5))
table = RandomForestClassifier(50, max_depth=6).fit(rows, rows.sum(axis=1) > 0)
""",
}


def import_again() -> None:
    importlib.reload(sys.modules["helper"])
    exec(compile(STRATEGY, "rule.py", "exec"), {"__name__": __name__})


arguments(__doc__)
for name, helper in HELPERS.items():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rule.py").write_text(STRATEGY)
        Path(folder, "helper.py").write_text(helper)
        spec = spec_of(f"{folder}/rule.py")
        reset, imported = best_times([spec.fresh_class, import_again], 5, time.process_time)
        print(f"{name}: {reset * 1e3:.2f} ms; importing again: {imported * 1e3:.2f} ms")
