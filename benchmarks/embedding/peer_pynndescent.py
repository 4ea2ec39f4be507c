"""pynndescent, compiled beforehand, with the shortest lists that meet the target."""

import numpy as np
from pynndescent import NNDescent

from benchmarks.embedding.quality import TARGET, Judge, K
from benchmarks.harness import CORES, Timing, best_of


def descent(X: np.ndarray, judge: Judge) -> Timing:
    """Lists grow until the recall is met; only the last attempt counts."""

    def build(X: np.ndarray) -> np.ndarray:
        index = NNDescent(X, n_neighbors=width, n_jobs=CORES, low_memory=False, random_state=0)
        return index.neighbor_graph[0]

    width = K + 1
    build(X[:5000])
    while True:
        seconds, lists = best_of(1, lambda: build(X))
        if (recall := judge.recall(lists)) >= TARGET:
            return Timing(f"pynndescent, {width} neighbours", seconds, f"recall {recall:.4f}")
        width += 1 + width // 6
