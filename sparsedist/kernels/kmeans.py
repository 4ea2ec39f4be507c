"""k-means on rows that fit in memory, such as a sample."""

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.kernels.distances import four_distances
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.panels import fill_panel
from sparsedist.kernels.products import as_panels
from sparsedist.kernels.simd import (
    aligned_zeros,
    lane_count,
    load_wide,
    minimum,
    padded,
    round_up,
    splat_wide,
    store,
    total,
    where,
    wide_lanes,
)


def nearest_centre(X: Array, centres: Array) -> tuple[Array, Array]:
    """For each row, the index of its nearest centre and the squared distance to it."""
    width = lane_count(X.dtype, wide=True)
    labels, distances = np.empty((2, round_up(len(X), width)), X.dtype)
    inputs = read_only((np.ascontiguousarray(X), np.ascontiguousarray(centres, X.dtype)))
    _assign(*inputs, aligned_zeros((X.shape[1], width), X.dtype), labels, distances)
    return labels[: len(X)].astype(np.int64), distances[: len(X)]


def kmeans(X: Array, centres: Array, max_iter: int, weights: Array | None = None) -> Array:
    """Lloyd's iterations from `centres`. A centre that loses all its rows stays where it is."""
    X = read_only(np.ascontiguousarray(X))
    weights = np.ones(len(X)) if weights is None else np.array(weights, np.float64)
    centres, inertia = np.array(centres, X.dtype), np.inf
    for _ in range(max_iter):
        labels, distances = nearest_centre(X, centres)
        _move_centres(X, weights, labels, centres)
        previous, inertia = inertia, float(distances @ weights)
        if inertia >= previous * (1 - 1e-3):
            break
    return centres


def spread_centres(
    X: Array, n_centres: int, rng: np.random.Generator, weights: Array | None = None
) -> Array:
    """Greedy k-means++: rows far from each other, as a start for `kmeans`."""
    X = read_only(np.ascontiguousarray(X))
    weights = np.ones(len(X)) if weights is None else weights / weights.mean()
    panels = as_panels(X, X.dtype)
    lane_weights = padded(weights, (panels.shape[2],), X.dtype)
    draws = rng.random((n_centres, round_up(2 + int(np.log(n_centres)), 4)))
    centres: Array = X[_spread(X, panels, lane_weights, draws)]
    return centres


@kernel
def _assign(X: Array, centres: Array, panel: Array, labels: Array, distances: Array) -> None:
    for start in range(0, len(X), wide_lanes(X)):
        fill_panel(X, start, panel)
        least, label = splat_wide(X, np.inf), splat_wide(X, 0)
        for at in range(0, len(centres), 4):
            for offset, distance in enumerate(four_distances(panel, centres, at)):
                label = where(distance < least, at + offset, label)
                least = minimum(distance, least)
        store(labels, start, label)
        store(distances, start, least)


@kernel
def _move_centres(X: Array, weights: Array, labels: Array, centres: Array) -> None:
    shifts, mass = np.zeros(centres.shape), np.zeros(len(centres))
    for i in range(len(X)):
        k = labels[i]
        mass[k] += weights[i]
        for j in range(X.shape[1]):
            shifts[k, j] += weights[i] * (X[i, j] - centres[k, j])
    for k in range(len(centres)):
        for j in range(X.shape[1] if mass[k] > 0 else 0):
            centres[k, j] += shifts[k, j] / mass[k]


@kernel
def _spread(X: Array, panels: Array, weights: Array, draws: Array) -> Array:
    """Each centre is the best of a few rows drawn in proportion to weight × distance²."""
    n_centres, n_trials = draws.shape
    chosen = np.zeros(n_centres, np.int64)
    least = np.full(len(weights), np.inf, X.dtype)
    trials = np.empty((n_trials, len(weights)), X.dtype)
    odds, inertias = np.empty(len(X)), np.empty(n_trials)
    rows, points = np.empty(n_trials, np.int64), np.empty((n_trials, X.shape[1]), X.dtype)
    for k in range(n_centres):
        running = 0.0
        for i in range(len(X)):
            running += weights[i] * least[i] if k else weights[i]
            odds[i] = running
        for trial in range(n_trials):
            rows[trial], inertias[trial] = _first_above(odds, draws[k, trial] * running), 0.0
            for j in range(X.shape[1]):
                points[trial, j] = X[rows[trial], j]
        for p in range(len(panels)):
            start = p * wide_lanes(X)
            for at in range(0, n_trials, 4):
                for offset, distance in enumerate(four_distances(panels[p], points, at)):
                    nearer = minimum(distance, load_wide(least, start))
                    store(trials, (at + offset, start), nearer)
                    inertias[at + offset] += total(nearer * load_wide(weights, start))
        best = 0
        for trial in range(n_trials if k else 1):
            best = trial if inertias[trial] < inertias[best] else best
        chosen[k] = rows[best]
        for i in range(len(least)):
            least[i] = trials[best, i]
    return chosen


@kernel
def _first_above(ascending: Array, value: float) -> int:
    # np.searchsorted would do, but adds seconds of compiling.
    low, high = 0, len(ascending) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if ascending[middle] > value else (middle + 1, high)
    return low
