"""A default fit from Zarr, on more workers and in less memory."""

from collections.abc import Callable

import sparsedist as sd
from benchmarks.embedding.data import patches, sheet
from benchmarks.scaling import MB, Workload, beyond_memory, two_against_one


def workers() -> None:
    def write(folder: str, n_bytes: int) -> int:
        sd.write_zarr(X := patches(n_bytes // 256, 64, centred=True), f"{folder}/x")
        return X.nbytes

    two_against_one(Workload("NPE on 8×8 patches less their means", write, _fit), 128 * MB)


def beyond() -> None:
    def write(folder: str, n_bytes: int) -> int:
        sd.write_zarr(X := sheet(n_bytes // 4096, 512), f"{folder}/x")
        return X.nbytes

    beyond_memory(
        Workload("NPE on a noisy sheet in 512 dimensions", write, _fit), 850 * MB, (0.4, 4.03)
    )


def _fit(folder: str) -> Callable[[], str]:
    model = sd.NPE(4, random_state=0).fit(sd.read_zarr(f"{folder}/x"))
    return lambda: f"recall {model.recall_:.3f}, objective {model.eigenvalues_.sum():.4g}"
