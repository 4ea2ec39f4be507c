"""Search few rows of few features with a k-d tree, which spares sorting them into parts and back.

Every task holds all the points and builds the same tree, so the lists do not depend on the tasks.
"""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from sparsedist.arrays import Array, Csr, read_only, stack_rows
from sparsedist.embedding.lists import NO_KEY
from sparsedist.embedding.points import Points, Source, Space, select, stack
from sparsedist.embedding.scan import Table
from sparsedist.embedding.twins import among_first_twins
from sparsedist.engine import Rows
from sparsedist.engine.graph import Held
from sparsedist.kernels.jit import kernel
from sparsedist.kernels.topk import offer

# At most 24 MB of coordinates: less than a block may hold.
MOST_ROWS, MOST_FEATURES = 1_000_000, 3
_FEWEST_QUERIES_A_TASK = 5000
_CANDIDATES_AT_ONCE = 2**16
# A query costs the square of its width, so ties among more points go to brute force.
_WIDEST_RETRY = 1024
_GRID_CELLS, _GRID_SAMPLE_ROWS = 2**14, 2000


def suits_a_tree(rows: Rows, block_rows: int | None) -> bool:
    """Whether a tree is faster, and one task may hold all the rows."""
    most_rows = min(MOST_ROWS, block_rows or MOST_ROWS)
    return rows.n_features <= MOST_FEATURES and rows.n_rows <= most_rows


def search_tree(source: Source, k: int) -> list[Held]:
    """For each block, the exact lists of its rows in the user's terms."""
    rows, graph = source.rows, source.rows.graph()
    gathered = graph.call(_gather, source.blocks(graph), k)
    n_tasks = min(rows.workers.threads(), rows.n_rows // _FEWEST_QUERIES_A_TASK)
    n_shares, blocks = max(1, n_tasks // rows.n_blocks), []
    for bounds in pairwise(rows.bounds):
        spans = pairwise(np.linspace(*bounds, n_shares + 1, dtype=int).tolist())
        shares = [graph.call(_search, gathered, *span, k, source.space) for span in spans]
        blocks.append(graph.call(stack_rows, shares))
    return graph.run(keep=blocks)[1]


def _gather(blocks: list[Points], k: int) -> tuple[Points, Array]:
    """All points, near ones together, and which of them can be a neighbour.

    Only the first k + 1 of equal rows can. The rest would fill a leaf that no tree can split.
    """
    points = stack(blocks)
    order = _grid_order(points.X)
    return select(points, order), among_first_twins(points, k + 1)[order]


def _grid_order(X: Array) -> Array:
    """The rows by their cell in a grid of quantiles, which spares the tree most cache misses."""
    side = int(min(_GRID_CELLS, len(X)) ** (1 / X.shape[1]))
    sample = np.sort(X[:: max(1, len(X) // _GRID_SAMPLE_ROWS)], axis=0)
    edges = sample[np.arange(1, side) * len(sample) // side]
    places = [np.searchsorted(*pair) for pair in zip(edges.T, X.T, strict=True)]
    cells = np.ravel_multi_index(places, (side,) * X.shape[1])
    return np.argsort(cells.astype(np.uint16), kind="stable")


def _search(gathered: tuple[Points, Array], start: int, stop: int, k: int, space: Space) -> Csr:
    """The lists of the rows `start:stop`."""
    points, eligible = gathered
    X, ids = points.X.compress(eligible, axis=0).astype(float), points.ids[eligible]
    queries = select(points, np.flatnonzero((start <= points.ids) & (points.ids < stop)))
    table = Table(np.empty((stop - start, k)), np.empty((stop - start, k), np.int64))
    # One candidate is the query itself, and one more shows whether the k-th is tied.
    tree, width = KDTree(X), min(k + 2, len(X))
    with _openmp().limit(limits=1):
        while len(queries.ids):
            tied, step = np.empty(len(queries.ids), bool), max(1, _CANDIDATES_AT_ONCE // width)
            for at in range(0, len(tied), step):
                some = slice(at, at + step)
                found = _candidates(tree, X, queries.X[some].astype(float), width)
                _keep_best(*read_only((*found, ids, queries.ids[some])), start, table, tied[some])
            queries = select(queries, np.flatnonzero(tied))
            width = min(4 * width, len(X)) if 4 * width <= _WIDEST_RETRY else len(X)
    distances = space.distances(table.squared.reshape(-1)).astype(points.X.dtype, copy=False)
    return Csr(distances, table.keys.reshape(-1), k * np.arange(stop - start + 1), len(points.X))


def _candidates(tree: KDTree, X: Array, queries: Array, width: int) -> tuple[Array, Array]:
    """The squared distances and positions of the `width` nearest; ascending, unless that is all."""
    if width < len(X):
        squared, positions = tree.query(queries, width, sqr_dists=True)
        return squared, positions
    everyone = np.arange(width, dtype=np.uint32)
    return cdist(queries, X, "sqeuclidean"), np.tile(everyone, (len(queries), 1))


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


@kernel
def _keep_best(
    squared: Array, positions: Array, ids: Array, own: Array, start: int, table: Table, tied: Array
) -> None:
    """Fill the lists of the rows `own`, and mark those whose last place an unseen point may tie."""
    k, width = table.keys.shape[1], squared.shape[1]
    best, keys = np.empty((1, k)), np.empty((1, k), np.int64)
    for i in range(len(own)):
        count = 0
        for j in range(width):
            key = ids[positions[i, j]]
            if key != own[i]:
                # Offering to the filled places alone shifts nothing while candidates ascend.
                if count < k:
                    best[0, count], keys[0, count] = np.inf, NO_KEY
                    count += 1
                offer(best[:, :count], keys[:, :count], 0, squared[i, j], key)
        for place in range(k):
            table.squared[own[i] - start, place] = best[0, place]
            table.keys[own[i] - start, place] = keys[0, place]
        tied[i] = width < len(ids) and squared[i, width - 1] == best[0, k - 1]
