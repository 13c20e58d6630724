import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from btscore import BayesClassifier, load_sample, walk_forward
from btscore.bayes import calibration
from btscore.bayes.calibration import running_base_rate
from btscore.bayes.explanation import log_odds_terms
from btscore.bayes.labels import direction_labels
from btscore.bayes.likelihoods import MODELS
from btscore.errors import InputError

NAIVE = [model for model in MODELS if model != "joint"]


def planted(seed, rows=6000, strength=0.5):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, 2))
    X = factors.repeat(4, axis=1) + 0.4 * rng.normal(size=(rows, 8))
    truth = expit(strength * factors[:, 0])
    return X, (rng.random(rows) < truth).astype(float), truth


def gain(forecasts, y, horizon=1):
    """How much lower the log loss is than the running base rate's."""
    scored = ~np.isnan(y) & (np.arange(len(y)) >= 504)
    base = running_base_rate(y, horizon)
    return log_loss(y[scored], base[scored]) - log_loss(y[scored], forecasts[scored])


def test_the_base_rate_counts_known_outcomes_only():
    y = [1, 1, np.nan, 0, 1, 1]
    assert_allclose(running_base_rate(y, 1), [1 / 2, 1 / 2, 2 / 3, 3 / 4, 3 / 4, 3 / 5])
    assert_allclose(running_base_rate(y, 2), [1 / 2, 1 / 2, 1 / 2, 3 / 5, 4 / 6, 4 / 6])


def test_equals_the_formula_row_by_row(monkeypatch):
    monkeypatch.setattr(calibration, "CHUNK_ROWS", 50)
    X, y, _ = planted(0, rows=200, strength=2)
    y[::9] = np.nan
    base = logit(running_base_rate(y, 3))
    claims = np.clip(logit(walk_forward(X, y, warmup=40, horizon=3)) - base, -6, 6)
    expected = np.full(200, np.nan)
    for i in range(40, 200):
        known = [t for t in range(40, i - 3) if not np.isnan(y[t])]
        sign = 2 * y[known] - 1
        tried = expit(sign * (base[known] + calibration.SLOPES[:, None] * claims[known]))
        ratios = np.prod(tried / expit(sign * base[known]), axis=1) ** (1 / 3)
        slope = max(1 - 3 / ratios.mean(), 0) * np.average(calibration.SLOPES, weights=ratios)
        expected[i] = expit(base[i] + slope * claims[i])
    assert slope > 0.1
    assert_allclose(walk_forward(X, y, warmup=40, horizon=3, calibrate=True), expected)


def test_without_a_record_the_forecast_is_the_base_rate():
    X, y, _ = planted(0, rows=520, strength=3)
    forecasts = walk_forward(X, y, horizon=10, calibrate=True)
    assert_allclose(forecasts[504:515], running_base_rate(y, 10)[504:515])


def test_on_the_sample_it_removes_the_loss_of_overconfidence():
    sample = load_sample()
    y = direction_labels(sample.prices["open"].to_numpy(), 1)
    assert gain(walk_forward(sample.features, y), y) == pytest.approx(-0.040, abs=0.002)
    assert abs(gain(walk_forward(sample.features, y, calibrate=True), y)) < 0.002


def test_it_recovers_a_planted_edge_that_the_raw_model_wastes():
    shares = []
    for seed in range(10):
        X, y, truth = planted(seed)
        assert gain(walk_forward(X, y), y) < 0
        shares.append(gain(walk_forward(X, y, calibrate=True), y) / gain(truth, y))
    assert np.mean(shares) > 0.75


def test_a_strong_and_honest_model_keeps_its_edge():
    X, y, _ = planted(0, strength=4)
    raw, calibrated = (walk_forward(X, y, model="joint", calibrate=c) for c in (False, True))
    assert gain(calibrated, y) > 0.98 * gain(raw, y)


@pytest.mark.parametrize("horizon", [5, 40])
def test_overlapping_labels_do_not_pass_for_evidence(horizon):
    gains, departures = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        slow_noise = lfilter([1], [1, -0.98], rng.normal(size=(3000, 4)), axis=0)
        y = direction_labels(rng.normal(size=3000).cumsum(), horizon)
        forecasts = walk_forward(slow_noise, y, horizon=horizon, calibrate=True)
        gains.append(gain(forecasts, y, horizon))
        departures.append(np.nanmean(np.abs(forecasts - running_base_rate(y, horizon))))
    assert np.mean(gains) > -0.001
    assert np.mean(departures) < 0.002


def test_other_classifiers_are_calibrated_alike():
    X, y, _ = planted(0, rows=700, strength=1)
    options = {"warmup": 100, "refit_every": 100, "calibrate": True}
    assert_allclose(
        walk_forward(X, y, model=GaussianNB(), **options), walk_forward(X, y, **options)
    )


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("model", NAIVE)
def test_the_terms_add_up_to_the_forecast(model, calibrate):
    X, y, _ = planted(1, rows=300, strength=1.5)
    X[-1, 2], X[250, :4] = np.nan, 3
    options = {"warmup": 50, "horizon": 2, "window": 120, "refit_every": 7}
    options |= {"model": model, "calibrate": calibrate}
    forecasts = walk_forward(X, y, **options)
    for row in (50, 250, -1):
        prior, terms = log_odds_terms(X, y, row, **options)
        assert expit(prior + terms.sum()) == pytest.approx(forecasts[row], rel=1e-12)
    assert_array_equal(terms == 0, np.isnan(X[-1]))


@pytest.mark.parametrize("model", NAIVE)
def test_each_term_is_what_its_feature_alone_would_add(model):
    X, y, _ = planted(2, rows=200)
    prior, terms = log_odds_terms(X, y, model=model, warmup=50)
    fit = BayesClassifier(model).fit(X[:198], y[:198])
    alone = np.where(np.eye(8), X[-1], np.nan)
    assert prior == pytest.approx(logit(fit.class_prior_[1]))
    assert_allclose(prior + terms, logit(fit.predict_proba(alone)[:, 1]))


@pytest.mark.parametrize("model", ["joint", GaussianNB()], ids=str)
def test_only_our_naive_models_have_terms(model):
    X, y, _ = planted(0, rows=600)
    assert log_odds_terms(X, y, model=model) is None


@pytest.mark.parametrize("row", [503, 600, -97, -601])
def test_a_row_without_a_forecast_has_no_terms(row):
    X, y, _ = planted(0, rows=600)
    with pytest.raises(InputError, match="row"):
        log_odds_terms(X, y, row)
