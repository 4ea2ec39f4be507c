"""Search few rows of few features with a k-d tree, which spares sorting them into parts."""

from itertools import pairwise

import numpy as np

from sparsedist.arrays import Array, Csr, stack_rows
from sparsedist.embedding.kdtree import Tree, build, nearest
from sparsedist.embedding.points import Points, Source, Space
from sparsedist.engine import Held, Rows

# One task holds all the points, and one all the lists.
MOST_ROWS, MOST_FEATURES, _MOST_EDGES = 1_000_000, 5, 2**24
_FEWEST_QUERIES_A_TASK = 5000
_TASKS_A_THREAD = 4


def suits_a_tree(rows: Rows, k: int, block_rows: int | None) -> bool:
    """Whether a tree is faster, and one task may hold all the rows."""
    most_rows = min(MOST_ROWS, block_rows or MOST_ROWS, _MOST_EDGES // k)
    return rows.n_features <= MOST_FEATURES and rows.n_rows <= most_rows


def search_tree(source: Source, k: int) -> Held:
    """The exact lists of all rows, in the user's terms."""
    rows, graph = source.rows, source.rows.graph()
    tree = graph.call(_build, source.blocks(graph, nest=True))
    n_tasks = min(_TASKS_A_THREAD * rows.workers.threads(), rows.n_rows // _FEWEST_QUERIES_A_TASK)
    spans = pairwise(np.linspace(0, rows.n_rows, max(1, n_tasks) + 1, dtype=int).tolist())
    shares = [graph.call(_search, tree, *span, k, source.space) for span in spans]
    return graph.run(keep=[graph.call(_in_input_order, shares)])[1][0]


def _build(blocks: list[Points]) -> Tree:
    return build(stack_rows([points.X for points in blocks]))


def _search(tree: Tree, start: int, stop: int, k: int, space: Space) -> tuple[Array, Array, Array]:
    squared, ids = nearest(tree, start, stop, k)
    rows = tree.columns[-1, start:stop].astype(np.int64)
    return rows, space.distances(squared), ids


def _in_input_order(shares: list[tuple[Array, Array, Array]]) -> Csr:
    n_rows, k = sum(len(rows) for rows, _, _ in shares), shares[0][1].shape[1]
    distances, ids = np.empty((n_rows, k), shares[0][1].dtype), np.empty((n_rows, k), np.int64)
    for rows, *lists in shares:
        distances[rows], ids[rows] = lists
    return Csr(distances.reshape(-1), ids.reshape(-1), k * np.arange(n_rows + 1), n_rows)
