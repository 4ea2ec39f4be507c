"""The paper's step, Z ← S(P(X − Z) + Z), and the iteration that repeats it.

The argument W of S is sparse plus low rank, and is only ever multiplied. One pass forms Y = W V for
the last right singular vectors V, and Wᵀ Y; the step then thresholds the SVD of W within the span
of Y. That never raises the objective, and the span converges along with Z.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.low_rank import (
    LowRank,
    Problem,
    column_noise,
    gram,
    has_stalled,
    principal_axes,
    thin_svd,
)
from sparsedist.completion.observed import Entries
from sparsedist.completion.sparse_products import (
    add_product,
    in_lanes,
    inner,
    residuals,
    transposed_product,
    turned,
)
from sparsedist.engine import Outcome, Step

# Longer than the factored solver's, as each step gains less.
STALL_WINDOW = 10


class _Momentum(NamedTuple):
    current: LowRank
    previous: LowRank | None = None
    run: int = 0  # steps since the objective last rose
    objective: float = np.inf
    lowest: tuple[float, ...] = (np.inf,)  # objective so far, as of each of the last few steps


def threshold_step(
    problem: Problem, Z: LowRank, alpha: float, previous: LowRank | None = None, push: float = 0
) -> tuple[LowRank, float]:
    """The step from Z + push · (Z − previous), and ½‖P(X − Z)‖².

    With `alpha` zero it is Hard-Impute's step, at the rank of `Z.right`.
    """
    earlier = previous if push and Z.left else None
    model = Z.turn, Z.right, earlier and (earlier.turn, earlier.right, push)
    sums, left = problem.data.update(_pass, model, Z.left, earlier.left if earlier else None)
    loss, products, back = sums
    lengths, axes = principal_axes(products)
    whiten = axes / lengths  # Y @ whiten is orthonormal
    right, values, turn = thin_svd(back @ whiten.astype(np.float32))
    values = np.maximum(values - alpha, 0)
    return LowRank(left, whiten @ turn * values, values, right), loss


def solve_by_thresholding(
    problem: Problem, alpha: float, start: LowRank, tol: float, max_iter: int
) -> Outcome[LowRank]:
    """Soft-Impute's iteration, with Nesterov's momentum, restarted when the objective rises."""

    def step(state: _Momentum, _: int) -> Step[_Momentum]:
        current, previous, run, last, lowest = state
        following, loss = threshold_step(problem, current, alpha, previous, run / (run + 3))
        objective = loss + alpha * current.values.sum()
        lowest = (*lowest[-STALL_WINDOW:], min(lowest[-1], objective))
        state = _Momentum(following, current, 0 if objective > last else run + 1, objective, lowest)
        done = has_stalled(lowest, STALL_WINDOW, tol)
        return Step(state, {"objective": objective * problem.scaling.unit**2}, done)

    outcome = problem.loop.iterate("thresholding", lambda: _Momentum(start), step, max_iter)
    return Outcome(outcome.state.current, outcome.history, outcome.converged)


def widened(problem: Problem, Z: LowRank | None, rank: int) -> LowRank:
    """Z, or zero, with random directions added to `right` so that its rank can grow to `rank`."""
    Z = LowRank.zero(np.zeros((len(problem.counts), 0), np.float32)) if Z is None else Z.trimmed()
    if Z.rank >= rank:
        return Z
    extra = new_directions(column_noise(problem, rank - Z.rank), Z.right)
    spare = (0, extra.shape[1])
    right = np.hstack([Z.right, extra])
    return LowRank(Z.left, np.pad(Z.turn, ((0, 0), spare)), np.pad(Z.values, spare), right)


def new_directions(vectors: Array, basis: Array) -> Array:
    """An orthonormal basis for what `vectors` add to the orthonormal `basis`."""
    floor = 1e-4 * np.sqrt(np.vdot(vectors, vectors) / max(vectors.shape[1], 1))
    # Twice, because rounding leaves a trace of the basis after one projection.
    for _ in range(2):
        vectors, lengths, _ = thin_svd(vectors - basis @ (basis.T @ vectors))
        vectors, floor = vectors[:, lengths > floor], 0.5
    return vectors


def _pass(
    entries: Entries,
    model: tuple[Array, Array, tuple[Array, Array, float] | None],
    left: Array | None = None,
    earlier_left: Array | None = None,
) -> tuple[tuple[float, Array, Array], Array]:
    """½‖P(X − Z)‖², YᵀY and WᵀY; and Y to keep."""
    turn, right, earlier = model
    X, rank, V = entries.learnt, right.shape[1], in_lanes(right)
    L = turned(left, turn, X.shape[0])
    R = residuals(X, L, V)
    loss = inner(*read_only((R.data, R.data))) / 2
    terms, Y = [(L, right)], L.copy()  # W = R + Σ left @ right.T over the terms
    if earlier is not None:
        turn, earlier_right, push = earlier
        behind = turned(earlier_left, turn, X.shape[0])
        lagging = residuals(X, behind, in_lanes(earlier_right)).data
        R = R._replace(data=R.data + push * (R.data - lagging))
        terms = [((1 + push) * L, right), (-push * behind, earlier_right)]
        Y = terms[0][0] + turned(terms[1][0], earlier_right.T @ right, X.shape[0])
    add_product(Y, R, V)
    back = transposed_product(R, Y)[:, :rank]
    for factor, columns in terms:
        back += columns @ (factor.T @ Y)[: columns.shape[1], :rank]
    return (loss, gram(Y[:, :rank]), back), Y
