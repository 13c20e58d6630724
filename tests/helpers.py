"""Small feeds and scripted strategies for the tests."""

import subprocess
import sys
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btscore

ROOT = Path(__file__).parents[1]
needs_parallel_optstrategy = pytest.mark.skipif(
    sys.version_info >= (3, 14), reason="Backtrader's Cerebro cannot be pickled there"
)


def bars(opens, closes=None, *, index=None, spread=1.0, volume=1000):
    opens = np.asarray(opens, dtype=float)
    closes = opens if closes is None else np.asarray(closes, dtype=float)
    columns = {
        "open": opens,
        "high": np.maximum(opens, closes) + spread,
        "low": np.minimum(opens, closes) - spread,
        "close": closes,
        "volume": float(volume),
    }
    index = pd.bdate_range("2020-01-06", periods=len(opens)) if index is None else index
    return pd.DataFrame(columns, index=pd.DatetimeIndex(index))


def random_bars(seed, rows, *, volatility=0.01, index=None):
    """A driftless walk with a gap at each open."""
    moves = np.random.default_rng(seed).normal(0, volatility, (rows, 2)) * [0.5, 1]
    path = 100 * np.cumprod(1 + moves.ravel()).reshape(rows, 2)
    return bars(path[:, 0], path[:, 1], index=index, spread=0.3)


def random_market(seed, rows=400, edge=0.0):
    """Its first feature knows `edge` of the move from the next open to the one after."""
    prices = random_bars(seed, rows)
    features = np.random.default_rng(seed + 1000).normal(size=(rows, 3))
    features[:, 0] += edge * prices["open"].pct_change().shift(-2).fillna(0).to_numpy() / 0.011
    frame = pd.DataFrame(features, prices.index, columns=["a", "b", "c"])
    return btscore.Market(prices, frame, lag=0, transforms={"*": "as-is"})


class Scripted(bt.Strategy):
    """`plan` maps a bar, counted from 0, to a signed size or to a function of the strategy."""

    params = (("plan", {}),)

    def prenext(self):
        self.next()

    def next(self):
        action = self.p.plan.get(len(self) - 1)
        if callable(action):
            action(self)
        elif action:
            (self.buy if action > 0 else self.sell)(size=abs(action))


def cerebro_with(*frames, cash=10_000, **options):
    cerebro = bt.Cerebro(stdstats=False, **options)
    cerebro.broker.setcash(cash)
    for number, frame in enumerate(frames):
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name="ABCDE"[number])
    return cerebro


def play(cerebro, *plans, paid_in=0.0, unassigned=0.0, **card_options):
    """Run the plans, check that trades and bars add up to the broker's gain, return the card(s)."""
    for plan in plans:
        if isinstance(plan, dict):
            cerebro.addstrategy(Scripted, plan=plan)
        else:
            cerebro.addstrategy(plan)
    cerebro.addanalyzer(btscore.Scorecard, **card_options)
    start = cerebro.broker.getvalue()
    cards = [strategy.analyzers.scorecard for strategy in cerebro.run()]
    gain = cerebro.broker.getvalue() - start
    accounting = cards[0].report().accounting
    if paid_in is not None:
        assert accounting["paid_in"] == pytest.approx(paid_in, abs=1e-6)
    assert accounting["unassigned"] == pytest.approx(unassigned, abs=1e-6)
    for view in ("trade", "bar"):
        total = sum(card.bets(view)["pnl"].sum() for card in cards)
        assert total + accounting["paid_in"] + unassigned == pytest.approx(gain, abs=1e-6)
    return cards[0] if len(cards) == 1 else cards


def command(*args, cwd):
    """Run `btscore ARGS` as its own process."""
    program = [sys.executable, "-P", "-m", "btscore", *map(str, args)]
    return subprocess.run(program, cwd=cwd, capture_output=True, text=True, timeout=120)
