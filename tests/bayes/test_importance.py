import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from btscore import BayesClassifier, load_sample, walk_forward
from btscore.bayes.calibration import running_base_rate
from btscore.bayes.importance import feature_importance
from btscore.bayes.labels import direction_labels
from btscore.strategies.signals import Model


def planted(seed, rows=2500, features=20, hit_rate=0.6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, 1.0 * ((X[:, 0] > 0) == (rng.random(rows) < hit_rate))


def named(X, y, **options):
    return {row.feature for row in feature_importance(X, y, recent=1260, **options) if row.predicts}


@pytest.mark.parametrize("model", ["student", "kde", "discrete"])
def test_gains_equal_those_of_separate_walks(model):
    X, y = planted(0, rows=500, features=3, hit_rate=0.8)
    y[::13] = np.nan
    options = {"warmup": 100, "horizon": 2, "window": 200}
    even, base = BayesClassifier(model, priors="uniform"), logit(running_base_rate(y, 2))
    rows = feature_importance(
        pd.DataFrame(X, columns=[*"abc"]), y, recent=150, model=model, **options
    )
    assert [(r.feature, r.span) for r in rows] == [
        (f, s) for s in ("whole", "recent") for f in "abc"
    ]

    def loss(columns, scored):
        odds = base + (
            logit(walk_forward(X[:, columns], y, model=even, **options)) if columns else 0
        )
        return log_loss(y[scored], expit(odds[scored]))

    for row in rows:
        scored = ~np.isnan(y) & (np.arange(500) >= (100 if row.span == "whole" else 350))
        j = "abc".index(row.feature)
        gain = loss([], scored) - loss([j], scored)
        rise = loss([k for k in range(3) if k != j], scored) - loss([0, 1, 2], scored)
        assert (row.gain_alone, row.loss_left_out) == pytest.approx((gain, rise))
        assert row.forecasts == scored.sum()


def test_the_p_value_is_the_inverse_likelihood_ratio_times_the_tests():
    X, y = planted(0, features=2)
    X = np.sign(X)  # no term then reaches the cap
    row = feature_importance(X, y, horizon=2, recent=900)[0]
    assert np.log(row.p_value) == pytest.approx(
        np.log(4) - row.gain_alone * row.forecasts / 2, abs=1
    )


def test_a_slow_series_earns_nothing_by_tracking_a_drifting_base_rate():
    rng = np.random.default_rng(0)
    y = rng.random(2500) < np.where(np.arange(2500) < 1000, 0.4, 0.6)
    X = rng.normal(size=(2500, 20)).cumsum(axis=0)
    assert max(row.gain_alone for row in feature_importance(X, y)) > 0.01
    assert not named(X, y)


def test_calibrated_gains_are_those_of_a_calibrated_walk():
    X, y = planted(0, features=2)
    alone = walk_forward(X[:, 0], y, calibrate=True)[504:]
    gain = log_loss(y[504:], running_base_rate(y)[504:]) - log_loss(y[504:], alone)
    assert feature_importance(X, y, calibrate=True)[0].gain_alone == pytest.approx(gain, rel=0.01)


def test_one_planted_feature_among_twenty_is_named_and_no_other():
    found = [named(*planted(seed)) for seed in range(30)]
    assert np.mean(["0" in names for names in found]) >= 0.8
    assert np.mean([bool(names - {"0"}) for names in found]) <= 0.07


def test_overlapping_labels_do_not_pass_for_evidence():
    found = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = lfilter([1], [1, -0.98], rng.normal(size=(2500, 20)), axis=0)
        found.append(
            bool(named(X, direction_labels(rng.normal(size=2500).cumsum(), 20), horizon=20))
        )
    assert np.mean(found) <= 0.07


def test_an_edge_that_has_gone_is_not_named_in_the_last_stretch():
    X, y = planted(0, rows=4000, features=2, hit_rate=np.where(np.arange(4000) < 3000, 0.7, 0.5))
    rows = feature_importance(X, y, recent=1000)
    assert [(row.feature, row.span) for row in rows if row.predicts] == [("0", "whole")]


def test_fixed_priors_earn_a_feature_nothing():
    X, _ = planted(0, features=2)
    y = np.random.default_rng(1).random(2500) < 0.7
    assert feature_importance(X, y, model=BayesClassifier(priors=[0.9, 0.1])) == feature_importance(
        X, y
    )


def test_no_feature_of_the_sample_predicts():
    sample = load_sample()
    rows = pd.DataFrame(Model().importance(sample))
    assert rows["feature"].tolist() == 2 * [
        *sample.features.columns[4:],
        "curve level change",
        "curve slope change",
    ]
    assert rows["forecasts"].iloc[-1] == pytest.approx(5 * 252, abs=10)
    assert not rows["predicts"].any()


def test_spans_and_models_without_an_answer():
    X, y = planted(0, rows=600, features=2)
    assert {row.span for row in feature_importance(X, y, recent=96)} == {"whole"}
    assert feature_importance(X, y, warmup=600) == []
    assert feature_importance(X, y, model="joint") is None
