"""Backtest on your own files. Two are made up here, in the shapes that vendors use."""

import tempfile
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

import btscore

rng = np.random.default_rng(0)
days = pd.bdate_range("2018-01-01", periods=1000)
walk = 1000 * np.exp(np.cumsum(rng.normal(0, 0.007, (len(days), 2))))
rates = np.array([3.0, 1.5]) + np.cumsum(rng.normal(0, 0.03, (len(days), 2)), axis=0)

with tempfile.TemporaryDirectory() as folder:
    prices_file, yields_file = Path(folder, "index.csv"), Path(folder, "yields.csv")
    # A German export: newest first, semicolons, decimal commas.
    export = pd.DataFrame(walk.reshape(-1, 2), days.rename("Datum"), ["Eröffnung", "Schluss"])
    export[::-1].round(2).to_csv(prices_file, sep=";", decimal=",", date_format="%d.%m.%Y")
    pd.DataFrame(rates, days.rename("DATE"), ["10Y", "3M"]).round(2).to_csv(yields_file)

    market = btscore.Market(
        btscore.read_prices(prices_file),
        btscore.read_series(yields_file),
        lag=1,  # each day's yields are published the next day
        transforms={"10Y": "change:1,5", "10Y - 3M": "level"},
    )
print(*market.notes, sep="\n")

cerebro = bt.Cerebro(stdstats=False)
cerebro.adddata(market.feed())
cerebro.addstrategy(btscore.BayesStrategy)
cerebro.addanalyzer(btscore.Scorecard)
btscore.set_costs(cerebro)
scores = cerebro.run()[0].analyzers.scorecard.get_analysis()["forecast"]
print(f"{scores['count']} forecasts of a random walk, accuracy {scores['accuracy']:.3f}")
