"""Keep the k smallest of a stream of (value, id) pairs."""

from sparsedist.arrays import Array
from sparsedist.kernels.jit import inline


@inline
def offer(values: Array, ids: Array, row: int, value: float, candidate: int) -> None:
    """Insert a pair into the ascending lists `values[row]` and `ids[row]`, if it belongs there.

    Ties go to the lower id, so the result does not depend on the order of the offers. Start the
    lists at infinity. Callers screen whole vectors against `values[row, -1]` first.
    """
    place = values.shape[1]
    while place > 0 and (value, candidate) < (values[row, place - 1], ids[row, place - 1]):
        if place < values.shape[1]:
            values[row, place], ids[row, place] = values[row, place - 1], ids[row, place - 1]
        place -= 1
    if place < values.shape[1]:
        values[row, place], ids[row, place] = value, candidate
