"""Peer: the weekly Bayesian portfolio in vectorbt, refitted once a year."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import vectorbt as vbt
from sklearn.naive_bayes import GaussianNB

folder = Path(sys.argv[1])
X = pd.read_csv(folder / "features.csv", index_col=0).to_numpy()
files = sorted((folder / "prices").iterdir())
bars = pd.concat({x.stem: pd.read_csv(x, index_col=0, parse_dates=True) for x in files}, axis=1)
opens, closes = (bars.xs(name, axis=1, level=1) for name in ("open", "close"))
rises = (opens.shift(-2) > opens.shift(-1)).to_numpy()
p_up = np.full(opens.shape, np.nan)
for rows in np.array_split(np.arange(504, len(X)), 18):
    for column in range(len(files)):
        model = GaussianNB().fit(X[: rows[0] - 1], rises[: rows[0] - 1, column])
        p_up[rows, column] = model.predict_proba(X[rows])[:, 1]
p_up[opens.index.to_period("W").duplicated()] = np.nan
portfolio = vbt.Portfolio.from_orders(
    closes,
    size=pd.DataFrame(0.95 * (2 * p_up - 1) / len(files), opens.index, opens.columns).shift(),
    size_type="targetpercent",
    price=opens,
    val_price=closes.shift(),
    fees=0.0001,
    slippage=0.0001,
    init_cash=100_000,
    cash_sharing=True,
    group_by=True,
    call_seq="auto",
    freq="1D",
)
print(portfolio.orders.count(), portfolio.total_return(), portfolio.sharpe_ratio())
print(portfolio.max_drawdown(), portfolio.trades.win_rate())
