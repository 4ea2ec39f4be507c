"""Slow and obvious: dense neighbours, weights and NPE, straight from the paper; and test data."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def sheet(n_rows=600, n_features=7, seed=0):
    """A noisy curved sheet, turned at random."""
    rng = np.random.default_rng(seed)
    place = rng.uniform(-1, 1, (n_rows, 3))
    X = np.sin(place @ rng.normal(size=(3, n_features)) * 1.5)
    return X + rng.normal(size=X.shape) * np.geomspace(0.01, 0.2, n_features)


def distances(X, rows=None, metric="euclidean"):
    """From `rows` to all rows; a row is infinitely far from itself."""
    rows = np.arange(len(X)) if rows is None else rows
    D = cdist(X[rows], X, metric)
    D[np.arange(len(rows)), rows] = np.inf
    return D


def nearest(X, k, rows=None, metric="euclidean"):
    D = distances(X, rows, metric)
    indices = np.argsort(D, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(D, indices, axis=1)


def recall(X, indices, rows):
    D = distances(X, rows)
    furthest = np.partition(D, indices.shape[1] - 1, axis=1)[:, [indices.shape[1] - 1]]
    return (np.take_along_axis(D, indices[rows], axis=1) <= furthest * (1 + 1e-6)).mean()


def npe(X, n_components, k=12, radius=None, y=None):
    """Eigenvalues and unit components."""
    D = distances(X)
    if y is not None:
        D[y[:, None] != y] = np.inf
    leftover = np.zeros_like(D)  # I − W, without the rows that have no neighbour
    for i, row in enumerate(D):
        near = np.argsort(row, kind="stable")[:k] if radius is None else np.where(row <= radius)[0]
        if len(near := near[np.isfinite(row[near])]):
            gram = (X[near] - X[i]) @ (X[near] - X[i]).T
            w = np.linalg.solve(gram + 1e-3 * gram.trace() * np.eye(len(near)), np.ones(len(near)))
            leftover[i, i], leftover[i, near] = 1, -w / w.sum()
    M, centred = leftover.T @ leftover, X - X.mean(axis=0)
    values, vectors = scipy.linalg.eigh(
        centred.T @ M @ centred / leftover.trace(), centred.T @ centred / len(X)
    )
    return values[:n_components], (vectors / np.linalg.norm(vectors, axis=0)).T[:n_components]


def assert_same_directions(components, expected, atol=1e-7):
    signs = np.sign(np.sum(components * expected, axis=1, keepdims=True))
    np.testing.assert_allclose(components * signs, expected, atol=atol)
