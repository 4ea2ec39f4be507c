"""The paper's step, Z ← S(P(X − Z) + Z), and the iteration that repeats it.

The argument W of S is sparse plus low rank, and is only ever multiplied. One pass forms Y = W V for
the last right singular vectors V, and Wᵀ Y; the step then thresholds the SVD of W within the span
of Y. That never raises the objective, and the span converges along with Z.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.completion.bases import gram, principal_axes
from sparsedist.completion.low_rank import LowRank, Problem, has_stalled
from sparsedist.completion.observed import Entries
from sparsedist.completion.rounds import Report
from sparsedist.completion.shards import Factor, Piece
from sparsedist.completion.sparse_products import (
    add_product,
    inner,
    residuals,
    transposed_product,
    turned,
)
from sparsedist.engine import Outcome, Step

# Longer than the factored solver's, as each step gains less.
STALL_WINDOW = 10


class _Sums(NamedTuple):
    loss: float  # ½‖P(X − Z)‖²
    products: Array  # YᵀY
    terms: tuple[Array, ...]  # leftᵀY, for each low-rank term `left @ right.T` of W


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
    work = problem.round()
    rights, args = [work.turned(Z.right)], [Z.left, work.value(Z.turn)]
    if previous is not None and push and Z.left:
        rights.append(work.turned(previous.right))
        args += [previous.left, work.value(previous.turn), work.total(_overlap, *rights), push]
    sums, pieces, left = work.exchange(_pushed_pass if rights[1:] else _pass, rights, *args)
    back = work.each_shard(_back, pieces, sums, rights)
    sums, left, back, back_products = work.run(sums, left, back, work.total(gram, back))
    lengths, axes = principal_axes(sums.products)
    whiten = axes / lengths  # Y @ whiten is orthonormal
    values, turn = principal_axes(whiten.T @ back_products @ whiten)
    turn, shrunk = whiten @ turn, np.maximum(values - alpha, 0)
    return LowRank(left, turn * shrunk, shrunk, Factor(back, turn / values)), sums.loss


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


def _pass(entries: Entries, V: Array, left: Array | None, turn: Array) -> Report:
    X = entries.learnt
    L = turned(left, turn, X.shape[0])
    R = residuals(X, L, V)
    return _report(R, R, V, L.copy(), [L], turn.shape[1])


def _pushed_pass(
    entries: Entries,
    V: Array,
    earlier_V: Array,
    left: Array,
    turn: Array,
    earlier_left: Array | None,
    earlier_turn: Array,
    overlap: Array,
    push: float,
) -> Report:
    X, n_rows = entries.learnt, len(left)
    L, behind = turned(left, turn, n_rows), turned(earlier_left, earlier_turn, n_rows)
    R = residuals(X, L, V)
    pushed = R._replace(data=R.data + push * (R.data - residuals(X, behind, earlier_V).data))
    terms = [(1 + push) * L, -push * behind]
    Y = terms[0] + turned(terms[1], overlap, n_rows)
    return _report(R, pushed, V, Y, terms, turn.shape[1])


def _report(R: Csr, sparse: Csr, V: Array, Y: Array, terms: list[Array], rank: int) -> Report:
    """Finish Y = W V, which so far lacks the `sparse` part of W, and begin WᵀY."""
    add_product(Y, sparse, V)
    loss = inner(*read_only((R.data, R.data))) / 2
    sums = _Sums(loss, gram(Y[:, :rank]), tuple(left.T @ Y[:, :rank] for left in terms))
    return Report(sums, (transposed_product(sparse, Y),), Y)


def _overlap(V: Array, earlier_V: Array) -> Array:
    overlap: Array = earlier_V.T @ V
    return overlap


def _back(piece: Piece, sums: _Sums, rights: list[Array]) -> Array:
    """One shard of WᵀY."""
    back: Array = piece.arrays[0][:, : len(sums.products)]
    for right, term in zip(rights, sums.terms, strict=True):
        back = back + right @ term
    return back
