"""k-d trees, the usual choice for few features."""

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

from benchmarks.embedding.quality import Judge, K
from benchmarks.harness import CORES, Timing, best_of


def trees(X: np.ndarray, judge: Judge) -> list[Timing]:
    """Both are queried in the order of their leaves, which spares them most cache misses."""

    def with_scipy() -> np.ndarray:
        tree = cKDTree(X, balanced_tree=False)
        return tree.query(X[tree.indices], K + 1, workers=CORES)[1]

    order = cKDTree(X, balanced_tree=False).indices
    searches = {"pykdtree": lambda: KDTree(X).query(X[order], K + 1)[1], "SciPy": with_scipy}
    timings, lists = [], np.empty((len(X), K + 1), np.int64)
    for name, search in searches.items():
        seconds, lists[order] = best_of(3, search)
        timings.append(Timing(name, seconds, f"recall {judge.recall(lists):.4f}"))
    return timings
