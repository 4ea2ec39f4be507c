"""Inputs on which other libraries go wrong."""

from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import sparsedist as sd
from sparsedist import GaussianMixture
from sparsedist.errors import InputError
from tests.mixture.data import FORMS, blobs, covariance_matrices, start_for
from tests.support import awkward_forms, chunked, no_compute

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_form = pytest.mark.parametrize("form", FORMS)
X = blobs()


def fit(X, n_components=3, **options):
    return GaussianMixture(n_components, random_state=0, **options).fit(X)


@cache
def clean():
    return fit(X)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (X[:0], {}, "0 sample"),
        (chunked(X, 50)[:0], {}, "no rows"),
        (X[:, 0], {}, "2D"),
        (np.where(np.arange(600)[:, None] == 345, np.inf, X), {}, "infinity at row 345"),
        (X[:2], {}, "n_components=3 is more than n_samples=2"),
        (X, {"n_components": 0}, "n_components=0"),
        (X, {"covariance_type": "round"}, "covariance_type='round'"),
        (X, {"tol": -1}, "tol=-1"),
        (X, {"contamination": 1.5}, "contamination"),
        (X, {"means_init": np.zeros((3, 4))}, r"means_init .* \(3, 5\)"),
        (X, {"weights_init": [1, 1, 1]}, "add up to 1"),
        (X, {"precisions_init": -np.ones((3, 5)), "covariance_type": "diag"}, "positive definite"),
        (np.ones((9, 2)), {"reg_covar": 0}, "singular"),
        (da.zeros((10**6, 10**4)), {}, "over the limit"),
        (np.c_[X, np.full(600, np.nan)], {}, "column 5 .* no values"),
    ],
)
def test_bad_input_is_named(data, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(data, **options)


def test_the_wrong_columns_are_refused_at_once():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = clean()
    with no_compute(), pytest.raises(InputError, match=r"4 features.* expecting 5"):
        model.predict(chunked(X[:, :4], 50))
    with pytest.raises(InputError, match="same order"):
        fit(frame).predict(frame[list("edcba")])


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = fit(X)
    with pytest.raises(InputError):
        model.fit(np.full((9, 2), np.inf))
    assert_array_equal(model.predict(X), clean().predict(X))


@pytest.mark.parametrize("form", [*awkward_forms(X), "sparse", "Zarr"])
def test_any_form_of_input_gives_the_same_bits(form):
    data = (awkward_forms(X) | {"sparse": scipy.sparse.coo_array(X), "Zarr": zarr.array(X)})[form]
    assert_array_equal(fit(data).covariances_, clean().covariances_)
    assert_array_equal(clean().predict_proba(data), clean().predict_proba(X))


@pytest.mark.parametrize(
    ("given", "working"), [("i2", "f8"), ("u8", "f8"), ("f2", "f4"), (">f4", "f4")]
)
def test_other_number_types_are_converted(given, working):
    whole = np.round(abs(X) * 10)
    for data in (whole.astype(given), chunked(whole.astype(given), 70)):
        assert_array_equal(fit(data).means_, fit(whole.astype(working)).means_, strict=True)


def test_dask_in_gives_lazy_dask_out():
    model = fit(X, contamination=0.1)
    for method in (model.predict, model.predict_proba, model.score_samples, model.is_anomaly):
        with no_compute():
            lazy = method(chunked(X, 70))
        assert lazy.dtype == method(X).dtype
        assert_array_equal(lazy.compute(), method(X))


@every_form
@pytest.mark.parametrize(
    ("scale", "shift", "dtype"),
    [(1e-5, 0, "f4"), (1e5, 0, "f4"), (1e-5, 0, "f8"), (1e5, 0, "f8"), (1, 1e6, "f8")],
)
def test_other_units_give_the_same_model(form, scale, shift, dtype):
    data = np.c_[X, np.full(len(X), 2.0)]
    plain = fit(data.astype(dtype), covariance_type=form)
    moved = fit((data * scale + shift).astype(dtype), covariance_type=form)
    tolerance = 1e-4 if dtype == "f4" else 1e-8
    assert_allclose((moved.means_ - shift) / scale, plain.means_, atol=tolerance)
    assert_allclose(
        moved.covariances_ / scale**2, plain.covariances_, rtol=1e-3, atol=tolerance / 100
    )


@pytest.mark.parametrize("n_rows", [16_383, 16_386, 90_000])
def test_sorted_rows_fit_as_well_as_shuffled_on_both_sides_of_the_sample_size(n_rows):
    data = blobs(n_rows)
    truth = GaussianMixture(3).fit(data, responsibilities=np.arange(n_rows) // (n_rows // 3))
    for rows in (chunked(data, 5000), np.random.default_rng(0).permutation(data)):
        assert fit(rows).score(data) == pytest.approx(truth.score(data), abs=1e-3)


def test_a_cluster_that_is_rare_in_the_sample_gets_all_its_rows():
    rng = np.random.default_rng(0)
    data = np.vstack([rng.normal(size=(200_000, 8)), rng.normal(500, 1, size=(60, 8))])
    model = fit(data, 2)
    assert model.weights_.min() * len(data) == pytest.approx(60)
    assert not model.floored_.any()


@every_form
def test_other_blocks_agree_to_rounding(form):
    fits = [GaussianMixture(block_rows=n, **start_for(X, form)).fit(X) for n in (1, 63, 65, None)]
    for model in fits[1:]:
        assert_allclose(model.covariances_, fits[0].covariances_, rtol=1e-10, atol=1e-12)


@every_form
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_saving_changes_nothing(tmp_path, form, dtype):
    data = pd.DataFrame(X.astype(dtype), columns=list("abcde"))
    model = fit(data, covariance_type=form, contamination=0.1)
    model.save(tmp_path)
    loaded = sd.load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert loaded.threshold_ == model.threshold_
    assert_array_equal(loaded.score_samples(data), model.score_samples(data), strict=True)
    later = data[::2] + 0.5
    assert_array_equal(
        loaded.partial_fit(later).covariances_, model.partial_fit(later).covariances_
    )


def test_far_apart_float32_points_keep_their_variance():
    model = fit(np.array([[9999], [0]], np.float32), 2, covariance_type="diag", reg_covar=0.1)
    assert_allclose(model.covariances_, 0.1, rtol=1e-6)


@every_form
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "data", [np.repeat(X[::300], 50, axis=0), np.full((20, 2), 7.0), np.zeros((20, 2))]
)
def test_too_few_distinct_rows_give_a_finite_model_and_a_report(form, dtype, data):
    model = fit(data.astype(dtype), 4, covariance_type=form)
    assert np.isfinite(model.score_samples(data)).all()
    assert (np.linalg.eigvalsh(covariance_matrices(model)) > 0).all()
    assert model.floored_.any(axis=1).all()


def test_only_constant_and_dependent_columns_are_reported():
    assert not clean().floored_.any()
    model = fit(np.c_[X, np.full(600, 3.0), X[:, 0]].astype(np.float32))
    assert np.flatnonzero(model.floored_.all(axis=0)).tolist() == [0, 5, 6]


@every_form
@pytest.mark.parametrize("n_clusters", [2, 30])
def test_clusters_a_million_apart_keep_unit_variance(form, n_clusters):
    noise = np.random.default_rng(0).normal(size=(n_clusters, 500, 2))
    data = np.vstack(noise + 1e6 * np.arange(n_clusters)[:, None, None])
    model = fit(data, n_clusters, covariance_type=form)
    assert_allclose(np.einsum("kii->ki", covariance_matrices(model)), 1, atol=0.25)


def test_a_wild_float32_row_scores_finitely():
    wild = np.full((1, 5), 1e15, np.float32)
    model = fit((X * 1e-6).astype(np.float32))
    assert np.isfinite(model.score_samples(wild)).all()
    assert model.predict_proba(wild).sum() == pytest.approx(1)


def test_a_component_left_without_rows_stays_valid():
    means = np.vstack([clean().means_, np.full(5, 1e4)])
    model = fit(X, 4, means_init=means)
    assert model.weights_[3] < 1e-12
    assert model.score(X) == pytest.approx(clean().score(X), abs=1e-3)


def test_a_warm_start_judges_convergence_afresh_and_keeps_the_order():
    model = fit(X, warm_start=True, tol=1e-6)
    before = model.means_
    model.fit(X)
    assert model.n_iter_ == 2
    assert_allclose(model.fit(X[::-1] + 1).means_, before + 1, atol=1e-3)
    with pytest.raises(InputError, match="n_components"):
        model.set_params(n_components=4).fit(X)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_gaps_make_no_row_an_anomaly_in_any_units(form):
    X = blobs(1500, missing=0.15)
    model = GaussianMixture(3, covariance_type=form, contamination=0.1, random_state=0)
    small, large = (model.fit(X * unit).is_anomaly(X * unit) for unit in (1e-5, 1e5))
    assert_array_equal(small, large)
    gaps = np.isnan(X).any(axis=1)
    assert 0.04 < small[gaps].mean() < 0.12
    assert_allclose(model.anomaly_score(X)[~gaps], -model.score_samples(X[~gaps]))


def test_a_small_batch_barely_moves_the_threshold():
    X = np.random.default_rng(0).permutation(blobs())
    model = GaussianMixture(3, contamination=0.05, random_state=0).partial_fit(X)
    model.partial_fit(model.means_[:1])
    assert model.is_anomaly(X).mean() == pytest.approx(0.05, abs=0.01)


def test_weights_that_add_up_to_one_choose_the_same_size():
    X, model = blobs(), GaussianMixture([2, 3, 5], random_state=0)
    assert model.fit(X, sample_weight=np.full(len(X), 1 / len(X))).n_components_ == 3


@every_form
def test_variances_that_float32_cannot_invert_are_refused(form):
    with pytest.raises(InputError, match="too small for float32"):
        GaussianMixture(3, covariance_type=form).fit((blobs() * 1e-20).astype("f4"))


def test_a_dask_frame_with_its_columns_in_another_order_is_refused():
    import dask.dataframe as dd

    frame = dd.from_pandas(pd.DataFrame(blobs(), columns=list("abcde")), 2)
    model = GaussianMixture(3).fit(frame)
    with pytest.raises(InputError, match="same order"):
        model.predict(frame[list("edcba")])


@pytest.mark.parametrize("distance", [30, 1e6])
def test_a_distant_component_costs_a_tied_mixture_no_digits_near_the_origin(distance):
    near = blobs(n_rows=300, spread=1).astype(np.float32)
    data = np.vstack([near, near + np.float32(distance)])
    model = GaussianMixture(2, covariance_type="tied", random_state=0).fit(data)
    expected = model.score_samples(near.astype(np.float64))
    assert_allclose(model.score_samples(near), expected, atol=1e-3)


@pytest.mark.parametrize("missing", [0, 0.02])
@pytest.mark.parametrize("seed", range(4))
def test_far_rows_too_few_for_the_sample_get_a_component(seed, missing):
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1, 2], [60_000, 60_000, 6])
    data = rng.normal(size=(len(labels), 4)) + np.array([0, 6, -1000])[labels, None]
    data[:-6][rng.random((len(data) - 6, 4)) < missing] = np.nan
    model = GaussianMixture(3, random_state=seed).fit(data)
    assert_allclose(np.sort(model.weights_) * len(data), [6, 60_000, 60_000], rtol=0.01)


def test_scattered_far_cells_do_not_take_the_clusters_components():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], 30_000)
    data = rng.normal(size=(len(labels), 4)) + 6 * labels[:, None]
    data[rng.choice(len(data), 4), np.arange(4)] = -9999
    assert adjusted_rand_score(labels, fit(data, n_init=3).predict(data)) > 0.99
