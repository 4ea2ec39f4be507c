"""Zarr arrays and CSR groups, versioned stores, checkpoints and staged outputs."""

from sparsedist.storage.reading import read_zarr
from sparsedist.storage.writing import write_zarr

__all__ = ["read_zarr", "write_zarr"]
