import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from sparsedist import HardImpute, SoftImpute, soft_impute_path
from tests.completion.matrices import (
    as_sparse,
    dense_soft_impute,
    gap_rmse,
    low_rank_part,
    objective,
    planted,
    predict_all,
)

PLAIN = {"center": None, "scale": None, "random_state": 0}
TRUTH, X = planted()


@pytest.mark.parametrize("solver", ["auto", "svd"])
@given(st.integers(1, 30), st.integers(1, 20), st.floats(0.15, 0.9), st.integers(0, 99))
def test_both_solvers_reach_the_dense_optimum(solver, m, n, share, seed):
    _, X = planted((m, n), density=0.6, seed=seed)
    X[0, 0] = 1.0
    alpha = share * np.linalg.norm(np.nan_to_num(X), 2)
    best = objective(X, dense_soft_impute(X, alpha)[0], alpha)
    model = SoftImpute(alpha, solver=solver, tol=1e-8, **PLAIN).fit(X)
    assert model.objective_ == pytest.approx(best, rel=2e-6)
    assert objective(X, low_rank_part(model), alpha) == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_the_result_is_the_svd_of_the_solution(solver):
    Z, values = dense_soft_impute(X, 3.0)
    model = SoftImpute(3.0, solver=solver, tol=1e-9, **PLAIN).fit(as_sparse(X))
    np.testing.assert_allclose(model.singular_values_, values, atol=5e-3)
    np.testing.assert_allclose(predict_all(model), Z, atol=5e-3)
    for vectors in (model.row_factors_, model.components_.T):
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(model.rank_), atol=1e-4)


def test_the_objective_never_rises():
    history = SoftImpute(1.0, max_rank=10, **PLAIN).fit(X).history_
    assert np.all(np.diff([step["objective"] for step in history]) <= 0)


def test_the_gap_bounds_the_distance_from_the_optimum():
    best = objective(X, dense_soft_impute(X, 3.0)[0], 3.0)
    with pytest.warns(ConvergenceWarning):
        rough = SoftImpute(3.0, max_iter=2, **PLAIN).fit(X)
    # Float32 rounding decides the last step, and with it the gap, which varies tenfold by seed.
    fine = [SoftImpute(3.0, tol=1e-9, **PLAIN | {"random_state": s}).fit(X) for s in range(7)]
    assert 1e-4 < 1 - best / rough.objective_ <= rough.duality_gap_
    assert np.median([model.duality_gap_ for model in fine]) < 1e-4


def test_a_binding_cap_is_reported_and_an_automatic_one_grows():
    _, X = planted((90, 60), noise=1.0, density=0.8)
    Z, values = dense_soft_impute(X, 3.0)
    capped, free = (SoftImpute(3.0, max_rank=cap, tol=1e-6, **PLAIN).fit(X) for cap in (5, "auto"))
    assert (capped.rank_, capped.rank_cap_binds_) == (5, True)
    assert len(values) > 32
    assert abs(free.rank_ - len(values)) <= 1
    assert not free.rank_cap_binds_
    assert free.objective_ == pytest.approx(objective(X, Z, 3.0), rel=1e-5)


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("excess", [1, 1.001, 3, 1e30])
def test_an_alpha_from_the_top_singular_value_on_gives_rank_zero(solver, excess):
    alpha = excess * np.linalg.norm(np.nan_to_num(X), 2)
    model = SoftImpute(alpha, solver=solver, unshrink=True, **PLAIN).fit(X)
    assert model.rank_ == 0
    assert model.objective_ == pytest.approx(np.nansum(X**2) / 2)
    np.testing.assert_array_equal(model.transform(X), np.nan_to_num(X))
    assert not predict_all(model).any()
    assert not model.recommend(X, 2)[1].any()


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_a_path_runs_from_zero_through_the_optima(solver):
    models = soft_impute_path(X, 5, solver=solver, **PLAIN)
    assert models[0].alpha == pytest.approx(np.linalg.norm(np.nan_to_num(X), 2), rel=1e-5)
    assert models[0].rank_ == 0
    for model in models:
        best = objective(X, dense_soft_impute(X, model.alpha)[0], model.alpha)
        assert model.objective_ == pytest.approx(best, rel=1e-4)


def test_a_path_keeps_the_order_given():
    assert [model.alpha_ for model in soft_impute_path(X, [2, 9, 4], **PLAIN)] == [2, 9, 4]


def test_unshrinking_is_least_squares_on_the_singular_values():
    shrunk, model = (SoftImpute(6.0, unshrink=u, **PLAIN).fit(X) for u in (False, True))
    rows, columns = np.nonzero(~np.isnan(X))
    terms = shrunk.row_factors_[rows] * shrunk.components_.T[columns]
    expected = terms @ np.linalg.lstsq(terms, X[rows, columns])[0]
    np.testing.assert_allclose(model.predict_entries(rows, columns), expected, atol=1e-4)


def test_a_warm_start_takes_appended_rows_and_columns_in_fewer_passes():
    _, X = planted((600, 200), density=0.1)
    cold = SoftImpute(3.0, max_rank=3, **PLAIN).fit(X)
    warm = SoftImpute(3.0, max_rank=3, warm_start=True, **PLAIN).fit(X[:560, :195]).fit(X)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-4)
    assert warm.n_iter_ < cold.n_iter_


def test_hard_impute_recovers_a_noiseless_matrix():
    truth, X = planted(noise=0)
    model = HardImpute(3, **PLAIN).fit(X)
    assert model.rank_ == 3
    np.testing.assert_allclose(predict_all(model), truth, atol=1e-2)
    np.testing.assert_allclose(model.transform(X), truth, atol=1e-2)


def test_hard_impute_converges_to_a_fixed_point_of_the_truncated_svd():
    Z = low_rank_part(HardImpute(3, early_stopping=False, tol=1e-9, **PLAIN).fit(X))
    U, values, Vt = np.linalg.svd(np.where(np.isnan(X), Z, X), full_matrices=False)
    np.testing.assert_allclose(U[:, :3] * values[:3] @ Vt[:3], Z, atol=1e-3)


def test_hard_impute_stops_before_it_overfits():
    truth, X = planted(noise=1.0, density=0.25)
    early, late = (HardImpute(6, early_stopping=e, tol=1e-2, **PLAIN).fit(X) for e in (True, False))
    assert early.converged_
    assert gap_rmse(predict_all(early), truth, X) < 0.8 * gap_rmse(predict_all(late), truth, X)
