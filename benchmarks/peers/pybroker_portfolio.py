"""Peer: the weekly Bayesian portfolio in PyBroker, refitted once a year."""

import sys
from pathlib import Path

import pandas as pd
import pybroker
from pybroker import FeeMode, PriceType, Strategy, StrategyConfig
from sklearn.naive_bayes import GaussianNB

folder = Path(sys.argv[1])
features = pd.read_csv(folder / "features.csv", parse_dates=["date"])
names = list(features.columns[1:])
features["rebalances"] = features["date"].dt.isocalendar().week.diff().fillna(1).ne(0).astype(bool)
files = sorted((folder / "prices").iterdir())
bars = pd.concat(pd.read_csv(x, parse_dates=["date"]).assign(symbol=x.stem) for x in files)
bars = bars.merge(features, on="date")
pybroker.register_columns(*names, "rebalances")
pybroker.disable_logging()
pybroker.disable_progress_bar()


def train(symbol, past, future):
    opens = past["open"].to_numpy()
    return GaussianNB().fit(past[names].to_numpy()[:-2], opens[2:] > opens[1:-1]), names


def trade(ctx):
    if not ctx.rebalances[-1]:
        return
    weight = 0.95 * (2 * ctx.preds("bayes")[-1] - 1) / len(files)
    long, short = ctx.long_pos(), ctx.short_pos()
    held = float(long.shares if long else -short.shares if short else 0)
    change = weight * float(ctx.total_market_value) / ctx.close_price - held
    if change > 0:
        ctx.buy_shares, ctx.buy_fill_price = change, PriceType.OPEN
    elif change < 0:
        ctx.sell_shares, ctx.sell_fill_price = -change, PriceType.OPEN


model = pybroker.model("bayes", train, predict_fn=lambda x, X: x.predict_proba(X.to_numpy())[:, 1])
costs = {"fee_mode": FeeMode.ORDER_PERCENT, "fee_amount": 0.02}  # commission and slippage
config = StrategyConfig(enable_fractional_shares=True, round_fill_price=False, **costs)
strategy = Strategy(bars, bars["date"].min(), bars["date"].max(), config)
strategy.add_execution(trade, [file.stem for file in files], models=model)
result = strategy.walkforward(windows=18, train_size=2 / 3)  # two years to learn, one to trade
print(len(result.orders), result.metrics.total_return_pct, result.metrics.sharpe)
