"""Code a long signal, given as rows of N samples, with atoms that span P rows.

The rows are grouped into segments. A segment, with the P − 1 rows that its atoms run into, is one
long signal for the block coders. Every second segment can be coded at once, against what the others
leave: the even ones, the odd ones, the even ones again, and then both sets on a grid shifted by
half a segment, which mends the seams and lets atoms move across them. These five phases carry
nothing far, so with a margin a stretch of the signal gets the very codes it has within the whole.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from sparsedist.arrays import Array, Csr
from sparsedist.dictionary.coding import Coder, Coding

_SEGMENT_ROWS = 8
_MARGIN_SEGMENTS = 8


class SegmentCoding(NamedTuple):
    coder: Coder
    atoms_per_row: float  # on average over a segment
    overlap: int

    @property
    def segment(self) -> int:
        """The rows of a segment: enough that no atom runs through the next one."""
        return max(_SEGMENT_ROWS, self.overlap - 1)

    @property
    def margin(self) -> int:
        """The rows that a stretch needs on each side. Stretches begin at multiples of it."""
        return _MARGIN_SEGMENTS * self.segment

    def thinned(self, share: float) -> "SegmentCoding":
        return self._replace(atoms_per_row=share * self.atoms_per_row)

    def price_of_an_atom(self, shape: tuple[int, ...]) -> float:
        return 0.0

    def seconds_per_entry(self, shape: tuple[int, ...]) -> float:
        banded = self.segment * shape[0], self.segment * shape[1] // self.overlap
        return 5 * self._coding(self.segment, banded).seconds_per_entry(banded)

    def encode(self, X: Array, atoms: Array) -> Csr:
        """(rows, K) codes: weight [l, k] places atom k at the start of row l."""
        size, window = self.segment, self.segment + self.overlap - 1
        draft, whole = _Draft(X, len(atoms), size), _banded(atoms, X, range(size), window)
        even, odd, *shifted = (
            range(first, len(X) - size + 1, 2 * size)
            for first in (0, size, size // 2, size + size // 2)
        )

        # Left to themselves, the even segments would also spend atoms on what their neighbours will
        # cover. So the first guess has every atom that touches the window, and keeps its own.
        touching = _banded(atoms, X, range(1 - self.overlap, window), window)
        _, targets = draft.lift(even, whole)
        guess = self._coding(window, touching.shape).encode(targets, touching).to_scipy()
        own = (self.overlap - 1) * len(atoms)
        draft.put(even, whole, guess[:, own : own + len(whole)], targets)

        phases = [(odd, whole), (even, whole)]
        if n_left := len(X) % size:
            last = (
                range(len(X) - n_left, len(X), 2 * size),
                _banded(atoms, X, range(n_left), n_left),
            )
            phases.insert(2 - len(X) // size % 2, last)
        for starts, banded in phases:
            _, targets = draft.lift(starts, banded)
            coding = self._coding(len(banded) // len(atoms), banded.shape)
            draft.put(starts, banded, coding.encode(targets, banded).to_scipy(), targets)

        for starts in shifted:
            before = _energies(draft.windows(starts, whole))
            old, targets = draft.lift(starts, whole)
            budgets = np.minimum(np.diff(old.indptr), min(whole.shape))
            new = self._coding(size, whole.shape).encode(targets, whole, budgets).to_scipy()
            is_better = _energies(targets - new @ whole) < before
            both = scipy.sparse.vstack([old, new], format="csr")
            draft.put(
                starts, whole, both[np.arange(len(starts)) + len(starts) * is_better], targets
            )
        return draft.codes()

    def encode_apart(self, X: Array, edges: Sequence[int], atoms: Array) -> list[Csr]:
        return [self.encode(X[start:stop], atoms) for start, stop in pairwise(edges)]

    def _coding(self, n_rows: int, shape: tuple[int, ...]) -> Coding:
        return Coding(self.coder, max(1, min(int(self.atoms_per_row * n_rows), *shape)))


class _Draft:
    """The codes so far, and their residual. Segments are named by the rows at which they start."""

    def __init__(self, X: Array, n_atoms: int, segment: int) -> None:
        self._shape = len(X), n_atoms
        self._residual = np.pad(X, [(0, 2 * segment), (0, 0)])
        # A weight's place is its row times the number of atoms, plus its atom.
        self._places, self._weights = np.empty(0, np.int64), np.empty(0, X.dtype)

    def windows(self, starts: range, banded: Array) -> Array:
        """A view of the residual, with a row for each segment."""
        spans = self._residual[starts.start : starts.start + len(starts) * starts.step]
        return spans.reshape(-1, starts.step * spans.shape[1])[:, : banded.shape[1]]

    def lift(self, starts: range, banded: Array) -> tuple[Any, Array]:
        """Take out the segments' codes; return them, and what the other segments leave."""
        n_atoms = self._shape[1]
        segments, columns = np.divmod(self._places - starts.start * n_atoms, starts.step * n_atoms)
        inside = (segments >= 0) & (segments < len(starts)) & (columns < len(banded))
        shape = len(starts), len(banded)
        codes = _csr(self._weights[inside], segments[inside], columns[inside], shape)
        self._places, self._weights = self._places[~inside], self._weights[~inside]
        return codes, self.windows(starts, banded) + codes @ banded

    def put(self, starts: range, banded: Array, codes: Any, targets: Array) -> None:
        self.windows(starts, banded)[:] = targets - codes @ banded
        places = np.repeat(np.array(starts, np.int64) * self._shape[1], np.diff(codes.indptr))
        self._places = np.concatenate([self._places, places + codes.indices])
        self._weights = np.concatenate([self._weights, codes.data])

    def codes(self) -> Csr:
        return Csr.of(_csr(self._weights, *np.divmod(self._places, self._shape[1]), self._shape))


def _csr(weights: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return scipy.sparse.coo_array((weights, places), shape).tocsr()


def _energies(rows: Array) -> Array:
    return np.asarray(np.square(rows, dtype=np.float64).sum(axis=1))


def _banded(atoms: Array, X: Array, starts: range, n_rows: int) -> Array:
    """The atoms placed at each of the rows `starts`, and cut to the first `n_rows` rows of X."""
    reach, row_length = atoms.shape[1], X.shape[1]
    placed = np.zeros((len(starts), len(atoms), n_rows * row_length + 2 * reach), X.dtype)
    for i, row in enumerate(starts):
        placed[i, :, reach + row * row_length :][:, :reach] = atoms
    return placed[:, :, reach:-reach].reshape(-1, n_rows * row_length).copy()
