"""faiss, with each index's effort set to the least that meets the target. Tuning is not timed."""

import os
from bisect import bisect_left

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.embedding.quality import TARGET, Judge, K
from benchmarks.harness import CORES, Timing, best_of

# faiss ships an OpenBLAS too old to know new CPUs, on which it would fall back to SSE.
for library in threadpool_info():
    if library.get("prefix") == "libscipy_openblas":
        os.environ.setdefault("OPENBLAS_CORETYPE", library["architecture"])

import faiss  # noqa: E402

_TIMED_QUERIES = 100_000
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
        range(1, min(index.nlist, 256)),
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
    # Queries are independent, so on large inputs evenly spaced runs are timed and scaled to all.
    timed = np.concatenate(np.array_split(order, 1000)[:: max(1, len(X) // _TIMED_QUERIES)])
    searching = best_of(1, lambda: index.search(X[timed], K + 1))[0] * len(X) / len(timed)
    name = f"faiss IVF{index.nlist}, {index.nprobe} probes"
    recall = judge.sample_recall(_probe(index, sample, index.nprobe))
    return Timing(name, building + searching, f"recall {recall:.4f}")


def _probe(index: faiss.Index, X: np.ndarray, n_probes: int) -> np.ndarray:
    return index.search(X, K + 1, params=faiss.SearchParametersIVF(nprobe=n_probes))[1]
