"""The tutorial's strategy: buy after three falling days, and sell a few days later."""

import backtrader as bt


class DipBuyer(bt.Strategy):
    params = (("falls", 3), ("hold", 5))

    def __init__(self):
        self.falling_days = bt.ind.SumN(self.data.close < self.data.close(-1), period=self.p.falls)
        self.bought_on = 0

    def next(self):
        if not self.position and self.falling_days[0] == self.p.falls:
            self.order_target_percent(target=0.95)
            self.bought_on = len(self)
        elif self.position and len(self) >= self.bought_on + self.p.hold:
            self.close()


if __name__ == "__main__":
    import btscore

    print(btscore.run(DipBuyer))
