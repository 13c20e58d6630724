"""Peer: the main job in vectorbt, with 16 refits in place of one on every bar."""

import numpy as np
import vectorbt as vbt
from sample_by_hand import load
from sklearn.naive_bayes import GaussianNB

prices, X, y = load()
p_up = np.full(len(X), np.nan)
for rows in np.array_split(np.arange(504, len(X)), 16):
    model = GaussianNB().fit(X[: rows[0] - 1], y[: rows[0] - 1])
    p_up[rows] = model.predict_proba(X[rows])[:, 1]
portfolio = vbt.Portfolio.from_orders(
    prices["close"],
    size=np.append(np.nan, 0.95 * (2 * p_up[:-1] - 1)),
    size_type="targetpercent",
    price=prices["open"],
    val_price=prices["close"].shift(),
    fees=0.0001,
    slippage=0.0001,
    init_cash=100_000,
    freq="1D",
)
print(portfolio.total_return(), portfolio.sharpe_ratio(), portfolio.max_drawdown())
print(portfolio.trades.win_rate())
