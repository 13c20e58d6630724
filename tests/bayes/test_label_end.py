import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from btscore import BayesClassifier, walk_forward
from btscore.bayes import calibration, moments
from btscore.bayes.calibration import running_base_rate
from btscore.bayes.explanation import log_odds_terms
from btscore.bayes.likelihoods import MODELS
from btscore.errors import InputError

SCHEDULES = [{}, {"window": 25}, {"refit_every": 7}, {"window": 37, "refit_every": 3}]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(moments, "CHUNK_VALUES", 64)


def trades(seed=0, rows=140):
    """Several at a time, closing out of order, some at once and a few never."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    y = (3 * X[:, 0] + rng.logistic(size=rows) > 0).astype(float)
    times = np.sort(rng.integers(rows // 2, size=rows)).astype(float)
    ends = times + rng.integers(6, size=rows)
    ends[rng.random(rows) < 0.02] = y[rng.random(rows) < 0.04] = np.nan
    return X, y, {"label_end": ends, "times": times}


def refit(model, X, y, label_end, times, warmup, window=None, refit_every=1):
    forecasts = np.full(len(y), np.nan)
    for i in range(warmup, len(y), refit_every):
        closed = sorted(np.flatnonzero(label_end < times[i]), key=lambda t: label_end[t])
        train = [t for t in closed[-(window or i) :] if not np.isnan(y[t])]
        model.fit(X[train], y[train])
        forecasts[i : i + refit_every] = model.predict_proba(X[i : i + refit_every])[:, 1]
    return forecasts


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("model", ["gaussian", GaussianNB()], ids=str)
def test_equals_refitting_scikit_learn_on_the_closed_trades(model, schedule):
    X, y, timing = trades()
    options = {"warmup": 40, **timing, **schedule}
    expected = refit(GaussianNB(), X, y, **options)
    assert_allclose(walk_forward(X, y, model=model, **options), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
@pytest.mark.parametrize("model", [model for model in MODELS if model != "selective"])
def test_equals_refitting_the_estimator_with_missing_values(model, schedule):
    X, y, timing = trades()
    X[::11, 1] = np.nan
    options = {"warmup": 40, **timing, **schedule}
    expected = refit(BayesClassifier(model), X, y, **options)
    assert_allclose(walk_forward(X, y, model=model, **options), expected, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"calibrate": True}, {"calibrate": True, "window": 37}])
@pytest.mark.parametrize("model", MODELS)
def test_what_was_not_yet_known_changes_no_bit(model, options):
    X, y, timing = trades(rows=240)
    ends, times = timing.values()
    options = {"model": model, "warmup": 10, **options}
    whole = walk_forward(X, y, **timing, **options)
    assert np.abs(whole - running_base_rate(y, **timing))[10:].max() > 0.1
    for cut in (15, 88, 171, 222):
        is_open = ~(ends < times[cut - 1])
        live_y, live_ends = (np.where(is_open, np.nan, values)[:cut] for values in (y, ends))
        live = walk_forward(X[:cut], live_y, label_end=live_ends, times=times[:cut], **options)
        assert_array_equal(live, whole[:cut])
        other_X, other_y = np.vstack([X[:cut], X[cut:] * 1e9]), np.where(is_open, 1 - y, y)
        other = walk_forward(other_X, other_y, label_end=ends + 9 * is_open, times=times, **options)
        assert_array_equal(other[:cut], whole[:cut])


def test_a_horizon_is_a_label_end_that_many_rows_on():
    X, y, _ = trades()
    by_end = walk_forward(X, y, warmup=20, window=50, label_end=np.arange(len(y)) + 4)
    assert_array_equal(by_end, walk_forward(X, y, warmup=20, window=50, horizon=4))


def test_the_base_rate_counts_closed_trades_only():
    rates = running_base_rate([1, 0, 1, 1, 0], label_end=[3, 1, 2, 9, 9], times=[0, 1, 2, 3, 4])
    # Rows 1 and 2 each ran beside row 0, so the mean overlap is 2, 2 and then 5/3.
    assert_allclose(rates, [1 / 2, 1 / 2, 2 / 5, 3 / 6, (2 + 5 / 3) / (3 + 10 / 3)])


@pytest.mark.parametrize("calibrate", [False, True])
def test_the_terms_add_up_to_the_forecast(calibrate):
    X, y, timing = trades(rows=240)
    options = {"warmup": 30, "window": 90, "refit_every": 4, "calibrate": calibrate, **timing}
    forecasts = walk_forward(X, y, **options)
    for row in (30, 201, -1):
        prior, terms = log_odds_terms(X, y, row, **options)
        assert prior + terms.sum() == pytest.approx(logit(forecasts[row]))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_in_any_usual_form_equal_numbers(zone):
    X, y, timing = trades()
    ends, times = (pd.Timestamp("2020", tz=zone) + pd.to_timedelta(v, "h") for v in timing.values())
    expected = walk_forward(X, y, warmup=20, **timing)
    for given in (
        {"label_end": pd.Series(ends, times)},
        {"label_end": list(ends), "times": times.as_unit("s")},
        {
            "label_end": ends.tz_convert("UTC") if zone else ends.to_numpy(),
            "times": pd.Series(times),
        },
    ):
        assert_array_equal(walk_forward(X, y, warmup=20, **given), expected)


def test_variance_inflation_equals_a_sum_over_pairs():
    scores = np.random.default_rng(0).normal(1, size=20).repeat(3) + np.arange(60) % 2
    firsts, centred = np.arange(60) // 3 * 3, scores - scores.mean()
    pairs = sum(centred[k] * centred[j] for k in range(60) for j in range(firsts[k], k))
    expected = np.average(
        [3, 1 + 2 * pairs / (centred**2).sum()], weights=[calibration.PRIOR_PERIODS, 20]
    )
    inflation = calibration.effective_overlap(
        2 * scores, np.zeros(60), np.ones(60), firsts, np.full(60, 3.0)
    )
    assert inflation[-1] == pytest.approx(expected)


def test_600_trades_give_much_of_the_possible_gain():
    gained = possible = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, ends = rng.normal(size=(600, 8)), np.arange(600) + rng.exponential(2, 600)
        truth = expit(0.85 * X[:, 0])
        y = rng.random(600) < truth
        ours = walk_forward(X, y, model="student", warmup=50, calibrate=True, label_end=ends)
        base = running_base_rate(y, label_end=ends)
        losses = [log_loss(y[50:], p[50:]) for p in (base, ours, truth)]
        gained, possible = gained + losses[0] - losses[1], possible + losses[0] - losses[2]
    assert gained / possible > 0.45


def test_one_bet_on_ten_instruments_does_not_pass_for_ten():
    departures = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(80, 2)).repeat(10, axis=0), rng.integers(2, size=80).repeat(10)
        timing = dict.fromkeys(["label_end", "times"], np.arange(800) // 10)
        forecasts = walk_forward(X, y, warmup=200, calibrate=True, **timing)
        departures += not np.allclose(forecasts[200:], running_base_rate(y, **timing)[200:])
    assert departures / 40 <= 1 / calibration.MIN_BAYES_FACTOR  # Ville's bound for a fair record


DAYS = pd.date_range("2020", periods=3)


@pytest.mark.parametrize(
    ("timing", "message"),
    [
        ({"label_end": [1, 2]}, r"label_end must have shape \(3,\)"),
        ({"label_end": [1, 1, 1]}, "row 2 is before .* not how long"),
        ({"label_end": [5, 5, 5], "times": [0, 2, 1]}, "sorted.* row 2"),
        ({"label_end": [5, 5, 5], "times": [0, np.nan, 1]}, "missing.* row 1"),
        ({"times": [0, 1, 2]}, "only with label_end"),
        ({"label_end": DAYS}, "pass each row's own date as times"),
        ({"label_end": pd.Series(DAYS)}, "pass each row's own date as times"),
        ({"label_end": [1, 2, 3], "times": DAYS}, "both be dates"),
        ({"label_end": DAYS.tz_localize("UTC"), "times": DAYS}, "comparable dates"),
    ],
)
def test_bad_timing_is_named(timing, message):
    with pytest.raises(InputError, match=message):
        walk_forward([1, 2, 3], [0, 1, 0], warmup=1, **timing)
