"""Further columns and features as lines on the feed, and features that end."""

import pickle
import subprocess
import sys

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from data.made_up import bars, counter

import btscore
from btscore import Market, read_prices
from btscore.data.feed import MarketFeed, line_names
from btscore.strategies.signals import Model

PRICES = bars(200)
WITH_PE = PRICES.assign(PE=np.random.default_rng(0).normal(20, 3, 200).round(2))


class Reader(bt.Strategy):
    def start(self):
        self.seen = []

    def next(self):
        self.seen.append((self.data.pe[0], self.data._10y_level[0], self.data.openinterest[0]))


@pytest.mark.parametrize("options", [{}, {"preload": False}, {"runonce": False}, {"exactbars": 1}])
def test_columns_and_features_are_lines(tmp_path, options):
    frame = WITH_PE.assign(**{"Open Interest": 7, "Remark": "x"})
    frame.iloc[40, :5] = [*[frame["close"].iloc[39]] * 4, 0]  # a filler, which is dropped
    frame[::-1].to_csv(path := tmp_path / "a.csv")
    market = Market(read_prices(path), counter(PRICES.index, "10Y"), lag=0, transforms="level")
    cerebro = bt.Cerebro(stdstats=False, **options)
    cerebro.adddata(market.feed())
    cerebro.addstrategy(Reader)
    expected = [(pe, at, 7) for at, pe in enumerate(WITH_PE["PE"]) if at != 40]
    assert cerebro.run()[0].seen == expected
    assert list(market.prices) == list(PRICES)


def test_names_become_distinct_identifiers():
    labels = ["P/E", "p e", "p_e_2", "yield", "size", "close", "market", "%", "市盈率", "2Y"]
    names = ["p_e", "p_e_2", "p_e_2_2", "yield_", "size_", "close_", "market_", "column", "市盈率"]
    assert line_names(labels) == [*names, "_2y"]


def test_a_plain_market_has_a_plain_feed():
    assert (
        type(Market(PRICES).feed()) is type(Market(WITH_PE).feed(extra_lines=False)) is MarketFeed
    )


def test_a_feed_with_lines_reaches_a_new_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).getlinealiases()[-1])"
    sent = pickle.dumps(Market(WITH_PE).feed())
    assert subprocess.check_output([sys.executable, "-c", code], input=sent).strip() == b"pe"


def test_a_further_column_never_makes_a_file_unreadable(tmp_path):
    frame = WITH_PE.assign(bad=["1x", *range(199)])
    pd.concat([frame, frame[-1:].assign(PE=1)]).to_csv(path := tmp_path / "a.csv")
    market = Market(read_prices(path))
    pd.testing.assert_frame_equal(market.prices.join(market.extras), WITH_PE)
    assert any("Left out the column bad" in note for note in market.notes)


def test_a_column_of_later_moves_is_left_out():
    market = Market(WITH_PE.assign(target=PRICES["close"].pct_change().shift(-1)))
    assert list(market.extras) == ["PE"]
    assert "left out target" in market.notes[-1]


class Honest(bt.Strategy):
    def next(self):
        self.order_target_size(target=int(self.data.pe[0] < 20))


class KnowsTheMean(bt.Strategy):
    def next(self):
        self.order_target_size(target=round(1000 * np.mean(self.data.pe.array)) + len(self) % 2)


def test_check_alters_the_future_of_further_columns():
    market = Market(WITH_PE)
    assert not btscore.check(Honest, market).found
    assert btscore.check(KnowsTheMean, market).found
    assert market.with_rows(market.prices, market.features, market.stale).extras.empty


def test_a_feature_that_ends_is_left_out_from_then_on():
    prices = bars(400)
    series = pd.DataFrame({"kept": bars(400, 1)["close"], "retired": bars(150, 2)["close"]})
    market = Market(prices, series)
    assert not market.stale[1:].any()
    assert market.features["retired log change"][160:].isna().all()
    for cut in (149, 153, 170):
        early = Market(prices[:cut], series[:cut])
        pd.testing.assert_frame_equal(early.features, market.features[:cut])
        assert early.stale.tolist() == market.stale[:cut].tolist()
    p_up = Model(warmup=100).forecasts(market)
    alone = Model(warmup=100, features=["kept log change"]).forecasts(market)
    np.testing.assert_allclose(p_up[160:], alone[160:], equal_nan=False)
