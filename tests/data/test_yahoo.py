"""Downloads, through the real yfinance parser and a fake HTTP session."""

import numpy as np
import pandas as pd
import pytest
import yfinance
from data.fake_yahoo import chart, install
from data.made_up import bars

from btscore import Contract, Market, load_yahoo, run
from btscore.data import yahoo as downloads
from btscore.data.sources import load_market, load_markets
from btscore.data.yahoo import DEFAULT_FEATURES
from btscore.errors import DownloadError, InputError

PRICES = bars(80, start="2021-02-01")


@pytest.fixture(autouse=True)
def yahoo(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fake = install(monkeypatch, tmp_path)
    fake.replies["SPY"] = chart("SPY", PRICES, adjusted=PRICES["close"] * 0.9)
    for name in DEFAULT_FEATURES:
        clock = ("Europe/London", "00:00:00") if "=X" in name else ("America/Chicago", "07:20:00")
        fake.replies[name] = chart(name, PRICES, *clock)
    return fake


def test_adjusted_prices_with_default_features():
    market = load_yahoo("spy")
    pd.testing.assert_frame_equal(market.prices, PRICES * [0.9, 0.9, 0.9, 0.9, 1])
    assert (market.name, market.features.shape[1]) == ("SPY", 8)
    np.testing.assert_allclose(market.features["^TNX change"], PRICES["close"].diff())
    np.testing.assert_allclose(market.features["JPY=X log change"], np.log(PRICES["close"]).diff())


def test_a_currency_has_closes_only_on_london_dates_and_lagged_features():
    market = load_yahoo("EURUSD=X", features="^TNX")
    assert market.prices.iloc[:, :4].eq(PRICES["close"], axis=0).all(axis=None)
    np.testing.assert_allclose(market.features["^TNX change"], PRICES["close"].diff().shift())


def test_start_and_end_are_included():
    prices = load_yahoo("SPY", features=[], start="2021-02-03", end="2021-03-01").prices
    assert prices.index.equals(PRICES.loc["2021-02-03":"2021-03-01"].index)


def test_a_default_feature_that_begins_after_the_end_is_not_used(yahoo):
    yahoo.replies["CHF=X"] = chart("CHF=X", PRICES[60:], "Europe/London", "00:00:00")
    assert load_yahoo("SPY", end="2021-03-31").features.shape[1] == 7


def test_todays_bar_is_dropped_by_the_exchanges_date(monkeypatch):
    evening = (PRICES.index[-1] + pd.Timedelta(hours=22)).tz_localize("America/New_York")
    monkeypatch.setattr(downloads, "_now", lambda: evening.tz_convert("UTC"))
    assert load_yahoo("SPY", features=[]).prices.index[-1] == PRICES.index[-2]


def test_the_cache_repeats_a_run_offline_until_refreshed(yahoo, monkeypatch):
    first = load_yahoo("SPY", features=[])
    later = downloads._now() + pd.Timedelta(days=3)
    monkeypatch.setattr(downloads, "_now", lambda: later)
    yahoo.fault, yahoo.replies["SPY"] = "offline", chart("SPY", PRICES)
    again = load_yahoo("SPY", features=[])
    pd.testing.assert_frame_equal(again.prices, first.prices)
    assert "3 days old" in again.notes[0]
    yahoo.fault = None
    pd.testing.assert_frame_equal(load_yahoo("SPY", features=[], refresh=True).prices, PRICES)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("offline", "network"),
        ("limit", "too many requests"),
        ("html", "web page"),
        (None, "unknown"),
        (500, r"server failed on SPY \(HTTP 500"),
        (503, r"server failed on SPY \(HTTP 503"),
        (401, r"denied access to SPY \(HTTP 401"),
        (400, r"failed \(HTTP 400"),
    ],
)
def test_each_failure_has_its_message_and_spares_the_cache(yahoo, tmp_path, fault, message):
    load_yahoo("SPY", features=[])
    before = {path: path.read_bytes() for path in (tmp_path / "cache/yahoo").iterdir()}
    reply, yahoo.fault = yahoo.replies.pop("SPY"), fault
    with pytest.raises(DownloadError, match=message):
        load_yahoo("SPY", features=[], refresh=True)
    assert {path: path.read_bytes() for path in (tmp_path / "cache/yahoo").iterdir()} == before
    assert yfinance.config.debug.hide_exceptions
    yahoo.replies["SPY"], yahoo.fault = reply, None
    assert len(load_yahoo("SPY", features=[], refresh=True).prices) == 80


def test_a_damaged_cache_is_replaced(tmp_path):
    load_yahoo("SPY", features=[])
    (tmp_path / "cache/yahoo/SPY.parquet").write_text("half a file")
    assert "downloaded" in load_yahoo("SPY", features=[]).notes[0]


def test_files_and_tickers_mix():
    PRICES.to_csv("own.csv")
    market = load_market(prices="own.csv", features=["^TNX", "own.csv"], lag={"own.csv": "2"})
    lags = {name: recipe["lag"] for name, recipe in market.recipes.items()}
    assert lags == {"^TNX change": "1 trading day", "own log change": "2 trading days"}


@pytest.mark.parametrize("text", ["fx.csv", "FX.CSV", "FX.CVS", "yields", "data/FX", "DGS10"])
def test_a_mistyped_file_is_not_taken_for_a_ticker(yahoo, text):
    PRICES.to_csv("DGS10.csv")
    with pytest.raises(InputError, match="file"):
        load_market(features=[text])
    assert yahoo.calls == 0


def test_a_missing_default_feature_is_left_out_but_a_named_one_is_not(yahoo):
    del yahoo.replies["^TYX"]
    market = load_yahoo("SPY")
    assert market.features.shape[1] == 7
    assert market.notes[-1].startswith("Left out the default feature ^TYX. Yahoo has no prices")
    with pytest.raises(DownloadError, match="TYX"):
        load_yahoo("SPY", features=["^TYX"])


@pytest.mark.parametrize(
    ("symbol", "rows", "fields", "factor"),
    [
        ("ABC.L", slice(50, None), slice(4), 0.01),
        ("ABC.L", [10, 11, 40, 79], slice(4), 0.01),
        ("ABC.L", [10], [2], 0.01),
        ("ABC.JO", [10], [3], 100),
        ("ABC.KW", slice(50, None), slice(4), 0.001),
        ("ABC", slice(50, None), slice(4), 100),
        ("ABC", slice(20, 30), slice(4), 0.01),
    ],
)
def test_pence_and_pounds_become_one_unit(yahoo, symbol, rows, fields, factor):
    mixed = PRICES.copy()
    mixed.iloc[rows, fields] *= factor
    yahoo.replies[symbol] = chart(symbol, mixed, "Europe/London", "08:00:00")
    market = load_yahoo(symbol, features=[symbol], lag=0, transforms="level")
    pd.testing.assert_frame_equal(market.prices, PRICES)
    np.testing.assert_allclose(market.features.iloc[:, 0], PRICES["close"])
    assert any("pence and pounds" in note for note in market.notes)
    if symbol != "ABC" or factor < 1:  # in a file, a lone rise may be a reverse split
        pd.testing.assert_frame_equal(Market(mixed, name=symbol).prices, PRICES)


def test_a_crash_to_a_hundredth_is_kept(yahoo):
    crashed = PRICES.copy()
    crashed.iloc[50:, :4] *= 0.01
    yahoo.replies["ABC"] = chart("ABC", crashed)
    pd.testing.assert_frame_equal(load_yahoo("ABC", features=[]).prices, crashed)


def test_several_symbols_fetch_each_feature_once(yahoo, monkeypatch):
    yahoo.replies["TLT"], fetched, download = chart("TLT", PRICES), [], downloads._download
    monkeypatch.setattr(downloads, "_download", lambda x: fetched.append(x) or download(x))
    PRICES.to_csv("own.csv")
    markets = load_markets(prices=["yahoo:TLT", "own.csv"], symbol=["SPY"], refresh=True)
    assert [market.name for market in markets] == ["TLT", "own", "SPY"]
    assert sorted(fetched) == sorted(["SPY", "TLT", *DEFAULT_FEATURES])


def test_the_reply_gives_the_contract_and_a_ticker_the_exchange_rate(yahoo):
    for symbol, scale, meta in (
        ("7203.T", 20, {"currency": "JPY"}),
        ("AAA", 1, {}),
        ("JPY=X", 1.1, {"currency": "JPY", "instrumentType": "CURRENCY"}),
    ):
        yahoo.replies[symbol] = chart(symbol, PRICES * scale)
        yahoo.replies[symbol]["chart"]["result"][0]["meta"].update(meta)
    for _ in ("downloaded", "cached"):
        contract = load_yahoo("JPY=X", features=[]).contract
        assert contract == Contract(kind="fx", currency="JPY")
    both = [load_yahoo(symbol, features=[]) for symbol in ("7203.T", "AAA")]
    with pytest.raises(InputError, match=r"7203\.T is priced in JPY"):
        run("buy-and-hold", both)
    report = run("buy-and-hold", both, exchange_rates={"USDJPY": "JPY=X"})
    rate = report.record.instruments[0].exchange_rate[-1]
    assert rate == pytest.approx(1 / (1.1 * PRICES["close"].iloc[-2]))
