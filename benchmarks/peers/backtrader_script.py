"""Peer: the main job as a Backtrader user writes it without btscore."""

import backtrader as bt
from sample_by_hand import load
from sklearn.naive_bayes import GaussianNB

prices, X, y = load()


class Bayes(bt.Strategy):
    def next(self):
        row = len(self) - 1
        if row >= 504:
            model = GaussianNB().fit(X[: row - 1], y[: row - 1])
            p_up = float(model.predict_proba(X[row : row + 1])[0, 1])
            self.order_target_percent(target=0.95 * (2 * p_up - 1))


cerebro = bt.Cerebro()
cerebro.adddata(bt.feeds.PandasData(dataname=prices))
cerebro.addstrategy(Bayes)
cerebro.broker.setcash(1_000_000)
cerebro.broker.setcommission(commission=0.0001)
cerebro.broker.set_slippage_perc(0.0001)
for analyzer in (bt.analyzers.SharpeRatio, bt.analyzers.DrawDown, bt.analyzers.TradeAnalyzer):
    cerebro.addanalyzer(analyzer)
print([analyzer.get_analysis() for analyzer in cerebro.run()[0].analyzers])
