"""A quick lower bound on the distances between a batch of queries and a slab of points.

Both are centred on the points' cell, and each is rounded to short integers on a scale of its own.
A pair's score is ‖y‖²/2 − q·y, so that ‖q − y‖² = ‖q‖² + 2 score. The most that rounding can take
from the integers' product is added to it, and a margin for float32 is taken off the norms: no true
neighbour is screened out.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.packed import (
    MULTIPLIES_BYTES,
    add_byte_products,
    add_half_products,
    as_floats,
    flip,
    pack,
)
from sparsedist.kernels.jit import inline, kernel
from sparsedist.kernels.simd import (
    Vector,
    absolute,
    aligned_zeros,
    lane_count,
    lanes,
    largest,
    load_first,
    load_wide,
    maximum,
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
# With this many features the products outweigh the pairs that a coarser screen lets through.
FEWEST_FEATURES_IN_BYTES = 48
# For bytes, the root mean square of a row's values, unless the largest would then not fit.
_TYPICAL_BYTE, _LARGEST_BYTE = 44, 127
_TOP_BITS = 0x80808080  # flipping them adds 128 to each byte
_SHORTEST = 1e-18


class Rounded(NamedTuple):
    """Centred rows, each about `scales[i]` times the integers in `words[i]`."""

    words: Array
    scales: Array
    norms: Array  # squared
    flipped: int  # the bits of each word of bytes that are inverted


class Screen(NamedTuple):
    """The scratch space of one search."""

    queries: Rounded
    points: Rounded  # one panel's worth, on their way into `panels`
    panels: Array  # (panels, words, lanes)
    scales: Array  # of each point of the slab
    halves: Array  # its ‖y‖²/2, less the margin
    offsets: Array  # where its sums of products start
    scores: Array  # (queries, lanes), against one panel
    in_bytes: bool
    length: float  # of a row's integers, at most
    error: int  # of the product of two such rows, at most
    margin: float

    @classmethod
    def for_width(cls, n_features: int) -> "Screen":
        in_bytes = MULTIPLIES_BYTES and n_features >= FEWEST_FEATURES_IN_BYTES
        width, depth = lane_count(np.float32, wide=True), -(-n_features // (4 if in_bytes else 2))
        length = min(_LENGTH, _TYPICAL_BYTE * math.sqrt(n_features) if in_bytes else math.inf)

        def floats(*shape: int) -> Array:
            return aligned_zeros(shape, np.float32)

        def rounded(count: int, flipped: int) -> Rounded:
            # Whole vectors are stored, which may run past the last word.
            words = aligned_zeros((count, depth + lane_count(np.int32)), np.int32)
            return Rounded(words, floats(count), floats(count), flipped)

        return cls(
            rounded(BATCH_ROWS, _TOP_BITS),
            rounded(width, 0),
            aligned_zeros((SLAB_ROWS // width, depth, width), np.int32),
            floats(SLAB_ROWS),
            floats(SLAB_ROWS),
            aligned_zeros((SLAB_ROWS,), np.int32),
            floats(BATCH_ROWS, width),
            in_bytes,
            float(length),
            math.ceil(1.01 * (length * math.sqrt(n_features) + n_features / 4)),
            (n_features + 16) * 2.0**-23,
        )


@kernel
def round_rows(X: Array, rows: Array, centre: Array, screen: Screen, out: Rounded) -> None:
    """Centre and round `X[rows]`. Word j holds the features j, j + words, j + 2 words, …"""
    depth = screen.panels.shape[1]
    for i in range(len(rows)):
        squares = peaks = splat(X, 0)
        for j in range(0, X.shape[1], lanes(X)):
            centred = _centred(X, rows[i], centre, j)
            squares, peaks = squares + centred * centred, maximum(peaks, absolute(centred))
        out.norms[i] = total(squares)
        out.scales[i] = largest(peaks) * (1 / _LARGEST_BYTE) if screen.in_bytes else 0
    for i in range(len(rows)):
        length = max(np.sqrt(out.norms[i]), np.float32(_SHORTEST))
        out.scales[i] = max(out.scales[i], length / np.float32(screen.length))
    for i in range(len(rows)):
        row, stretch = rows[i], np.float32(1) / out.scales[i]
        for j in range(0, depth, lanes(X)):
            first = _centred(X, row, centre, j) * stretch
            second = _centred(X, row, centre, j + depth) * stretch
            if MULTIPLIES_BYTES and screen.in_bytes:
                third = _centred(X, row, centre, j + 2 * depth) * stretch
                fourth = _centred(X, row, centre, j + 3 * depth) * stretch
                words = flip(pack((first, second, third, fourth)), out.flipped)
            else:
                words = pack((first, second))
            store(out.words, (i, j), words)


@inline
def _centred(X: Array, row: int, centre: Array, j: int) -> Vector:
    left = X.shape[1] - j
    return load_first(X, (row, j), left) - load_first(centre, j, left)


@kernel
def fill_slab(X: Array, start: int, stop: int, centre: Array, screen: Screen) -> float:
    """Make `X[start:stop]` the slab, and return its largest scale. Spare lanes score infinity."""
    points, width = screen.points, wide_lanes(screen.panels)
    rows, coarsest = np.empty(width, np.int64), 0.0
    for p in range((stop - start + width - 1) // width):
        for lane in range(width):
            rows[lane] = min(start + p * width + lane, stop - 1)
        round_rows(X, rows, centre, screen, points)
        for j in range(screen.panels.shape[1]):
            for lane in range(width):
                screen.panels[p, j, lane] = points.words[lane, j]
        # The queries' bytes are 128 too high.
        excess = splat_wide(screen.panels, 0)
        if MULTIPLIES_BYTES and screen.in_bytes:
            for j in range(screen.panels.shape[1]):
                excess = add_byte_products(excess, load_wide(screen.panels, (p, j, 0)), _TOP_BITS)
        store(screen.offsets, p * width, screen.error - excess)
        coarsest = max(coarsest, largest(load_wide(points.scales, 0)))
        store(screen.scales, p * width, load_wide(points.scales, 0))
        store(screen.halves, p * width, load_wide(points.norms, 0) * (0.5 - 0.5 * screen.margin))
        for lane in range(stop - start, (p + 1) * width):
            screen.halves[lane] = np.inf
    return coarsest


@inline
def score_panel(screen: Screen, p: int, n_queries: int) -> None:
    """Fill `screen.scores` for panel p, four queries at a time."""
    words, panels, at = screen.queries.words, screen.panels, p * wide_lanes(screen.panels)
    for b in range(0, n_queries, 4):
        first = second = third = fourth = load_wide(screen.offsets, at)
        # The constant keeps this branch from other CPUs, which cannot compile it.
        if MULTIPLIES_BYTES and screen.in_bytes:
            for j in range(panels.shape[1]):
                column = load_wide(panels, (p, j, 0))
                first = add_byte_products(first, column, words[b, j])
                second = add_byte_products(second, column, words[b + 1, j])
                third = add_byte_products(third, column, words[b + 2, j])
                fourth = add_byte_products(fourth, column, words[b + 3, j])
        else:
            for j in range(panels.shape[1]):
                column = load_wide(panels, (p, j, 0))
                first = add_half_products(first, column, words[b, j])
                second = add_half_products(second, column, words[b + 1, j])
                third = add_half_products(third, column, words[b + 2, j])
                fourth = add_half_products(fourth, column, words[b + 3, j])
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
def distance_limit(screen: Screen, b: int, score: float, radius: float, scale: float) -> float:
    """How far from query b a point can be, given its score and limits to its norm and scale."""
    norm = screen.queries.norms[b]
    rounding = 4 * screen.error * screen.queries.scales[b] * scale + 8 * _SHORTEST**2
    squared: float = norm + 2 * score + 3 * screen.margin * (norm + radius**2) + rounding
    return squared
