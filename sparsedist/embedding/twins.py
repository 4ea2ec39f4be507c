"""Find repeated rows, by exchanging a hash of each.

Twins rebuild each other perfectly, which would hide the geometry from NPE.
"""

from dataclasses import replace

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.embedding.points import Points, Source
from sparsedist.engine import PerBlock
from sparsedist.kernels.hashing import GOLDEN, scramble
from sparsedist.kernels.jit import kernel

_HASHES_A_TASK = 2**22


def without_twins(source: Source) -> Source:
    """`source` with only the first of each set of equal rows of one class."""
    rows, graph = source.rows, source.rows.graph()
    n_buckets = -(-rows.n_rows // _HASHES_A_TASK)
    hashed = [graph.call(_hash_points, points) for points in source.blocks(graph, nest=True)]
    repeats = [
        graph.call(_repeats, [graph.call(_bucket, each, bucket, n_buckets) for each in hashed])
        for bucket in range(n_buckets)
    ]
    twins = [
        graph.call(_between, repeats, *rows.bounds[index : index + 2])
        for index in range(rows.n_blocks)
    ]
    counts, held = graph.run([graph.call(len, each) for each in repeats], twins)
    return replace(source, n_points=rows.n_rows - sum(counts), twins=PerBlock(held))


def _hash_points(points: Points) -> tuple[Array, Array]:
    hashes = points.classes.astype(np.uint64)
    _hash_rows(read_only(points.X.view(f"u{points.X.itemsize}")), hashes)
    return hashes, points.ids


def _bucket(hashed: tuple[Array, Array], bucket: int, n_buckets: int) -> tuple[Array, Array]:
    hashes, ids = hashed
    inside = hashes % n_buckets == bucket
    return hashes[inside], ids[inside]


def _repeats(parts: list[tuple[Array, Array]]) -> Array:
    """The ids whose hash also belongs to a lower id."""
    hashes, ids = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(hashes)
    hashes, ids = hashes[order], ids[order]
    is_new = np.ones(len(ids), bool)
    is_new[1:] = hashes[1:] != hashes[:-1]
    firsts = np.minimum.reduceat(ids, np.flatnonzero(is_new))
    repeats: Array = np.sort(ids[ids != firsts[np.cumsum(is_new) - 1]])
    return repeats


def _between(ascending: list[Array], start: int, stop: int) -> Array:
    return np.concatenate([ids[slice(*np.searchsorted(ids, (start, stop)))] for ids in ascending])


@kernel
def _hash_rows(words: Array, hashes: Array) -> None:
    """Fold the bits of each row of floats into its entry of `hashes`."""
    minus_zero = np.uint64(1) << np.uint64(8 * words.itemsize - 1)
    for i in range(len(words)):
        # A sum of independent terms vectorises, as a chain would not.
        total = scramble(~hashes[i])
        for j in range(words.shape[1]):
            word = np.uint64(0) if words[i, j] == minus_zero else np.uint64(words[i, j])
            total += scramble(word + np.uint64(j + 1) * GOLDEN)
        hashes[i] = total
