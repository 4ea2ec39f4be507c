"""The solvers against textbook loops, published behaviour and peers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.linear import data
from sparsedist import SparseLinearClassifier, SparseLinearRegressor
from sparsedist.linear.rules import SOLVERS
from tests.linear.oracles import SLOPES, sparse_problem, textbook

PLAIN = {"scale_features": False, "shuffle": False, "max_iter": 1}


def fit_both(X, response, weights, loss, **options):
    classifies = loss in ("log_loss", "hinge")
    y = np.where(response > 0, 1, -1) if classifies else response
    estimator = SparseLinearClassifier if classifies else SparseLinearRegressor
    model = estimator(loss=loss, **options, **PLAIN).partial_fit
    model = model(X, y, sample_weight=weights, **({"classes": [-1, 1]} if classifies else {}))
    dense = X.toarray() if hasattr(X, "toarray") else X
    expected, scores = textbook(dense, y, weights / weights.mean(), loss=loss, **options)
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-9)
    np.testing.assert_array_equal(model.coef_.ravel() == 0, expected[:-1] == 0)
    return model, y, scores


@pytest.mark.parametrize("l2", [0.0, 0.02])
@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_lazy_updates_equal_the_dense_loop(solver, loss, l2):
    X, response, _ = sparse_problem(300)
    options = {"alpha": 0.021, "l2": l2, "eta": 0.05, "gamma": 5.0, "rho": 0.01 * (solver == "rda")}
    model, *_ = fit_both(X, response, np.ones(300), loss, solver=solver, **options)
    assert np.count_nonzero(model.coef_) > 5


@given(
    solver=st.sampled_from(list(SOLVERS)),
    n_rows=st.integers(1, 40),
    n_features=st.integers(1, 70),
    density=st.sampled_from([0.05, 0.5, 1]),
    dense=st.booleans(),
)
def test_any_shape_with_weights_equals_the_dense_loop(solver, n_rows, n_features, density, dense):
    X, response, _ = sparse_problem(n_rows, n_features, density)
    # Quarters with a mean of 1 add up exactly, so both loops truncate at the same rows.
    weights = np.resize([0.25, 1.75], n_rows)
    weights[-1] += n_rows - weights.sum()
    options = {"solver": solver, "alpha": 0.03, "l2": 0.01, "eta": 0.1, "gamma": 3.0}
    fit_both(X.toarray() if dense else X, response, weights, "log_loss", **options)


def test_progressive_loss_scores_each_row_before_learning_it():
    X, response, _ = sparse_problem(300)
    options = {"solver": "ftrl", "alpha": 0.001, "l2": 0.0, "eta": 0.3, "gamma": 1.0}
    model, y, scores = fit_both(X, response, np.ones(300), "log_loss", **options)
    assert model.progressive_loss_ == pytest.approx(np.logaddexp(0, -y * scores).mean())
    assert model.learning_curve_[-1, 0] == 300


def test_many_passes_reach_the_lasso_in_the_units_of_y():
    X, response, _ = sparse_problem(1500, density=1)
    X, y = X.toarray(), 100 * response
    model = SparseLinearRegressor(alpha=10.0, eta=0.03, max_iter=30, random_state=0).fit(X, y)
    lasso = Lasso(alpha=10).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), lasso.coef_, atol=2.5)


def test_rda_is_sparse_and_accurate_on_mnist(shared_data):
    X, y, X_test, y_test = data.mnist_6v7(shared_data)

    def outcome(n_rows, **options):
        options |= {"alpha": 1.0, "gamma": 5000.0, "scale_features": False, "max_iter": 1}
        models = [SparseLinearClassifier(random_state=seed, **options) for seed in range(20)]
        models = [model.fit(X[:n_rows], y[:n_rows]) for model in models]
        return np.mean(
            [(np.count_nonzero(m.coef_), 1 - m.score(X_test, y_test)) for m in models], 0
        )

    n_weights, error = outcome(len(X), solver="rda", rho=0.005, parallel_tasks=1)
    assert 55 <= n_weights <= 68
    assert error <= 0.016
    # Truncated gradient at its sparsest: stopped just after a truncation.
    assert n_weights <= outcome(len(X) // 10 * 10, solver="truncated_gradient")[0] / 3


@pytest.mark.parametrize("load", [data.adult, data.sms_spam])
def test_defaults_match_liblinear(shared_data, load):
    X, y, X_test, y_test = load(shared_data)
    peers = [LogisticRegression(l1_ratio=1, C=C, solver="liblinear") for C in (0.3, 1, 3)]
    models = [SparseLinearClassifier(), *peers]
    ours, *theirs = (
        log_loss(y_test, model.set_params(random_state=0).fit(X, y).predict_proba(X_test))
        for model in models
    )
    assert ours <= min(theirs) + 0.005


def test_ftrl_matches_vowpal_wabbit(tmp_path):
    pytest.importorskip("vowpalwabbit")
    from benchmarks.linear import vowpal

    X, y = data.click_log(20_000, bits=16)
    X_test, y_test = data.click_log(5000, seed=1, bits=16)
    # Vowpal Wabbit penalises its intercept like any feature, so both get a column of ones.
    X, X_test = (data.with_constant(each) for each in (X, X_test))
    vowpal.write_text(X, y, tmp_path / "train.vw")
    vowpal.write_text(X_test, y_test, tmp_path / "test.vw")
    peer = vowpal.train(tmp_path / "train.vw", "--noconstant", bits=17)
    options = {"solver": "ftrl", "eta": 0.1, "l1_total": 4.0, "fit_intercept": False}
    model = SparseLinearClassifier(**options, **PLAIN).fit(X, y)
    theirs = data.held_out_loss(vowpal.scores(peer, tmp_path / "test.vw"), y_test)
    ours = data.held_out_loss(model.decision_function(X_test), y_test)
    assert ours == pytest.approx(theirs, abs=1e-4)
