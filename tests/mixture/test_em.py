"""EM against scikit-learn, published values and textbook formulas."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn import mixture
from sklearn.utils.estimator_checks import check_estimator

from sparsedist import GaussianMixture
from tests.mixture.data import FORMS, blobs, covariance_matrices, start_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_form = pytest.mark.parametrize("form", FORMS)
X = blobs()


@every_form
@pytest.mark.parametrize(("n_features", "n_iter"), [(1, 3), (5, 1), (5, 20), (17, 5), (70, 3)])
def test_iterates_are_those_of_scikit_learn(form, n_features, n_iter):
    X = blobs(n_rows=1500, n_features=n_features, spread=1)
    options = start_for(X, form) | {"max_iter": n_iter, "tol": 0, "reg_covar": 1e-6}
    ours, theirs = GaussianMixture(**options).fit(X), mixture.GaussianMixture(**options).fit(X)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-8)
    assert_allclose(ours.lower_bounds_, theirs.lower_bounds_, atol=1e-8)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-9, atol=1e-8)


@every_form
def test_float32_stays_float32_and_follows_float64(form):
    X = blobs(n_features=19, spread=1)
    options = start_for(X, form) | {"max_iter": 3, "tol": 0}
    single, double = (GaussianMixture(**options).fit(X.astype(t)) for t in (np.float32, float))
    assert_allclose(single.covariances_, double.covariances_, rtol=1e-3, atol=1e-3)
    assert single.means_.dtype == single.predict_proba(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("form", "expected"),
    # scikit-learn 1.9: GaussianMixture(2, covariance_type=form, reg_covar=0), run to convergence.
    {
        "full": -1130.26396,
        "diag": -1147.806353,
        "spherical": -1709.529282,
        "tied": -1140.186759,
    }.items(),
)
def test_old_faithful(shared_data, form, expected):
    table = np.genfromtxt(shared_data / "faithful" / "faithful.csv", delimiter=",", skip_header=1)
    X = table[:, -2:]
    model = GaussianMixture(2, covariance_type=form, reg_covar=0, tol=1e-12, random_state=0).fit(X)
    assert model.score(X) * len(X) == pytest.approx(expected, abs=1e-5)


@given(st.sampled_from(FORMS), st.integers(1, 5), st.integers(0, 99), st.sampled_from([0, 0.3]))
def test_likelihood_never_falls(form, n_components, seed, missing):
    X = blobs(n_rows=300, seed=seed, missing=missing)
    options = {"covariance_type": form, "tol": 0, "max_iter": 8, "random_state": seed}
    assert np.diff(GaussianMixture(n_components, **options).fit(X).lower_bounds_).min() > -1e-6


def textbook_step(X, weights, means, covariances):
    """One EM step with gaps, a row and a component at a time."""
    n, k, d = len(X), *means.shape
    log_density, filled, spread = np.zeros((n, k)), np.empty((n, k, d)), np.zeros((n, k, d, d))
    for i, j in np.ndindex(n, k):
        seen, S = ~np.isnan(X[i]), covariances[j]
        gain = S[:, seen] @ np.linalg.inv(S[seen][:, seen])
        filled[i, j] = means[j] + gain @ (X[i, seen] - means[j, seen])
        spread[i, j] = S - gain @ S[seen]
        if seen.any():
            normal = scipy.stats.multivariate_normal(means[j, seen], S[seen][:, seen])
            log_density[i, j] = normal.logpdf(X[i, seen])
    scores = logsumexp(log_density + np.log(weights), axis=1)
    r = weights * np.exp(log_density - scores[:, None])
    new_means = np.einsum("ik,ikd->kd", r, filled) / r.sum(0)[:, None]
    spread += np.einsum("ikd,ike->ikde", filled - new_means, filled - new_means)
    return scores, r, new_means, np.einsum("ik,ikde->kde", r, spread) / r.sum(0)[:, None, None]


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
@pytest.mark.parametrize("n_features", [1, 5, 35])
def test_gaps_are_marginalised_exactly(form, n_features):
    gappy = blobs(n_rows=150, n_features=n_features, missing=0.3, spread=1)
    gappy[7] = np.nan
    options = start_for(blobs(n_features=n_features, spread=1), form)
    options |= {"reg_covar": 0, "weights_init": [0.2, 0.5, 0.3]}
    before, after = (GaussianMixture(max_iter=n, **options).fit(gappy) for n in (0, 1))
    scores, r, means, covariances = textbook_step(
        gappy, before.weights_, before.means_, covariance_matrices(before)
    )
    assert_allclose(before.score_samples(gappy), scores, atol=1e-10)
    assert_allclose(before.predict_proba(gappy), r, atol=1e-10)
    assert_array_equal(before.predict(gappy), r.argmax(axis=1))
    assert_allclose(after.means_, means, atol=1e-10)
    kept = np.eye(n_features) if form == "diag" else 1
    if form == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=r.sum(axis=0))
    assert_allclose(covariance_matrices(after), covariances * kept, atol=1e-9)


@every_form
@pytest.mark.parametrize("missing", [0, 0.2])
def test_weights_count_as_repeats(form, missing):
    gappy, repeats = blobs(missing=missing), np.random.default_rng(0).integers(0, 4, len(X))
    options = start_for(X, form) | {"reg_covar": 1e-6}
    weighted = GaussianMixture(**options).fit(gappy, sample_weight=repeats * 1e-50)
    repeated = GaussianMixture(**options).fit(np.repeat(gappy, repeats, axis=0))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-9)
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_)


def test_rows_without_weight_do_not_shape_the_start():
    noise = np.random.default_rng(0).normal(1e4, 1e3, size=(40_000, 5))
    weight = np.r_[np.zeros(len(noise)), np.ones(len(X))]
    model = GaussianMixture(3, random_state=0).fit(np.vstack([noise, X]), sample_weight=weight)
    assert model.score(X) == pytest.approx(GaussianMixture(3, random_state=0).fit(X).score(X), 1e-3)


def test_a_start_from_responsibilities_is_their_m_step():
    r = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
    model = GaussianMixture(3, max_iter=0, reg_covar=0).fit(X + 1e6, responsibilities=r)
    for k in range(3):
        assert_allclose(model.means_[k] - 1e6, np.average(X, 0, r[:, k]), atol=1e-8)
        assert_allclose(model.covariances_[k], np.cov(X.T, aweights=r[:, k], bias=True), atol=1e-8)
    labelled = GaussianMixture(3, max_iter=0).fit(X, responsibilities=r.argmax(1))
    assert_allclose(labelled.means_[1], X[r.argmax(1) == 1].mean(0))


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_finds_the_clusters_given_a_few_tries(method):
    model = GaussianMixture(3, init_params=method, n_init=5, tol=1e-5, max_iter=500, random_state=0)
    assert_allclose(model.fit(X).weights_, 1 / 3, atol=0.02)


@every_form
def test_partial_fit_remembers_earlier_rows(form):
    one = GaussianMixture(1, covariance_type=form, reg_covar=1e-3)
    three = GaussianMixture(3, covariance_type=form, random_state=0)
    for part in np.array_split(X, 4):
        one.partial_fit(part)
    for part in np.array_split(np.random.default_rng(0).permutation(X), 4):
        three.partial_fit(part)
    whole = GaussianMixture(1, covariance_type=form, reg_covar=1e-3).fit(X)
    assert_allclose(one.covariances_, whole.covariances_, atol=1e-10)
    best = GaussianMixture(3, covariance_type=form, random_state=0).fit(X)
    assert three.score(X) == pytest.approx(best.score(X), abs=0.01)


def test_bic_chooses_the_number_of_components():
    model = GaussianMixture([1, 2, 3, 4, 5], random_state=0).fit(X)
    assert model.n_components_ == len(model.weights_) == 3
    assert [point["n_components"] for point in model.path_] == [1, 2, 3, 4, 5]
    assert model.path_[2]["bic"] == pytest.approx(model.bic(X))


def test_the_threshold_flags_the_contamination_rate():
    model = GaussianMixture(3, contamination=0.05, random_state=0).fit(X)
    assert model.is_anomaly(X).sum() == 0.05 * len(X)
    assert model.is_anomaly(X[:1] + 100).all()


@every_form
def test_samples_have_the_models_moments(form):
    model = GaussianMixture(3, covariance_type=form, random_state=0).fit(X)
    rows, labels = model.sample(90_000)
    assert_allclose(np.bincount(labels) / len(rows), model.weights_, atol=0.01)
    assert_allclose(rows[labels == 1].mean(0), model.means_[1], atol=0.1)
    assert_allclose(np.cov(rows[labels == 1].T), covariance_matrices(model)[1], atol=0.3)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions():
    reason = "the check takes anything with predict_proba and sparse input for a classifier"
    expected = dict.fromkeys(
        ["check_estimator_sparse_array", "check_estimator_sparse_matrix"], reason
    )
    check_estimator(GaussianMixture(random_state=0), expected_failed_checks=expected)
