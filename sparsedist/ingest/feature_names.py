"""Readable names for hashed columns, such as `site=example`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsedist.arrays import Array
from sparsedist.ingest.hashing import ABSENT, Tokens, rows_of
from sparsedist.ingest.stored import write_texts
from sparsedist.kernels.jit import kernel
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.writing import write_array

MAX_NAMES = 2**20
_NAME_LENGTH = 100
_RECENT = 2**16


def new_names(tokens: list[Tokens], named: Array, good: Array | None) -> tuple[Array, Any] | None:
    """The slots in `good` rows that are not flagged in `named`, and a name for each."""
    found, names = [], []
    for each in tokens:
        slots = each.slots
        if good is not None:
            slots = np.where(good[rows_of(each, len(good))], slots, ABSENT)
        if len(at := _unnamed(slots, named)):
            found.append(slots[at])
            names.append(each.spell(at))
    return (np.concatenate(found), pa.concat_arrays(names)) if found else None


class FeatureNames:
    """Names for the numeric columns, and for the first hashed ones that turn up."""

    def __init__(self, numeric: list[str], bits: int, previous: Dataset | None) -> None:
        self.named, self._first = np.zeros(2**bits, bool), len(numeric)
        columns, names = np.arange(len(numeric)), numeric
        if previous:
            columns, stored = (
                previous.arrays[member].compute(scheduler="sync")
                for member in ("feature_index", "feature_names")
            )
            names = stored.tolist()
        self._columns, self._names = [columns], [pa.array(names, pa.string())]
        self.named[columns[self._first :] - self._first] = True
        self._room = MAX_NAMES + self._first - len(columns)

    def add(self, slots: Array, names: Any) -> None:
        first = _claim(slots, self.named)[: self._room]
        self._columns.append(slots[first].astype(np.int64) + self._first)
        self._names.append(pc.utf8_slice_codeunits(names.take(first), 0, _NAME_LENGTH))
        self._room -= len(first)
        if not self._room:
            self.named[:] = True

    def write(self, url: str) -> None:
        columns = np.concatenate(self._columns)
        order = np.argsort(columns)
        write_array(columns[order], f"{url}/feature_index")
        write_texts(pa.concat_arrays(self._names).take(order), f"{url}/feature_names")


@kernel
def _unnamed(slots: Array, named: Array) -> Array:
    """Where each slot that is not `named` first stands, and a few of the places where it recurs."""
    found, count = np.empty(len(slots), np.int32), 0
    recent = np.full(_RECENT, ABSENT, np.int32)
    for at in range(len(slots)):
        slot = np.uint32(slots[at])
        if slot != ABSENT and not named[slot] and recent[slot % _RECENT] != slot:
            recent[slot % _RECENT], found[count] = slot, at
            count += 1
    return found[:count]


@kernel
def _claim(slots: Array, named: Array) -> Array:
    """Flag the slots as `named`, and return where each that was not first stands."""
    found, count = np.empty(len(slots), np.int32), 0
    for at in range(len(slots)):
        found[count] = at
        count += not named[slots[at]]
        named[slots[at]] = True
    return found[:count]
