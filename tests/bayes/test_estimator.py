import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_estimator

from btscore import BayesClassifier, load_sample
from btscore.bayes import estimator
from btscore.bayes.labels import direction_labels
from btscore.bayes.likelihoods import MODELS
from btscore.errors import InputError

MULTICLASS = [model for model in MODELS if model != "selective"]
rng = np.random.default_rng(0)
y = rng.choice(3, size=203, p=[0.5, 0.3, 0.2])
X = rng.normal(size=(203, 3)) @ rng.normal(size=(3, 3)) * (1 + y[:, None] / 2) + y[:, None]
NEW = rng.normal(size=(25, 3)) * 2
WEIGHTS = rng.uniform(0.1, 3, size=203)
SHARES = np.bincount(y) / len(y)


def proba(model, X=X, new=NEW, **fit_options):
    return model.fit(X, y, **fit_options).predict_proba(new)


def bayes_rule(log_density, priors=SHARES):
    """The posterior of NEW, given its log density as a function of one class's rows."""
    return softmax(np.log(priors) + np.transpose([log_density(X[y == k]) for k in range(3)]), 1)


@pytest.mark.parametrize("likelihood", MODELS)
def test_passes_the_checks_of_scikit_learn(likelihood):
    faulty = {}
    if likelihood == "selective" and sklearn.__version__.startswith("1.6."):
        reason = "for two classes, the check relabels its shuffled rows by their first label"
        faulty = {"check_sample_weight_equivalence_on_dense_data": reason}
    model = BayesClassifier(likelihood)
    results = check_estimator(model, on_skip=None, expected_failed_checks=faulty)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_selective_model_counts_a_weight_as_repeated_rows():
    counts, labels = np.arange(len(X)) % 3, y > 0
    weighted = BayesClassifier("selective").fit(X, labels, sample_weight=counts)
    repeated = BayesClassifier("selective").fit(X.repeat(counts, axis=0), labels.repeat(counts))
    assert_allclose(weighted.predict_proba(NEW), repeated.predict_proba(NEW), atol=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(None, None), ("uniform", [1 / 3] * 3), ([0.1, 0.2, 0.7], [0.1, 0.2, 0.7])]
)
def test_gaussian_equals_gaussian_nb(ours, theirs):
    assert_allclose(proba(BayesClassifier(priors=ours)), proba(GaussianNB(priors=theirs)), 1e-10)


def test_weighted_gaussian_equals_gaussian_nb():
    expected = proba(GaussianNB(), sample_weight=WEIGHTS)
    assert_allclose(proba(BayesClassifier(), sample_weight=WEIGHTS), expected, atol=1e-8)


def quadratic(X, y):
    model = QuadraticDiscriminantAnalysis(tol=1e-15).fit(X, y)
    for k, variances in enumerate(model.scalings_):  # older releases divide by n - 1, not n
        variances *= np.asarray(X)[y == k].var(axis=0).sum() / variances.sum()
    return model


def test_unshrunk_joint_equals_quadratic_discriminant_analysis():
    ours = BayesClassifier("joint", shrinkage=0)
    assert_allclose(proba(ours), quadratic(X, y).predict_proba(NEW), atol=1e-10)
    sample = load_sample()
    labels = direction_labels(sample.prices["open"].to_numpy(), 1)
    known = sample.features.notna().all(axis=1) & ~np.isnan(labels)
    features, labels = sample.features[known], labels[known]
    expected = quadratic(features, labels).predict_proba(features)
    assert_allclose(ours.fit(features, labels).predict_proba(features), expected, atol=1e-10)


@pytest.mark.parametrize("shrinkage", [0.3, 1])
def test_joint_shrinks_correlations(shrinkage):
    def log_density(rows):
        full = np.cov(rows.T, bias=True)
        covariance = (1 - shrinkage) * full + shrinkage * np.diag(np.diag(full))
        return stats.multivariate_normal(rows.mean(axis=0), covariance).logpdf(NEW)

    assert_allclose(proba(BayesClassifier("joint", shrinkage=shrinkage)), bayes_rule(log_density))


def test_kde_equals_scipy():
    def log_density(rows):
        return sum(stats.gaussian_kde(rows[:, j]).logpdf(NEW[:, j]) for j in range(3))

    assert_allclose(proba(BayesClassifier("kde")), bayes_rule(log_density))


def test_student_equals_the_conjugate_posterior_predictive():
    def log_density(rows):
        n, gap = len(rows), rows.mean(axis=0) - X.mean(axis=0)
        mean = (X.mean(axis=0) + rows.sum(axis=0)) / (n + 1)
        variance = (X.var(axis=0) + n * rows.var(axis=0) + n / (n + 1) * gap**2) / (n + 1)
        return stats.t(n + 1, mean, np.sqrt(variance * (n + 2) / (n + 1))).logpdf(NEW).sum(axis=1)

    expected = bayes_rule(log_density, (np.bincount(y) + 1) / (len(y) + 3))
    assert_allclose(proba(BayesClassifier("student")), expected)


@pytest.mark.parametrize(("categories", "bins"), [(2, 5), (5, 5), (9, None)])
def test_discrete_equals_categorical_nb(categories, bins):
    codes = np.floor(X * 3) % categories
    ours, theirs = BayesClassifier("discrete", bins=bins, alpha=0.5), CategoricalNB(alpha=0.5)
    expected = proba(theirs, codes, codes, sample_weight=WEIGHTS)
    assert_allclose(proba(ours, codes, codes, sample_weight=WEIGHTS), expected)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="1.7 added quantile_method")
@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize(
    "values", [X, np.round(X), np.maximum(X, 0)], ids=["plain", "ties", "atom"]
)
@pytest.mark.parametrize("rows", [200, 203])
def test_discrete_bins_as_k_bins_discretizer_does(values, rows):
    binner = KBinsDiscretizer(4, encode="ordinal", quantile_method="averaged_inverted_cdf")
    ours, theirs = (
        model.fit(values[:rows], y[:rows]).predict_proba(np.vstack([values, NEW]))
        for model in (BayesClassifier("discrete", bins=4), make_pipeline(binner, CategoricalNB()))
    )
    assert_allclose(ours, theirs)


def test_an_unknown_category_is_no_evidence():
    model = BayesClassifier("discrete").fit(y[:, None], y)
    assert_allclose(model.predict_proba([[7], [0.5]]), [SHARES, SHARES])


@pytest.mark.parametrize("likelihood", MULTICLASS)
def test_a_weight_counts_as_repeated_rows(likelihood):
    repeats = np.arange(len(y)) % 4
    repeated = BayesClassifier(likelihood).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    weighted = proba(BayesClassifier(likelihood), sample_weight=repeats)
    assert_allclose(weighted, repeated.predict_proba(NEW))


@pytest.mark.parametrize("likelihood", MULTICLASS)
def test_a_missing_feature_is_left_out_of_its_row(likelihood, monkeypatch):
    monkeypatch.setattr(estimator, "WORKING_VALUES", 20)
    new = NEW.copy()
    new[5:, 1] = new[-1] = np.nan
    result = proba(BayesClassifier(likelihood), new=new)
    without = BayesClassifier(likelihood)
    assert_allclose(result[:5], proba(BayesClassifier(likelihood))[:5])
    assert_allclose(result[5:-1], proba(without, X[:, ::2], NEW[5:-1, ::2]), atol=1e-7)
    assert_allclose(result[-1], without.class_prior_)


@pytest.mark.parametrize("likelihood", MULTICLASS)
def test_a_missing_training_value_is_left_out_of_its_feature(likelihood):
    column = X[:, :1].copy()
    column[::3] = np.nan
    known = np.arange(len(y)) % 3 > 0
    model = BayesClassifier(likelihood, priors="uniform")
    expected = model.fit(column[known], y[known]).predict_proba(NEW[:, :1])
    assert_allclose(proba(model, column, NEW[:, :1]), expected)


@pytest.mark.parametrize("likelihood", MULTICLASS)
def test_a_constant_column_changes_nothing(likelihood):
    padded = np.column_stack([np.full(len(X), 0.1), X])
    new = np.column_stack([np.linspace(0.1, 1e6, len(NEW)), NEW])
    expected = proba(BayesClassifier(likelihood))
    assert_allclose(proba(BayesClassifier(likelihood), padded, new), expected)


@pytest.mark.parametrize("likelihood", MULTICLASS)
def test_wild_values_and_an_unseen_class_give_probabilities(likelihood):
    wild = np.outer([50, -50, 1e6, 1e99], X.std(axis=0))
    result = proba(BayesClassifier(likelihood), new=wild, sample_weight=y != 1)
    assert_allclose(result.sum(axis=1), 1)
    assert_array_equal(result[:, 1], 0)


def test_the_medical_test():
    model = BayesClassifier.from_tables(
        ["well", "ill"], priors=[0.999, 0.001], tables=[[[0.95, 0.05], [0.03, 0.97]]]
    )
    assert list(model.classes_) == ["ill", "well"]
    assert model.predict_proba([[1]])[0, 0] == pytest.approx(0.019049, abs=5e-7)


def test_an_impossible_value_rules_its_class_out():
    model = BayesClassifier.from_tables([0, 1], priors=[0.9, 0.1], tables=[[[1, 0], [0.5, 0.5]]])
    assert_array_equal(model.predict_proba([[1]]), [[0, 1]])


def test_heights():
    model = BayesClassifier.from_normals(
        ["woman", "man"], priors=[0.51, 0.49], means=[63.8, 69.4], stds=[4.181, 4.686]
    )
    assert_allclose(model.predict_proba([[60], [72]])[:, 0], [0.147672, 0.834146], atol=5e-7)
    heights = np.arange(30, 110, 0.01)
    men, women = (
        0.49 * stats.norm(69.4, 4.686).pdf(heights),
        0.51 * stats.norm(63.8, 4.181).pdf(heights),
    )
    accuracy = np.where(model.predict(heights[:, None]) == "man", men, women).sum() * 0.01
    assert accuracy == pytest.approx(0.7377, abs=5e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"likelihood": "students"}, "Did you mean 'student'"),
        ({"priors": "equal"}, "priors must be None, 'uniform'"),
        ({"priors": [0.5, 0.6, 0.1]}, "priors must be probabilities that sum to 1"),
        ({"priors": [0.5, 0.5]}, "each of the 3 classes"),
        ({"shrinkage": 2}, "shrinkage must be a number from 0 to 1"),
        ({"bandwidth": 0}, "bandwidth must be a number above 0"),
        ({"bins": 1}, "bins must be a whole number of at least 2"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        BayesClassifier(**parameters).fit(X, y)


def test_bad_data_are_named():
    with pytest.raises(InputError, match="sample_weight must be finite, not negative"):
        BayesClassifier().fit(X, y, sample_weight=-WEIGHTS)
    with pytest.raises(InputError, match="X has 2 features"):
        proba(BayesClassifier(), new=NEW[:, :2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["a", "a"]}, "classes must list"),
        ({"priors": [1]}, "priors must hold one number per class"),
        ({"means": [1, 2, 3]}, "means must hold finite numbers for each of the 2 classes"),
        ({"stds": [1, 0]}, "stds must hold one number above 0"),
    ],
)
def test_bad_known_parameters_are_named(change, message):
    good = {"classes": ["a", "b"], "priors": [0.5, 0.5], "means": [0, 1], "stds": [1, 1]}
    with pytest.raises(InputError, match=message):
        BayesClassifier.from_normals(**good | change)


def test_a_table_must_hold_distributions():
    with pytest.raises(InputError, match=r"tables\[0\] must be probabilities that sum to 1"):
        BayesClassifier.from_tables([0, 1], priors=[0.5, 0.5], tables=[[0.97, 0.05]])
