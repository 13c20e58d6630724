"""State a forecast on every bar, and let it size the orders."""

import backtrader as bt
import numpy as np

import btscore


class Momentum(bt.Strategy):
    params = (("period", 60),)

    def __init__(self) -> None:
        self.trend = bt.indicators.PercentChange(period=self.p.period)

    def next(self) -> None:
        p_up = 0.5 + 0.1 * np.tanh(10 * self.trend[0])
        btscore.forecast(self, p_up)
        # The sizer places whichever of the two moves the position towards its target.
        self.buy() or self.sell()


if __name__ == "__main__":
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(btscore.load_sample().feed())
    cerebro.addstrategy(Momentum)
    cerebro.addsizer(btscore.ProbabilitySizer, sizing="z-score", min_confidence=0.52)
    cerebro.addanalyzer(btscore.Scorecard)
    btscore.set_costs(cerebro)
    print(cerebro.run()[0].analyzers.scorecard.report())
