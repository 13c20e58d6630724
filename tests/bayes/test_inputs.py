"""What `BayesStrategy`'s model is given: scaled moves, and a curve as its level and slope."""

import numpy as np
import pandas as pd
import pytest
from bayes.planted_edges import gains
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import btscore
from btscore.bayes.inputs import model_inputs
from btscore.bayes.labels import direction_labels
from btscore.data.sample import sample_inputs
from btscore.strategies.signals import Model

PRICES, (YIELDS, FX) = sample_inputs()
SAMPLE = btscore.load_sample()
TRANSFORMS = {"*": "change", "EUR": ["log-change:1,5", "level"], "volume": "level"}


def market(rows=700, units=1.0):
    series = pd.concat([YIELDS, FX, PRICES["Volume"].rename("volume")], axis=1, sort=True)
    return btscore.Market(
        PRICES[:rows], (series * units)[: PRICES.index[rows - 1]], transforms=TRANSFORMS
    )


def inputs(market, likelihood="gaussian"):
    return model_inputs(market.features, market.recipes, likelihood).table


def test_a_move_is_scaled_by_its_trailing_volatility():
    table, changes = inputs(SAMPLE, "selective"), SAMPLE.features["JPY log change"].to_numpy()
    for row in (300, 2470, 4588):
        variance = np.average(changes[row:0:-1] ** 2, weights=0.5 ** (np.arange(row) / 60))
        expected = changes[row - 20 : row + 1].sum() / np.sqrt(21 * variance)
        assert table["JPY log change over 21 bars"][row] == pytest.approx(np.clip(expected, -3, 3))


def test_bayes_is_scikit_learns_model_of_its_inputs_and_near_the_base_rate():
    X, y = inputs(SAMPLE).to_numpy(), direction_labels(SAMPLE.prices["open"].to_numpy(), 1)
    p_up = Model().forecasts(SAMPLE)
    for row in range(504, len(y), 500):
        train = np.flatnonzero(~np.isnan(y + X.sum(axis=1))[: row - 1])
        expected = GaussianNB().fit(X[train], y[train]).predict_proba(X[[row]])[0, 1]
        assert p_up[row] == pytest.approx(expected, abs=0.002 if row < 1500 else 0.001)
    assert gains(SAMPLE, p_up, p_up)[0] > -0.010


def test_without_gaps_it_equals_scikit_learn_to_the_last_digits():
    whole = btscore.Market(PRICES[:700], [YIELDS, FX])
    whole = whole.with_rows(whole.prices[5:], whole.features[5:], whole.stale[5:])
    X, y = inputs(whole).to_numpy(), direction_labels(whole.prices["open"].to_numpy(), 1)
    train = np.flatnonzero(~np.isnan(y[:599]))
    expected = GaussianNB().fit(X[train], y[train]).predict_proba(X[[600]])[0, 1]
    assert Model().forecasts(whole)[600] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["gaussian", "selective", "joint"])
def test_units_do_not_matter_and_the_future_changes_no_bit(name):
    model = Model(name, warmup=100)
    whole = model.forecasts(market())
    units = np.array([1, 100, 0.01, 7, 1e3, 1e-4, 3, 1, 1e-6])
    assert_allclose(model.forecasts(market(units=units)), whole, atol=1e-8)
    for rows in (130, 387):
        assert_array_equal(model.forecasts(market(rows)), whole[:rows])


def test_the_curve_is_its_level_and_its_slope():
    table, changes = inputs(SAMPLE), SAMPLE.features.reset_index(drop=True)
    assert not {"2Y change", "10Y change"} & set(table)
    slope = changes["10Y change"] - changes["2Y change"]
    assert table["curve slope change"].corr(slope) > 0.85
    assert table["curve level change"].corr(changes.iloc[:, :4].mean(axis=1)) > 0.85


@pytest.mark.parametrize(
    ("names", "curves"),
    [
        (["DGS3MO", "DGS2", "DGS5", "DGS10"], ["curve"]),
        (["^IRX", "^FVX", "^TNX", "^TYX"], ["curve"]),
        (["3 Mo", "2 Yr", "5 Yr", "10 Yr"], ["curve"]),
        (["RIFLGFCM03_N.B", "RIFLGFCY02_N.B", "RIFLGFCY05_N.B", "RIFLGFCY10_N.B"], ["curve"]),
        (["US2Y", "DE2Y", "US10Y", "DE10Y"], ["US10Y curve", "DE10Y curve"]),
        (["US10Y", "DE10Y", "T10Y2Y", "M2"], []),
    ],
)
def test_curves_are_found_by_their_maturities(names, curves):
    table = inputs(btscore.Market(PRICES[:60], YIELDS.set_axis(names, axis=1), transforms="change"))
    made = [f"{curve} {part} change" for curve in curves for part in ("level", "slope")]
    assert list(table) == (made or [f"{name} change" for name in names])


def test_the_first_values_of_a_late_series_make_no_certain_call():
    late = FX.assign(JPY=FX["JPY"]["2001-06":])
    p_up = Model().forecasts(btscore.Market(PRICES[:900], late))
    assert np.nanmax(np.abs(p_up - 0.5)) < 0.4


def test_a_wide_feature_does_not_drown_a_narrow_one_unless_smoothing_is_stated():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1000)
    X = np.c_[rng.normal(y * 0.01, 0.005), rng.normal(1e7, 3e6, 1000)]
    default, stated = (btscore.BayesClassifier(var_smoothing=x).fit(X, y) for x in (None, 1e-9))
    unit_free = GaussianNB().fit(X / X.std(axis=0), y).predict_proba(X / X.std(axis=0))
    assert_allclose(default.predict_proba(X), unit_free, atol=0.002)
    assert_allclose(stated.predict_proba(X), GaussianNB().fit(X, y).predict_proba(X))
