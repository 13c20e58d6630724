"""Each model on the sample, and the share of a planted edge that it recovers from real features.

python benchmarks/model_study.py [MARKETS]
python benchmarks/model_study.py --importance [MARKETS]  # how often a feature is said to predict

The selective model's defaults were chosen on other seeds, on the NASDAQ's returns alone, and on
none of the look-backs in `BETWEEN`.
"""

import sys

import numpy as np
import pandas as pd
from arch.data import sp500, vix, wti
from timing import HERE

import btscore
from btscore.bayes.calibration import running_base_rate
from btscore.bayes.labels import direction_labels
from btscore.bayes.likelihoods import MODELS
from btscore.data.sample import sample_inputs
from btscore.strategies.signals import Model

sys.path.insert(0, str(HERE.parent / "tests"))
from bayes.planted_edges import gains, log_likelihood, plant

USUAL, BETWEEN = (1, 5, 21, 63, 252), (4, 7, 12, 17, 28, 52, 80, 105, 150, 220)
DESIGNS = {  # the look-backs to draw from, the number of edges, and their size in deviations
    "One edge, over 1, 5, 21, 63 or 252 bars": (USUAL, 1, 0.1),
    "One edge, between the model's look-backs": (BETWEEN, 1, 0.1),
    "Two edges at once": (USUAL + BETWEEN, 2, 0.1),
    "One edge of half the size": (USUAL + BETWEEN, 1, 0.05),
    "No edge": (USUAL, 0, 0.0),
}
STRATEGIES = {
    "`bayes`, raw": Model(inputs="raw"),
    "`bayes`": Model(),
    "`bayes-calibrated`": Model(calibrate=True),
    "`bayes-selective`": Model(model="selective"),
}


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def real_scores(market, models):
    """Log loss above the base rate's, and the calls above 90%."""
    y = direction_labels(market.prices["open"].to_numpy(), 1)
    for model in models:
        p = model.forecasts(market)
        scored = ~np.isnan(p + y)
        own, base = (log_likelihood(x[scored], y[scored]) for x in (p, running_base_rate(y)))
        yield f"{base - own:.4f}", str((np.abs(p - 0.5)[scored] > 0.4).sum())


def planted_scores(market, returns, markets):
    print_row("Planted", *STRATEGIES)
    for number, (title, design) in enumerate(DESIGNS.items()):
        totals = np.zeros((len(STRATEGIES), 2))
        for seed in range(markets):
            rng = np.random.default_rng([2027, number, seed])
            planted, truth = plant(market, returns[seed % len(returns)], rng, *design)
            totals += [gains(planted, x.forecasts(planted), truth) for x in STRATEGIES.values()]
        cells = (
            f"{own / best:.0%}" if design[1] else f"{own / markets:.4f}" for own, best in totals
        )
        print_row(title, *cells)


def named_features(markets):
    sample = btscore.load_sample()
    sizes = {
        "0.1 over 1 bar": (1, 0.1),
        "0.2 over 1 bar": (1, 0.2),
        "0.2 over 21": (21, 0.2),
        "none": (1, 0),
    }
    print_row("Any feature named, with an edge of", *sizes)
    for model in (Model(name, horizon=n) for name in ("gaussian", "selective") for n in (1, 10)):
        named = np.zeros(len(sizes))
        for seed in range(markets):
            for at, (bars, size) in enumerate(sizes.values()):
                rng = np.random.default_rng([2028, at, seed])
                planted, _ = plant(sample, sample.prices["open"], rng, [bars], size=size)
                named[at] += any(row.predicts for row in model.importance(planted))
        print_row(f"{model.model}, horizon {model.horizon}", *(f"{x:.0%}" for x in named / markets))


def main(markets):
    sample = btscore.load_sample()
    print_row("Model", "Scaled", "Calls above 90%", "Raw", "Calls above 90%")
    for name in MODELS:
        scaled, raw = real_scores(sample, [Model(name, inputs=x) for x in ("scaled", "raw")])
        print_row(f"`{name}`", *scaled, *raw)

    oil = wti.load()["DCOILWTICO"].dropna()
    returns = [sample.prices["open"], sp500.load()["Close"], oil]
    print("\nThe sample's features, with the returns of the NASDAQ, the S&P 500 and crude oil")
    planted_scores(sample, returns, markets)

    print("\nOther features: crude oil, the S&P 500, and the VIX from 2014")
    others = {"oil": oil, "S&P": sp500.load()["Close"], "VIX": vix.load()["vix"].dropna()}
    other = btscore.Market(sample_inputs()[0], pd.DataFrame(others), transforms="log-change")
    planted_scores(other, returns[:1], markets // 3)


if __name__ == "__main__":
    count = int(sys.argv[-1]) if sys.argv[-1].isdecimal() else 90
    (named_features if "--importance" in sys.argv else main)(count)
