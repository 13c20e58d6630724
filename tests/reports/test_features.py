"""What a report says of features, and which notes on the data it keeps."""

from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from helpers import random_bars, random_market

import btscore
from btscore.strategies.baselines import BuyAndHold
from btscore.strategies.signals import Model


def report_on(market, strategy=btscore.BayesStrategy, feed=None, **parameters):
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(market.feed(**feed or {}))
    cerebro.addstrategy(strategy, **parameters)
    cerebro.addanalyzer(btscore.Scorecard)
    return cerebro.run()[0].analyzers.scorecard.report()


def test_the_planted_feature_is_named_and_saved(tmp_path):
    market = random_market(0, 700, edge=0.6)
    report = report_on(market, warmup=100)
    table = btscore.load_report(report.save(tmp_path / "a.json")).importance()
    assert list(table.loc[table["predicts"], "feature"]) == ["a"]
    direct = pd.DataFrame(Model(warmup=100).importance(market))
    pd.testing.assert_frame_equal(table[direct.columns], direct)
    assert report.between(None, "2021").importance().empty
    assert report_on(market, BuyAndHold).importance().empty


def test_importance_stops_where_the_run_does():
    market = random_market(0, 700)
    end = market.prices.index[399]
    table = report_on(market, feed={"todate": end}, warmup=100).importance()
    assert set(table["end"]) == {str(end.date())}
    assert table["forecasts"].max() <= 300


def test_importance_allows_for_the_number_of_instruments():
    report = report_on(random_market(0, 200), warmup=100)
    row = report.feature_gains[0] | {"p_value": 0.02, "predicts": True}
    rows = [row | {"instrument": name} for name in "abc"]
    table = replace(report, feature_gains=rows).importance()
    assert list(table["p_value"]) == pytest.approx([0.06] * 3)
    assert not table["predicts"].any()


@pytest.fixture(scope="module")
def patchy():
    prices, rng = random_bars(0, 300), np.random.default_rng(0)
    prices.iloc[20, 0] = np.nan
    rates, gold = (pd.Series(5 + rng.normal(0, 0.1, 300), prices.index) for _ in range(2))
    return btscore.Market(prices, {"rates": rates, "gold": gold[:200]})


def test_notes_are_about_the_features_in_use(patchy):
    def notes(*strategy, **parameters):
        return " ".join(report_on(patchy, *strategy, **parameters).notes)

    assert "gold: ended" in notes(warmup=50)
    assert "gold" not in notes(warmup=50, features="rates")
    assert "rates" in notes(warmup=50, features="rates")
    assert "gold: ended" in notes(BuyAndHold)  # any strategy may read the feature's line


def test_notes_are_about_the_dates_in_use(patchy, tmp_path):
    report = btscore.load_report(report_on(patchy, BuyAndHold).save(tmp_path / "a.json"))
    assert any("no open" in note for note in report.between(None, "2020-03").notes)
    assert not any("no open" in note for note in report.between("2020-03").notes)
