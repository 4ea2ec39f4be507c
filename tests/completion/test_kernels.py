import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sparsedist.arrays import Csr
from sparsedist.completion import lbfgs
from sparsedist.completion.entries import is_held_out, observed_entries
from sparsedist.completion.moments import column_moments, merge_moments
from sparsedist.completion.ridge_rows import improve_rows
from sparsedist.completion.sparse_products import (
    add_product,
    in_lanes,
    residuals,
    transposed_product,
    zero_factor,
)
from sparsedist.completion.top_items import top_items
from sparsedist.engine import Block
from sparsedist.kernels.products import as_panels


@st.composite
def problems(draw):
    """A dense matrix with gaps, its entries, and a factor for each side."""
    m, n, rank = (draw(st.integers(1, most)) for most in (70, 150, 35))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    observed = rng.random((m, n)) < draw(st.sampled_from([0.0, 0.05, 0.5, 1.0]))
    X = np.where(observed, rng.normal(size=(m, n)), np.nan).astype(np.float32)
    left, right = (rng.standard_normal((size, rank), np.float32) for size in (m, n))
    return X, observed_entries(Block(X)), left, right


@given(problems())
def test_products_match_dense_algebra(problem):
    X, entries, left, right = problem
    rank, R = left.shape[1], np.nan_to_num(X - left @ right.T)
    found = residuals(entries, in_lanes(left), in_lanes(right))
    np.testing.assert_allclose(found.to_scipy().toarray(), R, atol=1e-4)
    forward = add_product(in_lanes(left), found, in_lanes(right))
    np.testing.assert_allclose(forward[:, :rank], left + R @ right, atol=2e-3)
    backward = transposed_product(found, in_lanes(left))
    np.testing.assert_allclose(backward[:, :rank], R.T @ left, atol=2e-3)


@given(problems())
def test_many_steps_solve_each_rows_ridge_regression(problem):
    X, entries, left, B = problem
    A, rank = in_lanes(left), B.shape[1]
    improve_rows(entries, A, in_lanes(B, 1), np.ones(rank), 2.0, 100)
    for a, x in zip(A[:, :rank], X, strict=True):
        basis = B[~np.isnan(x)].astype(float)
        exact = np.linalg.solve(basis.T @ basis + 2 * np.eye(rank), basis.T @ x[~np.isnan(x)])
        np.testing.assert_allclose(a, exact, atol=1e-3)


@given(problems(), st.integers(1, 3))
def test_the_sums_describe_the_rows_after_the_last_step(problem, steps):
    X, entries, _, B = problem
    A = zero_factor(len(X), B.shape[1])
    sums = improve_rows(entries, A, in_lanes(B, 1), np.ones(B.shape[1]), 2.0, steps)
    A = A[:, : B.shape[1]]
    R = np.nan_to_num(X - A @ B.T)
    np.testing.assert_allclose(sums.loss, (R**2).sum() / 2 + (A**2).sum(), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(sums.pull[:, : B.shape[1]], R.T @ A, atol=1e-3)
    np.testing.assert_allclose(sums.weight, ~np.isnan(X).T @ (A**2).sum(axis=1), rtol=1e-4)
    assert sums.loss <= np.nansum(X**2) / 2 * (1 + 1e-6)


@given(problems(), st.integers(1, 12))
def test_top_items_match_a_stable_sort(problem, n):
    X, entries, left, right = problem
    left, right = left.round(), right.round()  # exact products, with many ties
    scores = np.pad(np.where(np.isnan(X), left @ right.T, -np.inf), ((0, 0), (0, n)), "empty")
    scores[:, -n:] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    expected = np.where(np.isfinite(np.take_along_axis(scores, order, axis=1)), order, -1)
    np.testing.assert_array_equal(
        top_items(left, as_panels(right, np.float32), entries, n), expected
    )


def test_moments_of_parts_merge_without_cancelling():
    X = 1e9 + np.random.default_rng(0).normal(size=(50, 3))
    blocks = (observed_entries(Block(part)) for part in (X[:20], X[:0], X[20:]))
    parts = [column_moments(block, np.arange(3), 3) for block in blocks]
    moments = merge_moments(parts)
    np.testing.assert_allclose(moments.squares / 50, X.var(axis=0), rtol=1e-6)
    np.testing.assert_array_equal([moments.lowest, moments.highest], [X.min(0), X.max(0)])


def test_the_hold_out_is_spread_evenly_and_never_changes():
    X = Csr(
        np.ones(90_000),
        np.tile(np.arange(300, dtype="i4"), 300),
        np.arange(301, dtype="i4") * 300,
        300,
    )
    keys = np.arange(300, dtype=np.uint64)
    held = is_held_out(X, keys, keys, 0.1).reshape(300, 300)
    for counts in (held.sum(axis=0), held.sum(axis=1)):
        assert abs(counts.mean() - 30) < 1
        assert abs(counts.std() - np.sqrt(27)) < 1
    assert np.flatnonzero(held[7])[:4].tolist() == [14, 17, 26, 34]


@given(st.integers(0, 5), st.integers(0, 99))
def test_the_compact_move_is_the_dense_bfgs_step(n_moves, seed):
    rng = np.random.default_rng(seed)
    positions = rng.standard_normal((n_moves + 1, 6, 2), np.float32)
    weight = rng.random((6, 1), np.float32)
    slopes = [lbfgs.Slope(B * (1 + weight) + np.sin(B) / 2, weight) for B in positions]
    shape = np.array([[0.7, 0.2], [0.2, 0.3]])
    curvature = lbfgs.Curvature.of(shape, 0.5)
    inverse = np.linalg.inv(np.kron(np.diag(weight[:, 0]), shape) + 0.5 * np.eye(12))
    gradients = np.array([slope.gradient for slope in slopes])
    moves, changes = (np.diff(each, axis=0).reshape(-1, 12) for each in (positions, gradients))
    if n_moves:
        inverse *= moves[-1] @ changes[-1] / (changes[-1] @ inverse @ changes[-1])
    for s, y in zip(moves, changes, strict=True):
        across = np.eye(12) - np.outer(s, y) / (s @ y)
        inverse = across @ inverse @ across.T + np.outer(s, s) / (s @ y)
    move = lbfgs.next_move(lbfgs.products(positions, slopes, curvature), 0.3)
    step = lbfgs.moved(positions, slopes, curvature, move) - positions[-1]
    np.testing.assert_allclose(step.ravel(), -0.3 * inverse @ gradients[-1].ravel(), atol=1e-4)
