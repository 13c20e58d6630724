"""Features that are arithmetic on series, against the same arithmetic in pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from btscore import Market
from btscore.errors import InputError

DAYS = pd.bdate_range("2020-01-06", periods=90)
NAMES = ["2Y", "5Y", "10Y", "EURUSD=X", "USD/JPY", "10 Yr (%)", "^VIX", "30"]
WALKS = 5 + np.random.default_rng(0).normal(0, 0.05, (90, 9)).cumsum(axis=0)
S, CLOSE = pd.DataFrame(WALKS[:, 1:], DAYS, NAMES), pd.Series(WALKS[:, 0], DAYS)
SLOPE = S["10Y"] - S["2Y"]
CASES = {
    "2*5Y-2Y-10Y": ("2 * 5Y - 2Y - 10Y", 2 * S["5Y"] - S["2Y"] - S["10Y"]),
    "-(10y - 2y) / 0.5": ("-(10Y - 2Y) / 0.5", -2 * SLOPE),
    "eurusd=x*USD/JPY": ("EURUSD=X * USD/JPY", S["EURUSD=X"] * S["USD/JPY"]),
    "10 Yr (%) + log(^VIX)": ("10 Yr (%) + log(^VIX)", S["10 Yr (%)"] + np.log(S["^VIX"])),
    "30-2Y": ("30 - 2Y", S["30"] - S["2Y"]),
    '2 * "30"': ("2 * 30", 2 * S["30"]),
    "zscore(10Y-2Y,20)": (
        "zscore(10Y - 2Y, 20)",
        SLOPE.rolling(20).apply(lambda x: (x[-1] - x.mean()) / x.std(ddof=1), raw=True),
    ),
    "abs(change(2Y, 5))": ("abs(change(2Y, 5))", S["2Y"].diff(5).abs()),
    "price / mean(price, 10)": ("price / mean(price, 10)", CLOSE / CLOSE.rolling(10).mean()),
    "trend(21)": ("trend(21)", np.log(CLOSE / CLOSE.shift(21))),
    "volatility(9)": ("volatility(9)", np.log1p(CLOSE.pct_change()).rolling(9).std()),
}


def features(text, series=S, rows=None, **options):
    transforms = {"*": "drop", text: "level"}
    return Market(CLOSE[:rows], series, transforms=transforms, **{"lag": 0} | options).features


@pytest.mark.parametrize("text", CASES)
def test_it_is_the_arithmetic_and_uses_no_later_value(text):
    label, expected = CASES[text]
    whole = features(text)[f"{label} level"]
    assert_allclose(whole, expected, atol=1e-9)
    assert_array_equal(features(text, S[:50], 50).iloc[:, 0], whole[:50])


def test_parts_wait_for_the_latest_of_them():
    files = {"us": S[["10Y"]], "de": S[["2Y"]].set_axis(["10Y"], axis=1)}
    assert_allclose(
        features("us 10Y - de 10Y", files, lag={"us": 0, "de": 2}).iloc[:, 0], SLOPE.shift(2)
    )
    assert_allclose(features("price / 2Y", lag=1).iloc[:, 0], (CLOSE / S["2Y"]).shift(1))


def test_a_slow_part_keeps_its_own_lag_and_must_state_it():
    cpi = pd.Series([1.0, 2.0, 4.0, 8.0], pd.date_range("2019-12-01", periods=4, freq="MS"))
    sources = {"yields": S[["10Y"]], "cpi": cpi}
    real = features("10Y - cpi", sources, lag={"yields": 0, "cpi": 45}).iloc[:, 0]
    assert_allclose((S["10Y"] - real)["2020-02-14":"2020-02-17"], [1, 2])
    with pytest.raises(InputError, match="slower than daily"):
        features("10Y - cpi", sources, lag={"yields": 0})


def test_prices_alone_give_features_only_when_asked():
    assert Market(CLOSE).features.empty
    assert list(Market(CLOSE, transforms={"trend(5)": "level"}).features) == ["trend(5) level"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2*7Y", "no series to transform called '7Y'"),
        ("10Y -", "It takes series, numbers"),
        ("(10Y", "It takes series, numbers"),
        ("10Y ** 2", "It takes series, numbers"),
        ("10Y, 2Y", "It takes series, numbers"),
        ("", "It takes series, numbers"),
        ("1 + 2", "names no series"),
        ("zscore(10Y)", r"Write zscore\(x, n\)"),
        ("change(10Y, -1)", "n is from 1"),
        ("trend(10Y, 5)", r"Write trend\(n\)"),
        ("mean(10Y, 30)", "30 is also a series"),
        ("print(10Y)", "no function 'print'"),
        ("10Y.real", "no series"),
        ("10Y+" * 100 + "1", "longer than 300"),
        ("10Y / 0", "no value on any bar"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        features(text)
