"""Score a strategy that knows nothing of btscore, by adding one line."""

import backtrader as bt

import btscore


class BuyTheDip(bt.Strategy):
    def __init__(self) -> None:
        self.rsi = bt.indicators.RSI(period=2, safediv=True)

    def next(self) -> None:
        if not self.position and self.rsi[0] < 10:
            self.buy(size=10)
        elif self.position and self.rsi[0] > 70:
            self.close()


if __name__ == "__main__":
    cerebro = bt.Cerebro()
    cerebro.broker.setcash(100_000)
    cerebro.adddata(bt.feeds.PandasData(dataname=btscore.load_sample().prices), name="NASDAQ")
    cerebro.addstrategy(BuyTheDip)
    cerebro.addanalyzer(btscore.Scorecard)  # the added line
    card = cerebro.run()[0].analyzers.scorecard

    trades = card.get_analysis()["trade"]
    print(f"Won {trades['accuracy']:.0%} of {trades['count']} trades,")
    print(f"and {trades['return_weighted_accuracy']:.0%} of the money that changed hands.\n")
    print(card.report())
