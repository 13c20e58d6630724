"""Bars, the rule of time and transforms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from data.made_up import bars, counter

from btscore import Market, load_sample
from btscore.data.sample import sample_inputs
from btscore.errors import DataError, InputError

PRICES = bars(120)


def seen(prices, series, **options):
    """The time of the observation that each bar's decision used."""
    market = Market(prices, counter(series), transforms="level", **options)
    return market.features.iloc[:, 0].map(dict(enumerate(series)))


def test_the_sample_equals_a_plain_pandas_alignment():
    market = load_sample()
    yields, fx = (frame.ffill() for frame in sample_inputs()[1])
    levels = [frame.reindex(market.prices.index, method="ffill") for frame in (yields, np.log(fx))]
    np.testing.assert_allclose(market.features, pd.concat(levels, axis=1).diff(), atol=1e-12)
    assert market.features.shape == (4589, 8)
    assert fx.iloc[0].tolist() == pytest.approx([1.1789, 1 / 113.436, 1.65785, 0.729156], rel=1e-5)
    assert not market.stale.any()


def test_finished_features_pass_through():
    sample = pickle.loads(pickle.dumps(load_sample()))
    again = Market(sample.prices, sample.features, lag=0)
    pd.testing.assert_frame_equal(again.features, sample.features)
    pd.testing.assert_frame_equal(again.prices, sample.prices)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 50)), index=PRICES.index)
    noise.iloc[50:70, 0] = np.nan
    np.testing.assert_array_equal(Market(PRICES, noise, lag=0).features, noise)


@pytest.mark.parametrize("seed", range(12))
def test_the_future_never_changes_the_past(seed):
    rng = np.random.default_rng(seed)
    prices = bars(300, seed, freq=["B", "D", "8h"][seed % 3]).sample(frac=0.9, random_state=seed)
    prices = prices.sort_index()
    prices.iloc[100:160, 0] = prices["close"].shift().iloc[100:160]
    sources = {
        name: bars(900, seed + 1, freq=freq, start="2020-01-01")["close"].iloc[-800:]
        for name, freq in (("a", "B"), ("b", "D"), ("c", "W"))
    }
    sources["a"] = sources["a"].mask(rng.random(800) < 0.1)
    sources["c"] = bars(200, seed, freq="W", start="2020-01-01")["close"]
    options = {"lag": {"*": seed % 2, "c": 5}, "transforms": {"a - b": ["level", "change:3"]}}
    whole = Market(prices, sources, **options)
    cut = prices.index[rng.integers(60, 250)]

    def scrambled(data):
        return data.mul(np.where(data.index > cut, rng.normal(size=len(data)), 1), axis=0)

    for change in (scrambled, lambda data: data.loc[:cut]):
        other = Market(change(prices), {k: change(v) for k, v in sources.items()}, **options)
        pd.testing.assert_frame_equal(other.prices.loc[:cut], whole.prices.loc[:cut])
        pd.testing.assert_frame_equal(other.features.loc[:cut], whole.features.loc[:cut])


@pytest.mark.parametrize("freq", ["B", "D"])
@pytest.mark.parametrize("lag", [None, 0, 1, 3])
def test_a_lag_counts_trading_days(freq, lag):
    prices = bars(freq=freq).drop(pd.Timestamp("2021-01-18"))
    series = counter(prices.index)
    features = Market(prices, series, lag=lag, transforms="level").features
    np.testing.assert_array_equal(features["x level"], series.shift(1 if lag is None else lag))


def test_calendars_that_differ():
    every_day, weekdays = bars(freq="D"), bars()
    assert seen(weekdays, every_day.index)["2021-01-11"] == pd.Timestamp("2021-01-10")
    assert seen(every_day, weekdays.index, lag=0)["2021-01-10"] == pd.Timestamp("2021-01-08")
    assert seen(bars(9, freq="W-FRI"), weekdays.index)["2021-01-15"] == pd.Timestamp("2021-01-14")


def test_a_daily_value_never_serves_bars_of_its_own_day():
    hourly = bars(200, freq="h")
    for lag in (0, 1):
        used = seen(hourly, bars(freq="D").index, lag=lag).dropna()
        assert set(used.index.normalize() - used) == {pd.Timedelta(days=lag + 1)}


def test_intraday_series_match_by_zone_and_wait_for_their_bar_to_end():
    prices = bars(100, freq="15min").tz_localize("America/New_York")
    hours = pd.date_range("2021-01-03", periods=90, freq="h", tz="UTC")
    used = seen(prices, hours, lag=0)
    assert used["2021-01-04 10:30"] == pd.Timestamp("2021-01-04 14:00Z")
    assert used["2021-01-04 10:45"] == pd.Timestamp("2021-01-04 15:00Z")
    assert seen(prices, hours, lag="1h")["2021-01-04 10:45"] == pd.Timestamp("2021-01-04 14:00Z")
    with pytest.raises(DataError, match="time zone"):
        seen(prices.tz_localize(None), hours, lag=0)


def test_daily_bars_keep_their_trading_dates():
    tokyo = PRICES.tz_localize("Asia/Tokyo")
    for prices in (tokyo, tokyo.tz_convert("UTC"), PRICES.shift(16, freq="h")):
        assert Market(prices).prices.index.equals(PRICES.index)


def test_the_repeated_autumn_hour_is_dropped_and_counted():
    market = Market(bars(48, freq="h", start="2021-11-06 12:00Z").tz_convert("America/Chicago"))
    assert len(market.prices) == 47
    assert "1 bar dropped" in market.notes[0]


def test_a_slow_series_needs_its_lag():
    months = pd.date_range("2020-01-01", periods=20, freq="MS")
    with pytest.raises(DataError, match=r"slower than daily.*--lag"):
        seen(PRICES, months)
    used = seen(PRICES, months, lag=45)
    assert (used.index - used).min() == pd.Timedelta(days=45)
    hasty = Market(PRICES, counter(months), lag=1, transforms="change")
    assert (hasty.features["x change"] == 1).all()
    assert any("look-ahead" in note for note in hasty.notes)


def test_a_series_that_ends_goes_stale():
    series = counter(PRICES.index[:50])
    for max_age, days in ((None, 7), (30, 30)):
        market = Market(PRICES, series, lag=0, transforms="level", max_age=max_age)
        late = PRICES.index > series.index[-1] + pd.Timedelta(days=days)
        assert market.stale.tolist() == late.tolist() == market.features["x level"].isna().tolist()
        assert any(f"too old to use on {late.sum()} bars" in note for note in market.notes)


def test_transforms_equal_pandas():
    raw = pd.DataFrame(
        {"10Y": bars(120, 1, level=4)["close"], "3M": bars(120, 2, level=1)["close"]}
    )
    raw["EUR"] = PRICES["close"] / 1234
    assert list(Market(PRICES, raw).features) == ["10Y change", "3M change", "EUR log change"]
    chosen = {"*": "drop", "eur": "log-change:1,5", "10Y-3M": ["level", "change"]}
    spread, logs = raw["10Y"] - raw["3M"], np.log(raw["EUR"])
    expected = {
        "EUR log change": logs.diff(),
        "EUR log change 5": logs.diff(5),
        "10Y - 3M level": spread,
        "10Y - 3M change": spread.diff(),
    }
    features = Market(PRICES, raw, lag=0, transforms=chosen).features
    pd.testing.assert_frame_equal(features, pd.DataFrame(expected))


def test_zero_and_negative_values_give_no_infinity():
    prices = PRICES.copy()
    prices.iloc[60:62, :4] = [[0, 1, -1, 0], [-3, 1, -40, -37]]
    market = Market(prices, prices["close"], lag=0)
    np.testing.assert_array_equal(market.prices, prices)
    assert np.flatnonzero(~np.isfinite(market.features.iloc[:, 0])).tolist() == [0, 60, 61, 62]
    assert not np.isinf(market.features).any(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lag": -1}, "whole number"),
        ({"lag": 0.5}, "whole number"),
        ({"lag": "1m"}, "whole number"),
        ({"lag": {"y": 1}}, "no source or series to lag called 'y'"),
        ({"transforms": "chnage"}, "Did you mean 'change'"),
        ({"transforms": "change:-1"}, "Horizons"),
        ({"transforms": {"x - y": "level"}}, "no series to transform"),
        ({"lag": 500}, "no value on any bar"),
        ({"max_age": -1}, "max_age"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        Market(PRICES, counter(PRICES.index), **options)


def test_frames_of_other_shapes():
    before = PRICES.copy()
    as_text = PRICES.reset_index().astype(str)
    two_levels = pd.concat({"SPY": PRICES.rename(columns=str.title)}, axis=1).swaplevel(axis=1)
    others = [PRICES.to_period("D"), PRICES.set_axis(PRICES.index.date), PRICES.astype(object)]
    for frame in (as_text, as_text.set_index("date"), two_levels, PRICES[::-1], *others):
        pd.testing.assert_frame_equal(Market(frame).prices, before)
    pd.testing.assert_frame_equal(PRICES, before)
    for frame in (PRICES.reset_index(drop=True), PRICES[:0], [1, 2]):
        with pytest.raises(DataError):
            Market(frame)


def test_harmless_faults_are_repaired_and_counted():
    prices = PRICES.copy()
    prices.iloc[3, 3] = prices["high"].iloc[3] + 0.01
    prices.iloc[5, 0] = 0
    market = Market(prices)
    assert market.prices["high"].iloc[3] == prices["close"].iloc[3]
    assert market.prices["open"].iloc[5] == prices["close"].iloc[5]
    assert sum(": 1 bar " in note for note in market.notes) == 3


def test_no_fill_at_an_open_on_another_scale_than_the_close():
    prices = Market(PRICES.assign(close=PRICES["close"] * 0.9)).prices
    assert prices["open"].equals(prices["close"])


def test_no_fill_at_the_price_of_the_decision():
    for prices in (PRICES["close"], PRICES.assign(open=PRICES["close"].shift())):
        np.testing.assert_array_equal(Market(prices).prices["open"], PRICES["close"])


def test_a_range_that_lies_after_the_close_is_removed():
    start = PRICES["close"]
    both = pd.concat([start, start.shift(-1)], axis=1)
    high, low = both.max(axis=1) + 2, both.min(axis=1) - 2
    leaky = pd.DataFrame({"open": start + 0.01, "high": high, "low": low, "close": start})
    assert Market(leaky).prices.iloc[10:, :4].eq(start[10:], axis=0).all(axis=None)
    assert Market(leaky, name="JPY=X").prices.iloc[:, :4].eq(start, axis=0).all(axis=None)
    assert list(Market(PRICES, {"fx": leaky}).features) == ["fx log change"]


@pytest.mark.parametrize("start", ["2021-01-04", "2021-06-07"])
def test_daily_rows_keep_their_dates_on_other_clocks(start):
    weekdays, every_day = bars(300, start=start), bars(300, start=start, freq="D")
    cases = [
        (weekdays, weekdays.tz_localize("Europe/London").tz_convert("UTC")),
        (every_day, every_day.tz_localize("UTC").tz_convert("America/New_York")),
        (weekdays, weekdays.shift(-7, freq="h")),  # currencies, from 17:00 the day before
    ]
    for plain, stamped in cases:
        assert Market(stamped).prices.index.equals(plain.index)
        assert seen(plain, stamped.index, lag=0).tolist() == stamped.index.tolist()


def test_a_week_from_sunday_to_thursday_keeps_its_dates():
    plain = PRICES.shift(-1, freq="D")
    closing = plain.shift(15, freq="h").tz_localize("Asia/Riyadh")
    assert Market(closing).prices.index.equals(plain.index)


@pytest.mark.parametrize(
    ("freq", "lag", "doubted"),
    [
        ("W-MON", 1, True),
        ("W-SUN", 4, True),
        ("W-MON", 4, False),
        ("W-FRI", 0, False),
        ("BMS", 1, True),
        ("ME", 1, False),
    ],
)
def test_a_lag_that_ends_inside_its_period_is_pointed_out(freq, lag, doubted):
    market = Market(PRICES, counter(bars(30, freq=freq).index), lag=lag)
    assert any("look-ahead" in note for note in market.notes) == doubted


def test_bars_are_stale_until_some_series_begins():
    first, second = counter(PRICES.index[50:], "a"), counter(PRICES.index[90:], "b")
    market = Market(PRICES, [first, second], lag=0, transforms="level")
    assert np.flatnonzero(market.stale).tolist() == list(range(50))
    assert any("b level: no value on the first 90 bars" in note for note in market.notes)
    assert not Market(PRICES).stale.any()


def test_columns_that_miss_the_prices_are_left_out_but_a_source_is_refused():
    retired = counter(bars(start="2010-01-04").index, "retired")
    rates = pd.concat([retired, counter(PRICES.index)], axis=1, sort=True)
    market = Market(PRICES, rates, lag=0, transforms="level")
    assert list(market.features) == ["x level"]
    assert not market.stale.any()
    assert "Left out, with no value on any bar: retired level." in market.notes
    for useless in (retired, counter(PRICES.index, "empty") * np.nan):
        with pytest.raises(DataError, match="no value"):
            Market(PRICES, [counter(PRICES.index), useless])


def test_columns_beside_price_bars_are_features_when_named():
    table = {"own": PRICES.assign(rsi=np.arange(120.0))}
    assert list(Market(PRICES, table, transforms="level").features) == ["own level"]
    features = Market(PRICES, table, lag=0, transforms={"rsi": "as-is"}).features
    assert features["rsi"].tolist() == list(range(120))


def test_an_index_is_a_level_whatever_else_its_name_says():
    raw = pd.DataFrame({"Total Return": PRICES["close"], "price change": PRICES["close"].diff()})
    assert list(Market(PRICES, raw).features) == ["Total Return log change", "price change"]


def test_rows_on_which_nothing_traded_are_dropped():
    prices = PRICES.copy()
    prices.iloc[20] = 0
    prices.iloc[30, 3] = 0
    prices.iloc[40] = [*[prices["close"].iloc[39]] * 4, 0]
    market = Market(prices)
    pd.testing.assert_frame_equal(market.prices, PRICES.drop(PRICES.index[[20, 30, 40]]))
    assert [note.split(" dropped")[0] for note in market.notes] == [
        "prices: 2 bars",
        "prices: 1 bar",
    ]


def test_opens_that_start_to_copy_are_caught_on_the_second_bar():
    prices = bars(600)
    prices.iloc[500:, 0] = prices["close"].shift().iloc[500:]
    fills = Market(prices[["open", "close"]]).prices["open"]
    np.testing.assert_array_equal(fills, [*prices["open"][:501], *prices["close"][501:]])


def test_bars_that_change_their_length_are_pointed_out():
    notes = Market(pd.concat([bars(50, freq="MS", start="2016-01-01"), PRICES])).notes
    assert "prices: bars start 1 month apart, but most are 1 day apart." in notes
