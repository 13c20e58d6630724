"""The feed must deliver what Backtrader's own PandasData delivers."""

import pickle
from datetime import date, datetime

import backtrader as bt
import pytest
from data.made_up import bars
from helpers import needs_parallel_optstrategy

from btscore import Market

MARKET = Market(bars(40), name="A")


class Recorder(bt.Analyzer):
    def next(self):
        lines = [getattr(self.data, name)[0] for name in ("datetime", *MARKET.prices)]
        self.rets[len(self.rets)] = (len(self.data), *lines)


def played(feed, add="adddata", **settings):
    cerebro = bt.Cerebro(stdstats=False, **settings)
    getattr(cerebro, add)(feed, **{} if add == "adddata" else {"timeframe": bt.TimeFrame.Weeks})
    cerebro.addanalyzer(Recorder)
    return list(cerebro.run()[0].analyzers[0].rets.values())


@pytest.mark.parametrize("add", ["adddata", "resampledata", "replaydata"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"preload": False}, {"runonce": False}, {"exactbars": 1}, {"exactbars": -1}],
    ids=str,
)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"fromdate": date(2021, 1, 12), "todate": datetime(2021, 2, 3)},
        {"filters": [bt.filters.HeikinAshi]},
        {"tzinput": "Asia/Tokyo"},
    ],
    ids=lambda params: "-".join(params),
)
def test_same_bars_as_pandas_data(add, settings, params):
    expected = played(bt.feeds.PandasData(dataname=MARKET.prices, **params), add, **settings)
    delivered = played(MARKET.feed(**params), add, **settings)
    assert delivered == expected != []
    assert {type(value) for value in delivered[0][1:]} == {float}


def test_a_feed_can_be_pickled_and_run_again():
    feed = pickle.loads(pickle.dumps(MARKET.feed()))
    assert played(feed) == played(feed) == played(MARKET.feed())
    assert feed._name == feed.market.name == "A"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@needs_parallel_optstrategy
def test_optimisation_on_several_cpus():
    def returns(cpus):
        cerebro = bt.Cerebro(stdstats=False, maxcpus=cpus)
        cerebro.adddata(MARKET.feed())
        cerebro.optstrategy(bt.strategies.MA_CrossOver, fast=[2, 3], slow=[5])
        cerebro.addanalyzer(bt.analyzers.TimeReturn)
        return [run[0].analyzers[0].rets for run in cerebro.run()]

    several = returns(2)
    assert several == returns(1)
    assert len(several[0]) == 40


@pytest.mark.parametrize(
    ("freq", "timeframe", "compression"),
    [("B", "Days", 1), ("5min", "Minutes", 5), ("W", "Weeks", 1), ("MS", "Months", 1)],
)
def test_timeframe(freq, timeframe, compression):
    feed = Market(bars(freq=freq)).feed()
    assert (feed._timeframe, feed._compression) == (getattr(bt.TimeFrame, timeframe), compression)


@pytest.mark.parametrize("preload", [True, False])
def test_intraday_limits_include_their_own_bars(preload):
    market = Market(bars(300, freq="min", start="2021-01-04 09:30"))
    times = market.prices.index.to_pydatetime()
    for first in range(0, 290, 17):
        feed = market.feed(fromdate=times[first], todate=times[first + 4])
        assert len(played(feed, preload=preload)) == 5
