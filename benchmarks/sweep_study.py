"""How often the winner of 1,000 settings is called skilful: on noise, and with a planted edge."""

import argparse

import numpy as np
import pandas as pd

import btscore

BARS = 1500
GRID = {
    "features": [*"abcdefgh", "a+b", "all"],
    "window": [None, 60, 120, 250, 500],
    "horizon": [1, 2, 3, 5, 10],
    "sizing": ["linear", "kelly"],
    "long_only": [False, True],
    "warmup": 250,
}


def market(seed: int, edge: float) -> btscore.Market:
    """A rising market with fat tails and volatility clusters. Feature a may know the next move."""
    rng = np.random.default_rng(seed)
    volatility = 0.007 * np.exp(np.convolve(rng.normal(size=BARS), 0.1 * 0.97 ** np.arange(100)))
    moves = 0.0002 + volatility[:BARS, None] * rng.standard_t(5, (BARS, 2)) * [0.4, 0.9]
    open_, close = (100 * np.cumprod(1 + moves.ravel())).reshape(BARS, 2).T
    index = pd.bdate_range("2010-01-04", periods=BARS)
    features = pd.DataFrame(rng.normal(size=(BARS, 8)), index, columns=[*"abcdefgh"])
    features["a"] += edge * np.append(np.sign(open_[2:] - open_[1:-1]), [0, 0])
    prices = pd.DataFrame({"open": open_, "close": close}, index)
    return btscore.Market(prices, features, lag=0, transforms={"*": "as-is"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--markets", type=int, default=200, help="of noise; a tenth as many planted"
    )
    count = parser.parse_args().markets
    for name, edge, markets in (
        ("Noise", 0, count),
        ("Planted 56% hit rate", 0.151, count // 10),
        ("Planted 60% hit rate", 0.253, count // 10),
    ):
        luck = pd.DataFrame(btscore.sweep(GRID, market(s, edge)).luck for s in range(markets))
        naive = (luck["skill_p_value_before_search"] < 0.05).mean()
        print(
            f"{name}, {markets} markets: skill found {luck['skill_found'].mean():.1%}; "
            f"with no allowance for the search {naive:.1%}; "
            f"deflated Sharpe over 95% {(luck['deflated_sharpe'] > 0.95).mean():.1%}; "
            f"mean probability of overfitting {luck['overfitting_probability'].mean():.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
