"""Strategies as Backtrader users write them, each with 200 settings to sweep."""

from datetime import timedelta

import backtrader as bt


class Crosses(bt.Strategy):
    """Long from a cross of two averages, unless overbought, until they cross back."""

    params = (("fast", 10), ("slow", 50))

    def __init__(self):
        fast, slow = bt.ind.SMA(period=self.p.fast), bt.ind.SMA(period=self.p.slow)
        self.cross = bt.ind.CrossOver(fast, slow)
        self.rsi, self.atr = bt.ind.RSI(period=14), bt.ind.ATR(period=14)

    def next(self):
        if not self.position:
            if self.cross > 0 and self.rsi < 70:
                self.buy(size=min(int(1000 / self.atr[0]), 10))
        elif self.cross < 0:
            self.close()


class Brackets(bt.Strategy):
    """Buys a breakout, with a stop and a target some true ranges away."""

    params = (("period", 20), ("stop", 2.0), ("target", 4.0))

    def __init__(self):
        self.highest = bt.ind.Highest(self.data.high, period=self.p.period)
        self.atr = bt.ind.ATR(period=14)

    def next(self):
        close = self.data.close[0]
        if not self.position and close > self.highest[-1]:
            self.buy_bracket(
                size=10,
                exectype=bt.Order.Market,
                stopprice=close - self.p.stop * self.atr[0],
                limitprice=close + self.p.target * self.atr[0],
            )


class Rotation(bt.Strategy):
    """Each month, holds the feeds that have risen most."""

    params = (("period", 120), ("held", 3))

    def __init__(self):
        self.rise = {data: bt.ind.ROC(data, period=self.p.period) for data in self.datas}
        self.month = None

    def next(self):
        month = self.datetime.date(0).month
        if month == self.month:
            return
        self.month = month
        best = sorted(range(len(self.datas)), key=lambda at: -self.rise[self.datas[at]][0])
        for at in best[self.p.held :]:
            self.close(self.datas[at])
        for at in best[: self.p.held]:
            if not self.getposition(self.datas[at]):
                self.order_target_percent(self.datas[at], 0.8 / self.p.held)


class Reversion(bt.Strategy):
    """Fades a close outside the bands with a limit order, until the mean or a time limit."""

    params = (("period", 20), ("width", 2.0), ("bars", 10))

    def __init__(self):
        self.bands = bt.ind.BollingerBands(period=self.p.period, devfactor=self.p.width)
        self.order, self.entered = None, 0

    def notify_order(self, order):
        if order.status == order.Completed:
            self.entered = len(self)
        if not order.alive():
            self.order = None

    def next(self):
        if self.order:
            return
        close = self.data.close[0]
        if self.position:
            reverted = (close - self.bands.mid[0]) * self.position.size >= 0
            if reverted or len(self) - self.entered >= self.p.bars:
                self.order = self.close()
        elif not self.bands.bot[0] <= close <= self.bands.top[0]:
            enter = self.buy if close < self.bands.bot[0] else self.sell
            self.order = enter(size=10, price=close, exectype=bt.Order.Limit, valid=timedelta(4))


class Trailing(bt.Strategy):
    """Buys a cross of the MACD with half the cash, and leaves on a stop that trails the close."""

    params = (("fast", 12), ("slow", 26), ("distance", 3.0))

    def __init__(self):
        macd = bt.ind.MACD(period_me1=self.p.fast, period_me2=self.p.slow)
        self.cross, self.atr = bt.ind.CrossOver(macd.macd, macd.signal), bt.ind.ATR()
        self.order, self.level, self.results = None, 0.0, []

    def notify_order(self, order):
        if order.status not in (order.Submitted, order.Accepted):
            self.order = None

    def notify_trade(self, trade):
        if trade.isclosed:
            self.results.append(trade.pnlcomm)

    def next(self):
        if self.order:
            return
        close = self.data.close[0]
        level = close - self.p.distance * self.atr[0]
        if not self.position:
            if self.cross[0] > 0:
                self.order, self.level = self.buy(size=self.broker.getcash() / 2 // close), level
        elif close < self.level:
            self.order = self.close()
        else:
            self.level = max(self.level, level)


class Swings(bt.Strategy):
    """Goes long when the stochastic is low above a long average, and short in the mirror case."""

    params = (("period", 14), ("edge", 20), ("trend", 200))

    def __init__(self):
        self.swing = bt.ind.Stochastic(period=self.p.period)
        self.trend = bt.ind.SMA(period=self.p.trend)

    def next(self):
        size, swing = self.position.size, self.swing.percK[0]
        if size:
            if (swing - 50) * size > 0:
                self.close()
        elif swing < self.p.edge and self.data.close > self.trend:
            self.order_target_percent(target=0.5)
        elif swing > 100 - self.p.edge and self.data.close < self.trend:
            self.order_target_percent(target=-0.5)


# Each grid's first parameter has 10 or 40 values; see optstrategy_sweep.py.
GRIDS = {
    "Crosses": {"fast": range(5, 25, 2), "slow": range(30, 130, 5)},
    "Brackets": {"period": range(10, 110, 10), "stop": [1.5, 2, 3, 4], "target": [2, 3, 4, 6, 8]},
    "Rotation": {"period": range(20, 220, 5), "held": [1, 2, 3, 4, 5]},
    "Reversion": {
        "period": range(15, 65, 5),
        "width": [1.75, 2, 2.25, 2.5],
        "bars": [5, 10, 15, 20, 30],
    },
    "Trailing": {"fast": range(6, 16), "slow": [20, 26, 35, 50], "distance": [2, 2.5, 3, 4, 5]},
    "Swings": {"period": range(5, 25, 2), "edge": [15, 20, 25, 30], "trend": range(50, 300, 50)},
}
