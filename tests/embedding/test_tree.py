"""Few features: the k-d tree keeps the same promises as the search by parts."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsedist import neighbor_graph
from sparsedist.embedding import graph, tree
from tests.embedding.textbook import nearest, sheet
from tests.support import chunked, on

SOME = np.r_[:20, 20:12_000:97]


@pytest.mark.parametrize(
    ("shape", "block_rows", "unused"),
    [
        ((500, tree.MOST_FEATURES), None, "plan_search"),
        ((500, tree.MOST_FEATURES + 1), None, "search_tree"),
        ((501, 2), None, "search_tree"),
        ((300, 2), 300, "plan_search"),
        ((300, 2), 299, "search_tree"),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_both_sides_of_each_threshold(monkeypatch, shape, block_rows, unused, metric):
    monkeypatch.setattr(tree, "MOST_ROWS", 500)
    monkeypatch.setattr(graph, unused, None)
    X = sheet(*shape)
    indices, found = neighbor_graph(X, 7, metric=metric, block_rows=block_rows)
    expected_indices, expected = nearest(X, 7, metric=metric)
    assert_array_equal(indices, expected_indices)
    assert_allclose(found, expected, atol=1e-12)


def hard_inputs():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(12_000, 2))
    return {
        "far from the origin": noise + 1e4,
        "tiny": noise * 1e-30,
        "huge": noise * 1e15,
        "one feature": noise[:, :1],
        "a lattice": rng.permutation(np.argwhere(np.ones((110, 110)))),
        "whole numbers": np.round(noise * 8),
        "mostly one row": noise * (rng.random((12_000, 1)) < 0.05),
        "only one row": np.ones_like(noise),
        "a row equally far from all": np.vstack([[1e15, 0], noise / 1e4]),
    }


@pytest.mark.parametrize("name", hard_inputs())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lists_and_ties_are_those_of_brute_force(name, dtype):
    X = hard_inputs()[name].astype(dtype)
    indices, found = neighbor_graph(X, 6)
    expected_indices, expected = nearest(X, 6, SOME)
    assert (indices.dtype, found.dtype) == (np.int64, dtype)
    assert_array_equal(indices[SOME], expected_indices)
    assert_allclose(found[SOME], expected, rtol=1e-6)
    assert (indices != np.arange(len(X))[:, None]).all()


@pytest.mark.parametrize("n_rows", [2, 3, 40])
def test_every_other_row_can_be_a_neighbour(n_rows):
    X = sheet(n_rows, 2)
    assert_array_equal(neighbor_graph(X, n_rows - 1)[0], nearest(X, n_rows - 1)[0])


def test_any_threads_and_a_cluster_build_the_same_graph(cluster):
    X = np.round(sheet(20_000, 2), 2)
    with dask.config.set(num_workers=1):
        expected = neighbor_graph(X, 5)
    with dask.config.set(num_workers=3):
        assert_array_equal(neighbor_graph(X, 5), expected)
    with on(cluster):
        lazy = neighbor_graph(chunked(X, 1700), 5, block_rows=len(X))
        assert all(isinstance(each, da.Array) for each in lazy)
        assert any(cluster.has_what().values())
        assert_array_equal(dask.compute(*lazy), expected)
