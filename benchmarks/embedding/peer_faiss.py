"""faiss, with each index's effort set to the least that meets the target. Tuning is not timed."""

import faiss
import numpy as np

from benchmarks.embedding.quality import TARGET, Judge, K
from benchmarks.harness import CORES, Timing, best_of

faiss.omp_set_num_threads(CORES)


def flat(X: np.ndarray, judge: Judge) -> Timing:
    seconds, (_, lists) = best_of(1, lambda: faiss.knn(X, X, K + 1))
    return Timing("faiss flat", seconds, f"recall {judge.recall(lists):.4f}")


def inverted(X: np.ndarray, judge: Judge, lists_per_root: float = 2) -> Timing:
    index = faiss.index_factory(X.shape[1], f"IVF{int(lists_per_root * len(X) ** 0.5)},Flat")
    index.cp.niter, index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 5, 32, 1

    def build() -> np.ndarray:
        index.train(X)
        index.add(X)
        lists = index.invlists
        return np.concatenate(
            [faiss.rev_swig_ptr(lists.get_ids(i), lists.list_size(i)) for i in range(index.nlist)]
        )

    return _search(f"IVF{index.nlist},Flat", index, "nprobe", X, judge, *best_of(1, build))


def hnsw(X: np.ndarray, judge: Judge, links: int = 16, effort: int = 40) -> Timing:
    index = faiss.IndexHNSWFlat(X.shape[1], links)
    index.hnsw.efConstruction = effort

    def build() -> np.ndarray:
        cells = faiss.Kmeans(X.shape[1], 256, niter=3, max_points_per_centroid=40)
        cells.train(X)
        index.add(X)
        return np.argsort(cells.assign(X)[1])

    return _search(f"HNSW{links}", index, "efSearch", X, judge, *best_of(1, build))


def _search(
    name: str,
    index: faiss.Index,
    knob: str,
    X: np.ndarray,
    judge: Judge,
    build_seconds: float,
    order: np.ndarray,
) -> Timing:
    """Nearby queries go one after another, in `order`, which spares faiss most cache misses."""
    for effort in np.unique(np.geomspace(1, 4096, 80).astype(int)).tolist():
        faiss.ParameterSpace().set_index_parameter(index, knob, effort)
        if judge.sample_recall(index.search(X[judge.rows], K + 1)[1]) >= TARGET:
            break
    lists = np.empty((len(X), K + 1), np.int64)
    seconds, lists[order] = best_of(1, lambda: index.search(X[order], K + 1)[1])
    quality = f"recall {judge.recall(lists):.4f}"
    return Timing(f"faiss {name}, {knob}={effort}", build_seconds + seconds, quality)
