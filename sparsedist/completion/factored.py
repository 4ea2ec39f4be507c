"""The fast solver. It minimises the factored form of the nuclear-norm problem,

    ½‖P(X − A Bᵀ)‖² + λ/2 (‖A‖² + ‖B‖²),

by L-BFGS on B alone. Each pass re-solves the rows of A where they lie, starting from the last
accepted A, and returns the objective and its gradient in B.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion import lbfgs
from sparsedist.completion.low_rank import (
    LowRank,
    Problem,
    Spectrum,
    column_noise,
    has_stalled,
    thin_svd,
)
from sparsedist.completion.observed import Entries
from sparsedist.completion.ridge_rows import RowSums, improve_rows
from sparsedist.completion.sparse_products import inner, turned
from sparsedist.engine import Outcome, PerBlock, Step

# Conjugate-gradient steps for each row: usually, after a rejected trial, and to catch up with a
# warm start, which brings no A.
_STEPS, _CAREFUL_STEPS, _WARM_STEPS = 2, 3, 4
_BACKTRACK = 0.3
_MOST_REJECTIONS = 6
_STALL_WINDOW = 3
# A zero column of B would stay zero, so a warm start fills spare ones with this much noise.
_REFILL = 0.3


class _Point(NamedTuple):
    B: Array
    left: PerBlock  # A @ axes
    axes: Array
    objective: float
    gradient: Array
    curvature: lbfgs.Curvature


class _Search(NamedTuple):
    point: _Point
    pairs: tuple[lbfgs.Pair, ...] = ()
    objectives: tuple[float, ...] = ()
    rejections: int = 0  # in a row
    steps: int = _STEPS


def solve_factored(
    problem: Problem, alpha: float, rank: int, start: Spectrum | None, tol: float, max_iter: int
) -> Outcome[LowRank]:
    """Take up to `max_iter` passes."""

    def step(search: _Search | None, _: int) -> Step[_Search | None]:
        if search is None:
            B = _first_factor(problem, rank, start)
            point = _evaluate(problem, alpha, B, None, _WARM_STEPS if start else _STEPS)
            search = _Search(point, objectives=(point.objective,))
        else:
            search = _try_a_step(problem, alpha, search)
        done = search.rejections >= _MOST_REJECTIONS
        done = done or has_stalled(search.objectives, _STALL_WINDOW, tol)
        return Step(search, {"objective": search.point.objective * problem.scaling.unit**2}, done)

    search, history, converged = problem.loop.iterate("factors", lambda: None, step, max_iter)
    assert search is not None
    right, lengths, axes = thin_svd(search.point.B)
    turn = search.point.axes.T @ axes * lengths
    # Near the optimum A and B are balanced, so Z's singular values are B's, squared.
    return Outcome(LowRank(search.point.left, turn, lengths**2, right), history, converged)


def decorrelate(B: Array, counts: Array) -> tuple[Array, Array]:
    """The mean squares and the axes in which B's columns are uncorrelated over the entries."""
    weighted = B * np.sqrt(counts / counts.sum()).astype(np.float32)[:, None]
    moments, axes = np.linalg.eigh((weighted.T @ weighted).astype(np.float64))
    return np.maximum(moments, 0), axes


def _first_factor(problem: Problem, rank: int, start: Spectrum | None) -> Array:
    B = column_noise(problem, rank)
    if start is not None and (known := min(rank, len(start.values))):
        B *= _REFILL
        B[:, :known] = start.right[:, :known] * np.sqrt(start.values[:known])
    return B


def _try_a_step(problem: Problem, alpha: float, search: _Search) -> _Search:
    point, pairs, objectives, rejections, steps = search
    move = lbfgs.direction(point.gradient, pairs, point.curvature, alpha)
    if rejections:
        move *= _BACKTRACK**rejections
    trial = _evaluate(problem, alpha, point.B + move, point, steps)
    if not trial.objective <= point.objective:
        # A second failure puts the blame on the memory.
        return _Search(
            point, () if rejections else pairs, objectives, rejections + 1, _CAREFUL_STEPS
        )
    pairs = lbfgs.remember(pairs, move, trial.gradient - point.gradient)
    return _Search(trial, pairs, (*objectives[-_STALL_WINDOW:], trial.objective), 0, steps)


def _evaluate(problem: Problem, alpha: float, B: Array, last: _Point | None, steps: int) -> _Point:
    moments, axes = decorrelate(B, problem.counts)
    turn = axes if last is None else last.axes.T @ axes
    rotation = axes.astype(np.float32)
    model = B @ rotation, turn, moments, alpha, steps
    (sums, shape), left = problem.data.update(_pass, model, last.left if last else None)
    gradient = sums.pull @ -rotation.T
    gradient += np.float32(alpha) * B
    objective = sums.loss + alpha / 2 * inner(*read_only((B.reshape(-1),) * 2))
    curvature = lbfgs.Curvature(sums.weight, axes @ shape @ axes.T)
    return _Point(B, left, axes, objective, gradient, curvature)


def _pass(
    entries: Entries, model: tuple[Array, Array, Array, float, int], left: Array | None = None
) -> tuple[tuple[RowSums, Array], Array]:
    B, turn, moments, alpha, steps = model
    X, rank = entries.learnt, B.shape[1]
    A = turned(left, turn, X.shape[0])
    sums = improve_rows(X, A, B, moments, alpha, steps)
    shape = np.zeros((rank, rank))
    roots = np.sqrt(np.diff(X.indptr), dtype=np.float32)[:, None]
    for start in range(0, len(A), 2048):
        weighted = A[start : start + 2048, :rank] * roots[start : start + 2048]
        shape += weighted.T @ weighted
    return (sums, shape), A
