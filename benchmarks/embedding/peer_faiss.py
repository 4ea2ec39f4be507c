"""faiss, with each index's effort set to the least that meets the target. Tuning is not timed."""

from bisect import bisect_left

import faiss
import numpy as np

from benchmarks.embedding.quality import TARGET, Judge, K
from benchmarks.harness import CORES, Timing, best_of

faiss.omp_set_num_threads(CORES)


def flat(X: np.ndarray, judge: Judge) -> Timing:
    seconds, (_, lists) = best_of(1, lambda: faiss.knn(X, X, K + 1))
    return Timing("faiss flat", seconds, f"recall {judge.recall(lists):.4f}")


def inverted(X: np.ndarray, judge: Judge) -> Timing:
    """IVF with 3√n lists, the best of the indexes tried; HNSW took six times as long on patches."""
    index = faiss.index_factory(X.shape[1], f"IVF{int(3 * len(X) ** 0.5)},Flat")
    index.cp.niter, index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 5, 32, 1
    building, _ = best_of(1, lambda: (index.train(X), index.add(X)))
    sample = X[judge.rows]
    index.nprobe = 1 + bisect_left(
        range(1, index.nlist // 3),
        TARGET,
        key=lambda n: judge.sample_recall(_probe(index, sample, n)),
    )
    # Nearby queries go one after another, which spares faiss most cache misses.
    cells = index.invlists
    order = np.concatenate(
        [
            faiss.rev_swig_ptr(cells.get_ids(cell), size)
            for cell in range(index.nlist)
            if (size := cells.list_size(cell))
        ]
    )
    lists = np.empty((len(X), K + 1), np.int64)
    searching, lists[order] = best_of(1, lambda: index.search(X[order], K + 1)[1])
    name = f"faiss IVF{index.nlist}, {index.nprobe} probes"
    return Timing(name, building + searching, f"recall {judge.recall(lists):.4f}")


def _probe(index: faiss.Index, X: np.ndarray, n_probes: int) -> np.ndarray:
    return index.search(X, K + 1, params=faiss.SearchParametersIVF(nprobe=n_probes))[1]
