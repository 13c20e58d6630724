"""Trade made-up stocks in one account. One lists late and one ends early; none can be predicted."""

import numpy as np
import pandas as pd

import btscore

rng = np.random.default_rng(0)
days = pd.bdate_range("2018-01-01", periods=1000)
rates = pd.Series(3 + rng.normal(0, 0.03, len(days)).cumsum(), days)
spans = {"AAA": days, "BBB": days, "CCC": days, "NEW": days[300:], "OLD": days[:800]}


def made_up_market(dates):
    closes = pd.Series(50 * np.exp(rng.normal(0, 0.015, len(dates)).cumsum()), dates)
    return btscore.Market(closes, {"rates": rates})


portfolio = btscore.Portfolio({name: made_up_market(dates) for name, dates in spans.items()})
params = {"warmup": 250, "rebalance": "weekly", "long": 2, "short": 2}
report = btscore.run("bayes", portfolio, params=params)

print(report)
print(report.bets("trade").groupby("instrument")["pnl"].agg(["count", "sum"]).round())
for name, call in report.next_call["instruments"].items():
    print(f"{name}: P(up) {call['p_up']:.1%}, target {call['target_weight']:+.0%}")
