"""Walk-forward with river's online GaussianNB, run by bench_models.py in the peers' environment.

Usage: river_gaussian.py DATA.npz WARMUP. Prints the CPU seconds and the forecasts as JSON.
"""

import json
import math
import sys
import time

import numpy as np
from river.naive_bayes import GaussianNB


def walk(rows: list[dict[int, float]], labels: list[float], warmup: int) -> list[float]:
    model, forecasts = GaussianNB(), []
    for i, row in enumerate(rows):
        if i >= 2 and not math.isnan(labels[i - 2]):
            model.learn_one(rows[i - 2], int(labels[i - 2]))
        if i >= warmup:
            forecasts.append(model.predict_proba_one(row)[1])
    return forecasts


def main() -> None:
    data = np.load(sys.argv[1])
    rows, labels = [dict(enumerate(row)) for row in data["X"].tolist()], data["y"].tolist()
    seconds = []
    for _ in range(5):
        start = time.process_time()
        forecasts = walk(rows, labels, int(sys.argv[2]))
        seconds.append(time.process_time() - start)
    print(json.dumps({"seconds": min(seconds), "forecasts": forecasts}))


if __name__ == "__main__":
    main()
