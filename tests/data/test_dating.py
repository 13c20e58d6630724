"""Daily rows get the date of their session, and a series that is dated too early is refused."""

import re

import numpy as np
import pandas as pd
import pytest
from data.made_up import bars

from btscore import Market
from btscore.errors import DataError

PRICES = bars(300)


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("filler", ["flat bars", "closes", "empty"])
def test_evening_stamps_are_judged_without_weekend_fillers(filler, zone):
    padded = PRICES.reindex(pd.date_range(PRICES.index[0], PRICES.index[-1]))
    if filler != "empty":
        padded = padded.fillna({"volume": 0}).T.fillna(padded["close"].ffill()).T
    padded = padded.shift(-2, freq="h").tz_localize(zone)
    padded = padded["close"] if filler == "closes" else padded
    closes = Market(padded).prices["close"]
    np.testing.assert_array_equal(closes[PRICES.index], PRICES["close"])
    feature = Market(PRICES, {"x": padded}, lag=0, transforms="level").features["x level"]
    np.testing.assert_array_equal(feature, PRICES["close"])


@pytest.mark.parametrize("zone", [None, "UTC"])
@pytest.mark.parametrize("row", [5, 130])
@pytest.mark.parametrize("minutes", [-1, 23 * 60 + 40])
def test_one_snapshot_just_before_midnight(row, minutes, zone):
    daily = bars(200, freq="D")
    times = daily.index + pd.to_timedelta(minutes * (np.arange(200) == row), unit="min")
    assert Market(daily.set_axis(times).tz_localize(zone)).prices.index.equals(daily.index)


@pytest.mark.parametrize("freq", ["B", "15min"])
@pytest.mark.parametrize("ahead", [1, 3])
@pytest.mark.parametrize("form", ["level", "inverse", "return", "partly"])
def test_a_feature_that_holds_the_coming_move_is_refused_with_its_cure(form, ahead, freq):
    prices = bars(600, freq=freq)
    early = prices["close"].shift(-ahead) + np.random.default_rng(0).normal(0, 1, 600)
    series = {
        "level": early,
        "inverse": 1 / early,
        "return": early.pct_change(fill_method=None),
        "partly": early.where(np.arange(600) > 350, prices["close"]),
    }[form]
    with pytest.raises(DataError, match=f"feature x .* {ahead} bars? later") as refusal:
        Market(prices, {"x": series}, lag=0, transforms="change:5")
    cure = re.search(r"--lag 'x=(\w+)'", str(refusal.value))[1]
    assert cure == (str(ahead) if freq == "B" else f"{15 * ahead}min")
    assert Market(prices, {"x": series}, lag={"x": cure}).features.shape[1] == 1


@pytest.mark.parametrize("seed", range(10))
def test_honest_features_pass(seed):
    rng = np.random.default_rng(seed)
    prices = bars(int(rng.integers(30, 400)), seed)
    prices.iloc[20:, :4] *= 0.7
    coming = prices["close"].diff().shift(-1)
    features = {
        "own": prices["close"],
        "edge": coming + rng.normal(0, 2 * coming.std(), len(prices)),
        "warning": (coming == coming.min()).astype(float),
    }
    assert Market(prices, features, lag=0).features.shape[1] == 3
    wave = pd.Series(100 + np.sin(np.arange(len(prices)) / (seed + 1)), prices.index)
    assert Market(wave, {"wave": wave}, lag=0).features.shape[1] == 1


@pytest.mark.parametrize(
    ("source", "column", "kind"),
    [
        ("a", "Overnight interest rate", "change"),
        ("a", "EONIA", "change"),
        ("a", "Policy (%)", "change"),
        ("a", "EURIBOR3M", "change"),
        ("deposit_rate", "OBS_VALUE", "change"),
        ("a", "Exchange rate", "log-change"),
        ("a", "EUR/USD rate", "log-change"),
        ("a", "Copper", "log-change"),
    ],
)
def test_rates_quoted_to_many_decimals_get_their_change(source, column, kind):
    frame = (PRICES["close"] / 2111).to_frame(column)
    assert [x["transform"] for x in Market(PRICES, {source: frame}).recipes.values()] == [kind]
