"""Five classic algorithms on Dask arrays, from Zarr to Zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from sparsedist.completion import HardImpute, SoftImpute, soft_impute_path
    from sparsedist.dictionary import (
        DictionaryLearning,
        OverlappingDictionaryLearning,
        denoise,
        sparse_encode,
    )
    from sparsedist.embedding import NPE, neighbor_graph
    from sparsedist.estimator import load
    from sparsedist.linear import SparseLinearClassifier, SparseLinearRegressor
    from sparsedist.mixture import GaussianMixture
    from sparsedist.storage import read_zarr, write_zarr

__all__ = [
    "NPE",
    "DictionaryLearning",
    "GaussianMixture",
    "HardImpute",
    "OverlappingDictionaryLearning",
    "SoftImpute",
    "SparseLinearClassifier",
    "SparseLinearRegressor",
    "denoise",
    "load",
    "neighbor_graph",
    "read_zarr",
    "soft_impute_path",
    "sparse_encode",
    "write_zarr",
]

# Loaded on first use, so that the command line starts without NumPy, Dask or Numba.
_EXPORTS = {
    "completion": ("HardImpute", "SoftImpute", "soft_impute_path"),
    "dictionary": (
        "DictionaryLearning",
        "OverlappingDictionaryLearning",
        "denoise",
        "sparse_encode",
    ),
    "embedding": ("NPE", "neighbor_graph"),
    "estimator": ("load",),
    "linear": ("SparseLinearClassifier", "SparseLinearRegressor"),
    "mixture": ("GaussianMixture",),
    "storage": ("read_zarr", "write_zarr"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"sparsedist.{module}"), name)
    raise AttributeError(f"module 'sparsedist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
