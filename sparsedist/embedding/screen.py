"""A quick lower bound on the distances between a batch of queries and a slab of points.

Both are centred on the points' cell, and each is rounded to 16-bit integers on a scale of its own.
A pair's score is ‖y‖²/2 − q·y, so that ‖q − y‖² = ‖q‖² + 2 score. Rounding changes that by less
than margin × (‖q‖² + ‖y‖²), which is taken off the norms: no true neighbour is screened out.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.packed import as_floats, pack, pair_products
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    aligned_zeros,
    lane_count,
    lanes,
    load_first,
    load_wide,
    splat,
    splat_wide,
    store,
    total,
    wide_lanes,
)

SLAB_ROWS = 1024  # the points that are transposed at a time
BATCH_ROWS = 32  # the queries that stay in the first-level cache beside one panel
# Rows are scaled to this length, so that values fit 16 bits and products 32.
_LENGTH = 32000
_SHORTEST = 1e-18


class Rounded(NamedTuple):
    """Centred rows, each about `scales[i]` times the integers in `words[i]`."""

    words: Array
    scales: Array
    norms: Array  # squared


class Screen(NamedTuple):
    """The scratch space of one search."""

    queries: Rounded
    points: Rounded  # one panel's worth, on their way into `panels`
    panels: Array  # (panels, words, lanes)
    scales: Array  # of each point of the slab
    halves: Array  # its ‖y‖²/2, less the margin
    scores: Array  # (queries, lanes), against one panel
    margin: float

    @classmethod
    def for_width(cls, n_features: int) -> "Screen":
        width, depth = lane_count(np.float32, wide=True), (n_features + 1) // 2

        def floats(*shape: int) -> Array:
            return aligned_zeros(shape, np.float32)

        def rounded(count: int) -> Rounded:
            # Whole vectors are stored, which may run past the last word.
            words = aligned_zeros((count, depth + lane_count(np.int32)), np.int32)
            return Rounded(words, floats(count), floats(count))

        return cls(
            rounded(BATCH_ROWS),
            rounded(width),
            aligned_zeros((SLAB_ROWS // width, depth, width), np.int32),
            floats(SLAB_ROWS),
            floats(SLAB_ROWS),
            floats(BATCH_ROWS, width),
            1.01 * math.sqrt(n_features) / _LENGTH + (n_features + 16) * 2.0**-23,
        )


@kernel
def round_rows(X: Array, rows: Array, centre: Array, out: Rounded) -> None:
    """Centre and round `X[rows]`. A word pairs feature j with feature j + ⌈d/2⌉."""
    d = X.shape[1]
    half = (d + 1) // 2
    for i in range(len(rows)):
        squares = splat(X, 0)
        for j in range(0, d, lanes(X)):
            centred = load_first(X, (rows[i], j), d - j) - load_first(centre, j, d - j)
            squares += centred * centred
        out.norms[i] = total(squares)
    for i in range(len(rows)):
        out.scales[i] = max(np.sqrt(out.norms[i]), np.float32(_SHORTEST)) / np.float32(_LENGTH)
    for i in range(len(rows)):
        row, stretch = rows[i], np.float32(1) / out.scales[i]
        for j in range(0, half, lanes(X)):
            k = half + j
            low = load_first(X, (row, j), half - j) - load_first(centre, j, half - j)
            high = load_first(X, (row, k), d - k) - load_first(centre, k, d - k)
            store(out.words, (i, j), pack(low * stretch, high * stretch))


@kernel
def fill_slab(X: Array, start: int, stop: int, centre: Array, screen: Screen) -> None:
    """Make `X[start:stop]` the slab. Lanes past its end score infinity."""
    points, width = screen.points, wide_lanes(screen.panels)
    rows = np.empty(width, np.int64)
    for p in range((stop - start + width - 1) // width):
        for lane in range(width):
            rows[lane] = min(start + p * width + lane, stop - 1)
        round_rows(X, rows, centre, points)
        for j in range(screen.panels.shape[1]):
            for lane in range(width):
                screen.panels[p, j, lane] = points.words[lane, j]
        store(screen.scales, p * width, load_wide(points.scales, 0))
        store(screen.halves, p * width, load_wide(points.norms, 0) * (0.5 - 0.5 * screen.margin))
        for lane in range(stop - start, (p + 1) * width):
            screen.halves[lane] = np.inf


@inline
def score_panel(screen: Screen, p: int, n_queries: int) -> None:
    """Fill `screen.scores` for panel p, four queries at a time."""
    words, panels, at = screen.queries.words, screen.panels, p * wide_lanes(screen.panels)
    for b in range(0, n_queries, 4):
        first = second = third = fourth = splat_wide(panels, 0)
        for j in range(panels.shape[1]):
            column = load_wide(panels, (p, j, 0))
            first += pair_products(column, words[b, j])
            second += pair_products(column, words[b + 1, j])
            third += pair_products(column, words[b + 2, j])
            fourth += pair_products(column, words[b + 3, j])
        halves, scales = load_wide(screen.halves, at), load_wide(screen.scales, at)
        factors, scores = screen.queries.scales, screen.scores
        store(scores, (b, 0), halves - as_floats(first) * scales * factors[b])
        store(scores, (b + 1, 0), halves - as_floats(second) * scales * factors[b + 1])
        store(scores, (b + 2, 0), halves - as_floats(third) * scales * factors[b + 2])
        store(scores, (b + 3, 0), halves - as_floats(fourth) * scales * factors[b + 3])


@inline
def score_limit(screen: Screen, b: int, squared: float) -> float:
    """Every point within a `squared` distance of query b scores below this."""
    slack = squared * (1 + screen.margin) - screen.queries.norms[b] * (1 - screen.margin)
    limit: float = 0.5 * slack + _SHORTEST**2
    return limit


@inline
def distance_limit(screen: Screen, b: int, score: float, radius: float) -> float:
    """A point with this score, within `radius` of the centre, is at most this far from query b."""
    norm = screen.queries.norms[b]
    squared: float = norm + 2 * score + 3 * screen.margin * (norm + radius**2) + 8 * _SHORTEST**2
    return squared
