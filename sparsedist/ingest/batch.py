"""Rows with one sample each, as `table` and `libsvm` files give them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sparsedist.arrays import Array, Matrix
from sparsedist.ingest.options import Options
from sparsedist.storage.files import SourceFile


@dataclass
class Batch:
    """Consecutive rows of one file."""

    X: Matrix  # a NumPy array or a SciPy CSR array
    y: Array | None = None  # numbers or text
    row_ids: Array | None = None
    weight: Array | None = None
    skipped: int = 0  # bad rows that were left out
    gaps: int = 0  # numbers that are missing
    names: tuple[Array, Any] | None = None  # hashed columns that may be new, and their names


class Features(Options):
    """A recipe: all that fixes the feature space, and how to read files into it."""

    kind: Literal["table", "libsvm"]
    width: int

    @abstractmethod
    def batches(
        self, file: SourceFile, *, training: bool, hasher: Any = None, named: Array | None = None
    ) -> Iterator[Callable[[], Batch]]:
        """The file's batches, each as a call that any thread can make.

        Labels and weights are required only for `training`. `hasher` is fed the file's content.
        With `named`, a flag a column, batches name the hashed columns that are not yet flagged.
        """
