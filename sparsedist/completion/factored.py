"""The fast solver. It minimises the factored form of the nuclear-norm problem,

    ½‖P(X − A Bᵀ)‖² + λ/2 (‖A‖² + ‖B‖²),

by L-BFGS on B alone. Each pass is one graph: the shards move B, the blocks re-solve their rows of
A, starting from the last accepted A, and the shards take the gradient in B that this leaves.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion import lbfgs
from sparsedist.completion.bases import column_noise, gram, principal_axes
from sparsedist.completion.low_rank import LowRank, Problem, Spectrum, has_stalled
from sparsedist.completion.observed import Entries
from sparsedist.completion.ridge_rows import decorrelate, improve_rows
from sparsedist.completion.rounds import Report, Round
from sparsedist.completion.shards import Factor, Piece
from sparsedist.completion.sparse_products import inner, turned, weighted_gram
from sparsedist.engine import Outcome, PerBlock, Step

# Conjugate-gradient steps for each row: usually, after a rejected trial, and to catch up with a
# warm start, which brings no A.
_STEPS, _CAREFUL_STEPS, _WARM_STEPS = 2, 3, 4
_BACKTRACK = 0.3
_MOST_REJECTIONS = 6
_STALL_WINDOW = 3
# A zero column of B would stay zero, so a warm start fills spare ones with this much noise.
_REFILL = 0.3


class _Frame(NamedTuple):
    """The blocks work on B @ axes, whose columns are uncorrelated over the entries."""

    axes: Array
    moments: Array
    turn: Array  # from the last accepted axes to these
    squares: float  # ‖B‖²


class _Point(NamedTuple):
    positions: list[PerBlock]  # the last few accepted Bs, ending in this one
    slopes: list[PerBlock]
    left: PerBlock  # A @ axes
    axes: Array
    objective: float
    curvature: lbfgs.Curvature
    products: lbfgs.Products

    def forgotten(self) -> "_Point":
        products = self.products.forgotten()
        return self._replace(
            positions=self.positions[-1:], slopes=self.slopes[-1:], products=products
        )


class _Search(NamedTuple):
    point: _Point
    objectives: tuple[float, ...]
    rejections: int = 0  # in a row
    steps: int = _STEPS


def solve_factored(
    problem: Problem, alpha: float, rank: int, start: Spectrum | None, tol: float, max_iter: int
) -> Outcome[LowRank]:
    """Take up to `max_iter` passes."""

    def step(search: _Search | None, _: int) -> Step[_Search | None]:
        search = _try_a_step(problem, search) if search else _begin(problem, alpha, rank, start)
        done = search.rejections >= _MOST_REJECTIONS
        done = done or has_stalled(search.objectives, _STALL_WINDOW, tol)
        return Step(search, {"objective": search.point.objective * problem.scaling.unit**2}, done)

    search, history, converged = problem.loop.iterate("factors", lambda: None, step, max_iter)
    assert search is not None
    work, B = problem.round(), search.point.positions[-1]
    lengths, axes = principal_axes(*work.run(work.total(gram, B)))
    turn = search.point.axes.T @ axes * lengths
    # Near the optimum A and B are balanced, so Z's singular values are B's, squared.
    Z = LowRank(search.point.left, turn, lengths**2, Factor(B, axes / lengths))
    return Outcome(Z, history, converged)


def _begin(problem: Problem, alpha: float, rank: int, start: Spectrum | None) -> _Search:
    work = problem.round()
    B = column_noise(problem, work, rank)
    if start is not None and len(roots := np.sqrt(start.values[:rank])):
        B = work.each_shard(_refilled, start.right.parts, start.right.turn[:, :rank] * roots, B)
    point = _evaluate(problem, work, B, None, alpha, _WARM_STEPS if start else _STEPS)
    return _Search(point, (point.objective,))


def _try_a_step(problem: Problem, search: _Search) -> _Search:
    (point, objectives, rejections, steps), work = search, problem.round()
    move = lbfgs.next_move(point.products, _BACKTRACK**rejections)
    B = work.each_shard(lbfgs.moved, point.positions, point.slopes, point.curvature, move)
    trial = _evaluate(problem, work, B, point, point.curvature.alpha, steps)
    if trial.objective <= point.objective:
        return _Search(trial, (*objectives[-_STALL_WINDOW:], trial.objective), 0, steps)
    # A second failure puts the blame on the memory.
    return _Search(
        point.forgotten() if rejections else point, objectives, rejections + 1, _CAREFUL_STEPS
    )


def _evaluate(
    problem: Problem, work: Round, B: PerBlock, last: _Point | None, alpha: float, steps: int
) -> _Point:
    positions, slopes = (each[-lbfgs.MEMORY :] for each in (last[:2] if last else ([], [])))
    spread = work.total(_spread, B, problem.shards.counts)
    frame = work.call(_frame, spread, len(problem.counts), last.axes if last else None)
    rotated = work.each_shard(_rotated, B, frame)
    sums, pulls, left = work.exchange(_pass, [rotated], last and last.left, frame, alpha, steps)
    curvature = work.call(_curvature, sums, frame, alpha)
    slope = work.each_shard(_slope, pulls, B, frame, curvature)
    products = work.total(lbfgs.products, [*positions, B], [*slopes, slope], curvature)
    B, slope, left, frame, (loss, _), *rest = work.run(
        B, slope, left, frame, sums, curvature, products
    )
    objective = loss + alpha / 2 * frame.squares
    return _Point([*positions, B], [*slopes, slope], left, frame.axes, objective, *rest)


def _refilled(known: Array, turn: Array, noise: Array) -> Array:
    B: Array = noise * np.float32(_REFILL)
    B[:, : turn.shape[1]] = known @ turn.astype(np.float32)
    return B


def _spread(B: Array, counts: Array) -> tuple[Array, float]:
    return weighted_gram(B, counts[:, 0]), inner(*read_only((B.reshape(-1),) * 2))


def _frame(spread: tuple[Array, float], n_columns: int, last_axes: Array | None) -> _Frame:
    moments, axes = decorrelate(spread[0] / n_columns)
    return _Frame(axes, moments, axes if last_axes is None else last_axes.T @ axes, spread[1])


def _rotated(B: Array, frame: _Frame) -> Array:
    return turned(B, frame.axes, len(B))


def _pass(
    entries: Entries, B: Array, left: Array | None, frame: _Frame, alpha: float, steps: int
) -> Report:
    X, rank = entries.learnt, len(frame.axes)
    A = turned(left, frame.turn, X.shape[0])
    loss, pull, weight = improve_rows(X, A, B, frame.moments, alpha, steps)
    shape = weighted_gram(A[:, :rank], np.diff(X.indptr))
    return Report((loss, shape), (pull, weight[:, None]), A)


def _slope(piece: Piece, B: Array, frame: _Frame, curvature: lbfgs.Curvature) -> lbfgs.Slope:
    pull, weight = piece.arrays
    gradient = pull[:, : B.shape[1]] @ -frame.axes.T.astype(np.float32)
    gradient += np.float32(curvature.alpha) * B
    return lbfgs.Slope(gradient, weight)


def _curvature(sums: tuple[float, Array], frame: _Frame, alpha: float) -> lbfgs.Curvature:
    return lbfgs.Curvature.of(frame.axes @ sums[1] @ frame.axes.T, alpha)
