"""How far a solution is from the optimum, judged by its residual R = P(X − Z).

Any multiple cR whose top singular value is at most λ is feasible for the dual problem, and bounds
the optimum from below by c⟨R, X⟩ − ½c²‖R‖². That singular value is found by block Krylov, which
errs on the low side, so the gap is an estimate.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.bases import extended, gram, side_by_side, widened
from sparsedist.completion.low_rank import LowRank, Problem
from sparsedist.completion.observed import Entries
from sparsedist.completion.rounds import Report
from sparsedist.completion.shards import Piece
from sparsedist.completion.sparse_products import (
    add_product,
    in_lanes,
    inner,
    residuals,
    transposed_product,
    turned,
    zero_factor,
)

_PROBES = 16
_PASSES = 4


class Residual(NamedTuple):
    squares: float  # ‖R‖²
    overlap: float  # ⟨R, X⟩
    data_squares: float  # ‖P(X)‖²
    top: float  # σ₁(R)

    def dual_bound(self, alpha: float) -> float:
        if self.squares == 0 or self.top == 0:
            return 0.0
        multiple = max(min(alpha / self.top, self.overlap / self.squares), 0)
        return multiple * self.overlap - multiple**2 * self.squares / 2


def measure_residual(problem: Problem, Z: LowRank, passes: int = _PASSES) -> Residual:
    """Rayleigh–Ritz for RᵀR, on Z's own directions and a Krylov space that grows beside them."""
    Z, projected = Z.trimmed(), np.zeros((0, 0))
    basis = widened(problem, Z, Z.rank + _PROBES).right
    for _ in range(passes):
        work, newest = problem.round(), slice(len(projected), basis.width)
        vectors = work.turned(basis)
        sums, images, _ = work.exchange(_pass, [vectors], Z.left, work.value(Z.turn), newest)
        both = work.each_shard(_with_image, vectors, images, newest)
        overlap = work.total(_overlap, vectors, images, newest)
        sums, overlap, both, products = work.run(sums, overlap, both, work.total(gram, both))
        projected = np.vstack([np.pad(projected, ((0, 0), (0, len(overlap)))), overlap])
        basis = extended(both, products, known=basis.width)
        if basis.width == len(projected):
            break
    top = np.sqrt(np.linalg.eigvalsh(projected, "L").max(initial=0))
    return Residual(sums[0], sums[1], sums[2], float(top))


def largest_alpha(problem: Problem) -> float:
    """λ₀ = σ₁(P(X)): the least λ whose solution is zero."""
    return problem.loop.once(
        "largest alpha", lambda: measure_residual(problem, problem.zero(), 6).top
    )


def _pass(entries: Entries, basis: Array, left: Array | None, turn: Array, newest: slice) -> Report:
    """Three sums, and RᵀR times the `newest` vectors. The basis begins with Z's directions."""
    X, block = entries.learnt, in_lanes(basis[:, newest])
    R = residuals(X, turned(left, turn, X.shape[0]), basis)
    forward = add_product(zero_factor(X.shape[0], block.shape[1]), R, block)
    r, x = read_only((R.data, X.data))
    return Report((inner(r, r), inner(r, x), inner(x, x)), (transposed_product(R, forward),))


def _overlap(basis: Array, image: Piece, newest: slice) -> Array:
    overlap: Array = image.arrays[0][:, : newest.stop - newest.start].T @ basis[:, : newest.stop]
    return overlap


def _with_image(basis: Array, image: Piece, newest: slice) -> Array:
    vectors = image.arrays[0][:, : newest.stop - newest.start]
    return side_by_side(basis, newest.stop, vectors[:, -_PROBES:])
