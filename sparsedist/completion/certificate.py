"""How far a solution is from the optimum, judged by its residual R = P(X − Z).

Any multiple cR whose top singular value is at most λ is feasible for the dual problem, and bounds
the optimum from below by c⟨R, X⟩ − ½c²‖R‖². That singular value is found by block Krylov, which
errs on the low side, so the gap is an estimate.
"""

from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.low_rank import LowRank, Problem, column_noise
from sparsedist.completion.observed import Entries
from sparsedist.completion.sparse_products import (
    add_product,
    in_lanes,
    inner,
    residuals,
    transposed_product,
    turned,
    zero_factor,
)
from sparsedist.completion.threshold import new_directions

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
    Z = Z.trimmed()
    probes = new_directions(column_noise(problem, _PROBES), Z.right)
    basis = block = np.hstack([Z.right, probes])
    projected = np.zeros((0, 0))
    for remaining in reversed(range(passes)):
        *sums, image = problem.data.sum(_pass, (Z.turn, Z.right, block), Z.left)
        projected = np.pad(projected, (0, block.shape[1]))
        projected[len(projected) - block.shape[1] :] = image.T @ basis
        if not remaining:
            break
        block = new_directions(image[:, -_PROBES:], basis)
        if not block.size:
            break
        basis = np.hstack([basis, block])
    top = np.sqrt(np.linalg.eigvalsh(projected, "L").max(initial=0))
    return Residual(sums[0], sums[1], sums[2], float(top))


def largest_alpha(problem: Problem) -> float:
    """λ₀ = σ₁(P(X)): the least λ whose solution is zero."""
    zero = LowRank.zero(np.zeros((len(problem.counts), 0), np.float32))
    return problem.loop.once("largest alpha", lambda: measure_residual(problem, zero, 6).top)


def _pass(
    entries: Entries, model: tuple[Array, Array, Array], left: Array | None = None
) -> tuple[float, float, float, Array]:
    turn, right, block = model
    X = entries.learnt
    R = residuals(X, turned(left, turn, X.shape[0]), in_lanes(right))
    forward = add_product(zero_factor(X.shape[0], block.shape[1]), R, in_lanes(block))
    r, x = read_only((R.data, X.data))
    image = transposed_product(R, forward)[:, : block.shape[1]]
    return inner(r, r), inner(r, x), inner(x, x), image
