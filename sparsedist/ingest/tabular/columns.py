"""The columns of an Arrow record batch, under the names that the job gives them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from sparsedist.ingest.options import Column


class Columns(Mapping[Column, Any]):
    """A column becomes a Python object only when asked for: a wide table has thousands."""

    def __init__(self, batch: Any, positions: dict[Column, int]) -> None:
        self._batch, self._positions, self.n_rows = batch, positions, len(batch)

    def __getitem__(self, name: Column) -> Any:
        column = self._batch.column(self._positions[name])
        return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[Column]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def select(self, names: Sequence[Column]) -> Any:
        """A record batch of some columns, in which dictionaries stay encoded."""
        return self._batch.select([self._positions[name] for name in names])

    def from_row(self, start: int) -> "Columns":
        return Columns(self._batch.slice(start), self._positions)
