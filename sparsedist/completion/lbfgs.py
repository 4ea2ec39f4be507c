"""L-BFGS for a sharded factor, in its compact form (Byrd, Nocedal and Schnabel).

Each shard keeps its part of the last few positions and gradients. Their differences are the moves
S and the changes Y. The shards report inner products, and the driver turns those into the weights
of the next move, so no vector leaves its worker. H is the inverse of the `Curvature`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.completion.sparse_products import row_slices

MEMORY = 5


class Slope(NamedTuple):
    gradient: Array  # (n, r)
    weight: Array  # (n, 1)


class Curvature(NamedTuple):
    """Column j's Hessian, roughly: weight[j] · axes diag(shares) axesᵀ + alpha · I."""

    shares: Array
    axes: Array
    alpha: float

    @classmethod
    def of(cls, shape: Array, alpha: float) -> "Curvature":
        shares, axes = np.linalg.eigh(shape)
        shares = np.maximum(shares, 0) / max(shares.sum(), 1e-30)
        return cls(shares.astype(np.float32), axes.astype(np.float32), alpha)


class Products(NamedTuple):
    """With the last gradient g after the columns of Y."""

    plain: Array  # Sᵀ [Y g]
    scaled: Array  # [Y g]ᵀ H [Y g]

    def forgotten(self) -> "Products":
        """As if there had been no earlier positions."""
        return Products(self.plain[:0, -1:], self.scaled[-1:, -1:])


class Move(NamedTuple):
    """S @ of_moves + H [Y g] @ of_changes."""

    of_moves: Array
    of_changes: Array


def products(positions: Sequence[Array], slopes: Sequence[Slope], curvature: Curvature) -> Products:
    """One shard's share."""
    count = len(positions)
    plain, scaled = np.zeros((count - 1, count)), np.zeros((count, count))
    for _, moves, changes, hessian in _slices(positions, slopes, curvature):
        plain += moves @ changes.T
        rotated = (changes.reshape(-1, len(curvature.axes)) @ curvature.axes).reshape(count, -1)
        scaled += (rotated / hessian.reshape(-1)) @ rotated.T
    return Products(plain, scaled)


def next_move(known: Products, length: float) -> Move:
    """`length` times the quasi-Newton step. Moves along which f was not convex are left out."""
    count = len(known.plain)
    of_moves, of_changes = np.zeros(count), np.append(np.zeros(count), -1.0)
    if len(kept := np.flatnonzero(np.diag(known.plain) > 0)):
        upper = np.triu(known.plain[kept][:, kept])
        multiples = np.linalg.solve(upper, -known.plain[kept, -1])
        of_changes[kept] = -multiples
        of_changes *= upper[-1, -1] / known.scaled[kept[-1], kept[-1]]
        wanted = np.diag(upper) * multiples - known.scaled[kept] @ of_changes
        of_moves[kept] = np.linalg.solve(upper.T, wanted)
    return Move(*((length * each).astype(np.float32) for each in (of_moves, of_changes)))


def moved(
    positions: Sequence[Array], slopes: Sequence[Slope], curvature: Curvature, move: Move
) -> Array:
    """One shard of the last position plus `move`."""
    out = np.empty_like(positions[-1])
    for rows, moves, changes, hessian in _slices(positions, slopes, curvature):
        rotated = (move.of_changes @ changes).reshape(hessian.shape) @ curvature.axes
        rotated /= hessian
        step = rotated @ curvature.axes.T
        step += (move.of_moves @ moves).reshape(step.shape)
        np.add(positions[-1][rows], step, out=out[rows])
    return out


def _slices(
    positions: Sequence[Array], slopes: Sequence[Slope], curvature: Curvature
) -> Iterator[tuple[slice, Array, Array, Array]]:
    """For a few columns at a time: which, Sᵀ, [Y g]ᵀ, and the Hessians along the axes."""
    count, (gradient, weight) = len(positions), slopes[-1]
    for rows in row_slices(gradient):
        both = np.empty((2 * count - 1, *gradient[rows].shape), np.float32)
        for k in range(count - 1):
            np.subtract(positions[k + 1][rows], positions[k][rows], out=both[k])
            np.subtract(
                slopes[k + 1].gradient[rows], slopes[k].gradient[rows], out=both[count - 1 + k]
            )
        both[-1] = gradient[rows]
        hessian = weight[rows] * curvature.shares
        hessian += np.float32(curvature.alpha)
        flat = both.reshape(len(both), -1)
        yield rows, flat[: count - 1], flat[count - 1 :], hessian
