"""Learn when a strategy's trades win. Here they do when a made-up signal is high."""

import backtrader as bt
import numpy as np
import pandas as pd

import btscore


class EveryThirdDay(bt.Strategy):
    """Holds for one day in three, and knows nothing of the signal."""

    def next(self):
        self.order_target_percent(target=0.9 * (len(self) % 3 == 0))


rng, days = np.random.default_rng(0), pd.bdate_range("2010-01-04", periods=2400)
features = pd.DataFrame(rng.normal(size=(2400, 3)), days, ["signal", "noise", "more noise"])
moves = 0.005 * features["signal"].shift(2, fill_value=0) + rng.normal(0, 0.01, 2400)
market = btscore.Market(100 * np.exp(moves.cumsum()), features, lag=0, transforms={"*": "as-is"})

learnt = btscore.learn(btscore.run(EveryThirdDay, market), market)
print(learnt)
print(learnt.scored.bets()[["opened", "probability", "hit"]].tail())
