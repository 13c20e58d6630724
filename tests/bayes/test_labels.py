import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import btscore
from btscore.bayes.labels import direction_labels, triple_barrier_labels
from btscore.errors import InputError
from btscore.strategies.signals import Model


def bars(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    path = 100 * np.exp(rng.normal(0, 0.004, rows * 6).cumsum()).reshape(rows, 6)
    prices = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, -1]}
    return pd.DataFrame(prices, pd.bdate_range("2015", periods=rows))


def market(rows=300):
    features = pd.DataFrame(
        np.random.default_rng(1).normal(size=(300, 2)), bars().index, ["a", "b"]
    )
    return btscore.Market(bars()[:rows], features[30:rows], transforms={"*": "as-is"})


@pytest.mark.parametrize(("horizon", "barrier"), [(1, 0.3), (5, 1), (20, 0.5), (400, 0.2)])
def test_equals_following_each_trade_bar_by_bar(horizon, barrier):
    prices = bars()
    deviation = (prices["close"].pct_change() ** 2).rolling(60, min_periods=20).mean() ** 0.5
    expected, ends = direction_labels(prices["open"], horizon), np.arange(300) + horizon
    expected[:20] = np.nan
    for t in range(20, 299):
        entry, width = prices["open"].iloc[t + 1], barrier * deviation.iloc[t] * horizon**0.5
        for last, bar in enumerate(prices[t + 1 : t + 1 + horizon].itertuples(), t + 1):
            if bar.low <= entry * (1 - width) or bar.high >= entry * (1 + width):
                expected[t], ends[t] = bar.low > entry * (1 - width), last
                break
    assert_array_equal(triple_barrier_labels(prices, horizon, barrier), [expected, ends])


def test_the_stop_wins_a_bar_that_reaches_both():
    prices = bars().assign(high=1e6, low=1.0)
    assert_array_equal(triple_barrier_labels(prices, 5)[0][20:-1], 0)


def test_barriers_out_of_reach_leave_the_direction():
    labels, _ = triple_barrier_labels(bars(), 5, barrier=100)
    assert_array_equal(labels[20:], direction_labels(bars()["open"], 5)[20:])


@pytest.mark.parametrize("calibrate", [False, True])
def test_later_bars_change_no_forecast(calibrate):
    model = Model(warmup=60, horizon=10, labels="triple-barrier", calibrate=calibrate)
    whole = model.forecasts(market())
    for cut in range(150, 165):
        assert_array_equal(model.forecasts(market(cut)), whole[:cut])


def test_the_strategy_and_the_sweep_learn_from_them():
    options = {"warmup": 60, "horizon": 10, "labels": "triple-barrier", "barrier": 0.5}
    options["inputs"] = "raw"
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(market().feed())
    cerebro.addstrategy(btscore.BayesStrategy, **options)
    cerebro.addanalyzer(btscore.Scorecard)
    call = cerebro.run()[0].analyzers[0].report().next_call
    y, ends = triple_barrier_labels(market().prices, 10, 0.5)
    X = market().features
    train = (ends < 299) & ~np.isnan(y) & X.notna().all(axis=1)
    expected = btscore.BayesClassifier().fit(X[train], y[train]).predict_proba(X[-1:])[0, 1]
    odds = call["log_odds"]["prior"] + sum(call["log_odds"]["features"].values())
    assert_allclose([call["p_up"], expit(odds)], expected)
    grid = options | {"labels": ["direction", "triple-barrier"], "barrier": [0.5, 2]}
    assert btscore.sweep(grid, market(), jobs=1).table["total_return"].nunique() == 3


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="Did you mean 'triple-barrier'"):
        Model(labels="triple_barrier").forecasts(market())
    with pytest.raises(InputError, match="barrier must be a number"):
        triple_barrier_labels(bars(), 5, barrier=0)
    with pytest.raises(InputError, match="open, high, low and close"):
        triple_barrier_labels(bars()[["close"]], 5)
