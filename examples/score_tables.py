"""Score forecasts and fills that were made with no Backtrader strategy."""

import pandas as pd
from sklearn.linear_model import LogisticRegression

import btscore

market = btscore.load_sample()
features, opens = market.features.fillna(0), market.prices["open"]

# A row is dated by when it was known, and is about the move from the next open to the one after.
rose = opens.shift(-2) > opens.shift(-1)
model = LogisticRegression().fit(features[:"2009-12-24"], rose[:"2009-12-24"])
later = features["2010":]
p_up = pd.Series(model.predict_proba(later)[:, 1], later.index)
forecasts = btscore.score_forecasts(p_up, market, name="logistic")

# Buy at the first open of each month, and sell five days later.
months = opens["2010":].groupby(pd.Grouper(freq="MS"))
buys, sales = (months.nth(day).to_frame("price") for day in (0, 5))
fills = pd.concat([buys.assign(size=15), sales.assign(size=-15)]).assign(fee=1.0)
trades = btscore.score_fills(fills, market, name="turn of the month")

print(btscore.compare([forecasts, trades]))
