import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist.kernels import simd
from sparsedist.kernels.kmeans import kmeans, nearest_centre, spread_centres
from sparsedist.kernels.products import as_panels, four_products
from sparsedist.kernels.topk import offer

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
rng = np.random.default_rng(0)


@njit
def exponentials(x, out):
    for at in range(0, len(x), simd.lanes(x)):
        left = len(x) - at
        simd.store_first(out, at, simd.exp(simd.load_first(x, at, left)), left)


@njit
def summary(x, wider):
    vector = simd.load_wide(x, 0)
    simd.prefetch(x, 10**9)
    simd.store(wider, 0, simd.convert(simd.sqrt(simd.absolute(vector)), wider))
    positive = simd.bits((vector > 0) & (vector <= 9))
    return simd.total(vector), simd.largest(vector), simd.lowest_bit(positive)


@njit
def product(left, panel, out):
    for i, row in enumerate(four_products(left, 0, panel, len(panel))):
        simd.store(out, (i, 0), row)


@njit
def smallest_three(stream, values, ids):
    for i in range(len(stream) - 1, -1, -1):
        offer(values, ids, 0, stream[i], i)


def test_exp_is_right_to_rounding_and_stays_in_bounds(dtype):
    x, out = np.linspace(-80, 80, 1001, dtype=dtype), np.zeros(1100, dtype)
    exponentials(x, out)
    assert_allclose(out[:1001], np.exp(x.astype(float)), rtol=3 * np.finfo(dtype).eps)
    assert not out[1001:].any()


def test_reductions_and_masks(dtype):
    x = rng.normal(size=simd.lane_count(dtype, wide=True)).astype(dtype)
    wider = np.zeros(len(x))
    assert_allclose(summary(x, wider), (x.sum(), x.max(), np.argmax(x > 0)), atol=1e-5)
    assert_array_equal(wider, np.sqrt(abs(x)))


def test_four_products_match_matmul(dtype):
    left, right = rng.normal(size=(4, 7)).astype(dtype), rng.normal(size=(3, 7))
    out = np.zeros((4, simd.lane_count(dtype, wide=True)), dtype)
    product(left, as_panels(right, dtype)[0], out)
    assert_allclose(out[:, :3], left @ right.T, atol=1e-5)


def test_top_k_breaks_ties_by_id(dtype):
    values, ids = np.full((1, 3), np.inf, dtype), np.full((1, 3), -1)
    smallest_three(np.array([5, 2, 7, 2, 1, 2], dtype), values, ids)
    assert ids.tolist() == [[4, 1, 3]]


def test_kmeans_finds_separated_clusters_far_from_the_origin(dtype):
    truth = 1e4 + 50 * rng.normal(size=(6, 5))
    X = (np.repeat(truth, 101, axis=0) + rng.normal(size=(606, 5))).astype(dtype)
    centres = kmeans(X, spread_centres(X, 6, rng), 10)
    labels, distances = nearest_centre(X, centres)
    assert_allclose(centres[labels[::101]], X.reshape(6, 101, 5).mean(1, dtype=float), atol=0.01)
    assert_allclose(distances, ((X - centres[labels]) ** 2).sum(1), rtol=1e-5)


@pytest.mark.parametrize(("n_features", "n_centres"), [(1, 1), (16, 4), (37, 7)])
def test_the_nearest_centre_is_found_in_whole_and_partial_panels(dtype, n_features, n_centres):
    X = rng.normal(size=(150, n_features)).astype(dtype)
    squares = ((X[:, None] - X[:n_centres]) ** 2).sum(axis=2)
    labels, distances = nearest_centre(X, X[:n_centres])
    assert_array_equal(labels, squares.argmin(axis=1))
    assert_allclose(distances, squares.min(axis=1), rtol=1e-5)
