"""The sample's prices, features and labels in plain pandas, for the peers' scripts."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

SAMPLE = next(Path(__file__).parents[2].glob("btscore/data/*/yields.csv")).parent


def load():
    nasdaq = Path(find_spec("arch").origin).parent / "data/nasdaq/nasdaq.csv.gz"
    prices = pd.read_csv(nasdaq, index_col=0, parse_dates=True).rename(columns=str.lower)
    yields, fx = (
        pd.read_csv(SAMPLE / name, index_col=0, parse_dates=True)
        for name in ("yields.csv", "fx.csv")
    )
    prices = prices[: yields.index[-1]]
    crosses = fx.div(fx["USD"], axis=0).assign(USD=fx["USD"])
    yields, crosses = (frame.reindex(prices.index, method="ffill") for frame in (yields, crosses))
    features = pd.concat([yields.diff(), np.log(crosses).diff()], axis=1).fillna(0).to_numpy()
    return prices, features, (prices["open"].shift(-2) > prices["open"].shift(-1)).to_numpy()
