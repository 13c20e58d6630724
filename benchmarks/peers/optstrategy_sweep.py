"""Peer: a sweep as a Backtrader user writes it.

Arguments: a strategy's name, 1 or 10 to try every or every tenth value of its first parameter, then
price files.
"""

import sys

import backtrader as bt
import pandas as pd
import swept_strategies

name, every, *files = sys.argv[1:]
grid = swept_strategies.GRIDS[name]
first = next(iter(grid))
grid[first] = grid[first][int(every) // 2 :: int(every)]
cerebro = bt.Cerebro(maxcpus=1)
for file in files:
    cerebro.adddata(bt.feeds.PandasData(dataname=pd.read_csv(file, index_col=0, parse_dates=True)))
cerebro.optstrategy(getattr(swept_strategies, name), **grid)
cerebro.broker.setcash(100_000)
cerebro.broker.setcommission(commission=0.0001)
cerebro.broker.set_slippage_perc(0.0001)
cerebro.addanalyzer(bt.analyzers.SharpeRatio)
print(max(run.analyzers[0].get_analysis()["sharperatio"] or -9 for [run] in cerebro.run()))
