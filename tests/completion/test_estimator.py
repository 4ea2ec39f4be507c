import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import sparsedist as sd
from sparsedist import HardImpute, SoftImpute
from sparsedist.errors import InputError
from tests.completion.matrices import as_sparse, assert_same_bits, gap_rmse, planted, predict_all
from tests.support import awkward_forms, chunked, no_compute

TRUTH, X = planted()


def fit(X, alpha=3.0, **parameters):
    return SoftImpute(alpha, **{"random_state": 0} | parameters).fit(X)


@parametrize_with_checks([SoftImpute(1.0), HardImpute(2, max_iter=20, tol=1e-2)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_defaults_find_the_rank_and_beat_every_fixed_alpha():
    truth, X = planted((400, 120), rank=4, density=0.25, noise=0.5)
    model = fit(X, "auto")
    best_fixed = min(gap_rmse(predict_all(fit(X, a)), truth, X) for a in (1.0, 2.0, 4.0, 8.0))
    assert model.rank_ in (4, 5, 6)  # the biases may add one each
    assert gap_rmse(predict_all(model), truth, X) < best_fixed
    assert model.held_out_rmse_ == pytest.approx(0.57, abs=0.05)
    assert model.column_counts_.sum() == np.isfinite(X).sum()


def test_a_list_of_alphas_is_swept_and_the_best_kept():
    model = fit(X, [30, 2.5, 10], max_rank=8)
    assert [point["alpha"] for point in model.path_[:3]] == pytest.approx([30, 10, 2.5])
    assert model.alpha_ == 2.5


@pytest.mark.parametrize("factor", [1e-5, 1e5])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_other_units_give_the_same_model(factor, shift):
    model, moved = fit(X, "auto"), fit((X + shift) * factor, "auto")
    assert (moved.rank_, moved.alpha_ / factor) == pytest.approx((model.rank_, model.alpha_), 1e-2)
    np.testing.assert_allclose(predict_all(moved) / factor - shift, predict_all(model), atol=1e-2)


@pytest.mark.parametrize("units", [np.geomspace(1e-4, 1e4, 40), np.r_[1e3, np.ones(39)]])
def test_columns_in_different_units_impute_as_well_as_standardised_ones(units):
    offsets, spread = 100 * units * np.arange(40), np.nanstd(X, axis=0)
    standard = fit(X / spread, "auto", scale=None).transform(X / spread)
    table = X / spread * units + offsets
    filled = (fit(table, "auto").transform(table) - offsets) / units
    assert gap_rmse(filled, TRUTH / spread, X) < 1.05 * gap_rmse(standard, TRUTH / spread, X)


def test_one_tiny_column_among_hundreds_is_scaled():
    truth, table = planted((150, 300), density=0.7)
    units = np.r_[1e-6, np.ones(299)]
    spreads = truth.std(axis=0)
    filled = fit(table / spreads * units).transform(table / spreads * units) / units * spreads
    assert gap_rmse(filled[:, :1], truth[:, :1], table[:, :1]) < 0.3 * spreads[0]


def test_a_huge_float32_column_leaves_the_others_their_digits():
    table = np.column_stack([1.7e9 + 1e6 * X[:, 0], X[:, 1:]])
    single, double = (fit(t).transform(t) for t in (table.astype(np.float32), table))
    np.testing.assert_allclose(single[:, 1:], double[:, 1:], atol=0.05)


def test_a_warm_search_starts_afresh_when_the_old_alpha_no_longer_suits():
    noise = np.where(np.isnan(X), X, np.random.default_rng(1).normal(size=X.shape))
    model = fit(planted(noise=0.01)[1], "auto", warm_start=True)
    assert gap_rmse(model.fit(noise).transform(noise), 0, X) < 0.3


def test_a_warm_search_on_like_data_stays_near_the_old_alpha():
    _, X = planted((400, 60), noise=1.0)
    cold, warm = fit(X, "auto"), fit(X[:380], "auto", warm_start=True).fit(X)
    assert len(warm.path_) < len(cold.path_)
    assert warm.held_out_rmse_ == pytest.approx(cold.held_out_rmse_, rel=0.01)


@pytest.mark.parametrize("noise_follows_spread", [False, True])
def test_a_modest_difference_in_spread_is_scaled_only_if_that_helps(noise_follows_spread):
    truth, X = planted((400, 60), rank=6, noise=1.0)
    spread = np.geomspace(0.3, 3, 60)
    table = X * spread if noise_follows_spread else X + truth * (spread - 1)
    assert np.any(fit(table, "auto").column_scale_ != 1) == noise_follows_spread


@pytest.mark.parametrize("units", [1, np.geomspace(1e-3, 1e3, 40)])
@pytest.mark.parametrize(
    "model", [SoftImpute(3.0, random_state=0), HardImpute(3, tol=1e-2, random_state=0)]
)
def test_a_constant_column_of_a_table_is_filled_with_its_constant(model, units):
    table = X * units
    table[:, 0] = np.where(np.isnan(X[:, 0]), np.nan, 0.1)
    np.testing.assert_allclose(model.fit_transform(table)[:, 0], 0.1)
    np.testing.assert_allclose(predict_all(model)[:, 0], 0.1)


def test_a_few_raters_who_agree_do_not_make_a_constant():
    ratings = X.copy()
    ratings[:, 0], ratings[:6, 0] = np.nan, 4.0
    assert predict_all(fit(ratings))[6:, 0].mean() < 3


def test_a_narrow_table_is_filled_about_as_well_as_by_its_true_covariance():
    rng = np.random.default_rng(0)
    scores, loadings = rng.normal(size=(1000, 3)), rng.normal(size=(3, 10))
    table = scores @ loadings + 0.5 * rng.normal(size=(1000, 10))
    X, covariance = np.where(rng.random(table.shape) < 0.3, np.nan, table), loadings.T @ loadings
    best = [
        covariance[:, seen]
        @ np.linalg.solve(covariance[seen][:, seen] + np.eye(seen.sum()) / 4, x[seen])
        for x, seen in zip(X, ~np.isnan(X), strict=True)
    ]
    found, with_row_biases = (
        fit(X, "auto", center=each).transform(X) for each in ("auto", "biases")
    )
    assert gap_rmse(found, table, X) < 1.05 * gap_rmse(best, table, X)
    assert gap_rmse(found, table, X) < 0.9 * gap_rmse(with_row_biases, table, X)


def test_biases_are_recovered_and_shrunk_where_entries_are_few():
    rng = np.random.default_rng(0)
    truth = 3 + rng.normal(size=(300, 1)) + rng.normal(size=(1, 60))
    X = np.where(rng.random(truth.shape) < 0.5, truth + rng.normal(size=truth.shape), np.nan)
    X[0], X[0, 0] = np.nan, 50
    model = fit(X, 1e3, center="biases", scale=None)
    # Means of 30 and of 150 entries err by 0.2 together, and the outlier adds a little.
    assert gap_rmse(predict_all(model)[1:], truth[1:], X[1:]) < 0.3
    assert 0.3 * 47 < model.row_bias_[0] < 0.9 * 47


@pytest.mark.parametrize("scale", [None, "columns", "rows", "both"])
@pytest.mark.parametrize("center", [None, "mean", "columns", "biases"])
def test_folding_in_a_fitted_row_reproduces_its_predictions(center, scale):
    data = (X + 2) * np.linspace(1, 2, 120)[:, None]
    model = fit(data, center=center, scale=scale, unshrink=center is None, tol=1e-8)
    filled, gaps = model.transform(data), np.isnan(X)
    np.testing.assert_allclose(filled[gaps], predict_all(model)[gaps], atol=2e-2)
    np.testing.assert_array_equal(filled[~gaps], data[~gaps])
    assert gap_rmse(filled, (TRUTH + 2) * np.linspace(1, 2, 120)[:, None], X) < 1.3


def test_new_rows_are_filled_nearly_as_well_as_fitted_ones():
    truth, X = planted((400, 40))
    unseen, seen = (fit(part, "auto").transform(X[300:]) for part in (X[:300], X))
    assert gap_rmse(unseen, truth[300:], X[300:]) < 1.1 * gap_rmse(seen, truth[300:], X[300:])


def test_clipping_keeps_every_kind_of_prediction_in_the_observed_range():
    stars = X.clip(-1, 1)
    free, model = fit(stars, 1.0), fit(stars, 1.0, clip=True)
    assert predict_all(free).max() > 1
    for values in (predict_all(model), model.transform(stars), model.recommend(stars, 3)[1]):
        assert np.abs(values).max() == 1


def test_a_stored_zero_is_data_and_a_stored_nan_is_a_gap():
    zeros = np.where(X > 1, 0, X)
    assert_same_bits(fit(as_sparse(zeros)), fit(zeros))
    assert fit(as_sparse(zeros)).column_counts_.sum() == np.isfinite(X).sum()
    assert_same_bits(fit(scipy.sparse.csr_array(X)), fit(X))


@pytest.mark.parametrize("scale", ["auto", "both"])
def test_empty_and_unknown_rows_and_columns_predict_the_biases(scale):
    holed = X + 5
    holed[3], holed[:, 7] = np.nan, np.nan
    model = fit(holed, scale=scale)
    predictions, offsets = predict_all(model), model.mean_ + model.column_bias_
    row_part = model.mean_ + model.column_scale_[7] * model.row_bias_
    np.testing.assert_allclose(predictions[3], offsets, atol=1e-6)
    np.testing.assert_allclose(predictions[:, 7], row_part, atol=1e-6)
    np.testing.assert_allclose(model.transform(holed)[3], offsets)
    np.testing.assert_allclose(model.predict_entries([-1, -1], [2, -1]), [offsets[2], model.mean_])


def test_recommendations_are_the_best_gaps_and_lists_may_be_short():
    model, data = fit(X), X.copy()
    data[0], data[1], data[1, 5] = np.nan, 1.0, np.nan
    items, scores = model.recommend(as_sparse(data), 4)
    expected = np.where(np.isnan(data), model.transform(data), -np.inf)
    np.testing.assert_allclose(scores, -np.sort(-expected, axis=1)[:, :4], atol=1e-5)
    np.testing.assert_array_equal(items[2:], np.argsort(-expected[2:], axis=1)[:, :4])
    np.testing.assert_array_equal(items[0], np.argsort(-model.column_bias_)[:4])
    assert items[1].tolist() == [5, -1, -1, -1]


def test_every_form_of_the_input_gives_the_same_model():
    wide = as_sparse(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    others = [wide, wide.tocoo(), wide.tocsc(), chunked(wide, 50), np.ma.masked_invalid(X)]
    for form in [*awkward_forms(X).values(), pd.DataFrame(X), *others]:
        assert_same_bits(fit(form), fit(X))
    halves, integers = X.astype(np.float16), as_sparse(X.round()).astype(np.int8)
    assert_same_bits(fit(halves), fit(halves.astype(np.float32)))
    assert_same_bits(fit(integers), fit(X.round()))


def test_neither_blocks_nor_row_order_change_the_solution():
    order = np.argsort(np.nanmean(X, axis=1))
    blocked = fit(X[order], block_rows=17, tol=1e-8)
    np.testing.assert_allclose(
        predict_all(blocked), predict_all(fit(X, tol=1e-8))[order], atol=5e-3
    )


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
def test_dask_in_gives_lazy_dask_out(form, monkeypatch):
    monkeypatch.setattr("sparsedist.completion.base.MAX_BLOCK_BYTES", 2000)
    data = form(X.astype(np.float32))
    model, lazy, pairs = fit(data), chunked(data, 50), da.arange(40, chunks=15)
    with no_compute():
        results = model.transform(lazy), *model.recommend(lazy), model.predict_entries(pairs, pairs)
    assert results[0].chunksize == (25, 40)
    eager = model.transform(data), *model.recommend(data), np.diag(predict_all(model))
    for found, expected in zip(results, eager, strict=True):
        assert found.dtype == expected.dtype != np.float64
        np.testing.assert_allclose(found.compute(), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", [SoftImpute, HardImpute])
def test_a_loaded_model_scores_and_trains_on_like_the_original(estimator, tmp_path):
    model = estimator(warm_start=True, clip=True, random_state=0).fit(X[:100, :38])
    model.save(tmp_path / "model")
    loaded = sd.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(X[:, :38]), model.transform(X[:, :38]))
    assert_same_bits(loaded.fit(X), model.fit(X))


@pytest.mark.parametrize("estimator", [SoftImpute, HardImpute])
@pytest.mark.parametrize(
    "data", [[[2.0]], [[2.0, np.nan]], [[2.0], [np.nan]], np.where(np.isnan(X), X, 2.0)]
)
def test_degenerate_matrices_are_filled_with_their_one_value(estimator, data):
    for seed in range(12 if np.size(data) < 3 else 1):
        np.testing.assert_allclose(estimator(random_state=seed).fit_transform(data), 2.0)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: fit(X[:0]), "0 sample"),
        (lambda: fit(X * np.nan), "no observed entries"),
        (lambda: fit(np.where(np.arange(120)[:, None] == 7, np.inf, X)), "infinity at row 7"),
        (lambda: fit(scipy.sparse.coo_array(([4.0, 5], ([1, 1], [2, 2])))), "row 1, column 2"),
        (lambda: fit(X, 0), "alpha"),
        (lambda: fit(X, []), "alpha"),
        (lambda: fit(X, max_rank=10**6), "max_rank"),
        (lambda: fit(scipy.sparse.eye_array(10**6), max_rank=4096), "GB while fitting"),
        (lambda: fit(X, center="median"), "center"),
        (lambda: HardImpute(0).fit(X), "rank"),
        (lambda: sd.soft_impute_path(X, [1, -1]), "alpha"),
        (lambda: fit(X).transform(X[:, :5]), "5 features"),
        (lambda: fit(X).recommend(X, 0), "n=0"),
        (lambda: fit(X).predict_entries([120], [0]), "row 120 is outside"),
        (lambda: fit(X).predict_entries([0.5], [0]), "integers"),
        (lambda: fit(X).predict_entries([0, 1], [0]), "2 rows but 1 columns"),
        (lambda: fit(X, warm_start=True).fit(X[:, :5]), "40 features first"),
    ],
)
def test_bad_input_is_refused_by_its_cause(act, message):
    with pytest.raises(InputError, match=message):
        act()
