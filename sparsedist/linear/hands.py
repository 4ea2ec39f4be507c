"""A hand: the rows that one task learns from, drawn from any blocks and shuffled in place."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, read_only
from sparsedist.engine import Block
from sparsedist.kernels.jit import kernel
from sparsedist.linear.kernels import learn
from sparsedist.linear.losses import row_losses
from sparsedist.linear.rules import Rule
from sparsedist.linear.staging import ROW, Transform

_GOLDEN = (math.sqrt(5) - 1) / 2


class Cut(NamedTuple):
    """The rows of a block at positions `start:stop`, which are row numbers if `turn` is None.

    Otherwise positions start at row `turn` and stride by the golden ratio of the block, so that
    every cut is spread evenly over it however it is sorted.
    """

    start: int
    stop: int
    turn: int | None = None

    def rows(self, n_rows: int) -> Array:
        positions = np.arange(self.start, self.stop)
        if self.turn is None or len(positions) == n_rows:
            return positions
        stride = int(n_rows * _GOLDEN)
        while math.gcd(stride, n_rows) != 1:
            stride += 1
        return np.sort((positions * stride + self.turn) % n_rows)


class Coding(NamedTuple):
    """How labels and weights, as the user gave them, become the kernel's."""

    classes: Array | None  # a label becomes its place among these, or else (y − centre)/spread
    centre: float
    spread: float
    unit_weight: float

    def targets(self, y: Array) -> Array:
        if self.classes is None:
            return (y.astype(np.float64) - self.centre) / self.spread
        if len(self.classes) == 2:
            return np.asarray(y == self.classes[1], np.float64)
        return np.searchsorted(self.classes, y).astype(np.float64)


def copy_out(block: Block, rows: Array) -> Block:
    """Some rows as a block of their own, which is cheaper to move or to keep."""
    y, weight = (None if each is None else each[rows] for each in (block.y, block.weight))
    if not isinstance(block.X, Csr):
        return Block(block.X[rows], y, weight)
    data, indices, pointers, width = read_only(block.X)
    indptr = np.append(0, (pointers[rows + 1] - pointers[rows]).cumsum()).astype(np.int32)
    X = Csr(np.empty(indptr[-1], data.dtype), np.empty(indptr[-1], np.int32), indptr, width)
    _copy_rows(data, indices, pointers[rows], X.data, X.indices, indptr)
    return Block(X, y, weight)


class Hand:
    """A cut of each block, by reference. The rows are shuffled unless `seed` is None."""

    def __init__(
        self, blocks: Sequence[Block], cuts: Sequence[Cut], coding: Coding, seed: int | None
    ) -> None:
        self._blocks = blocks  # the rows point into these
        self._single = any(block.X.dtype == np.float32 for block in blocks)
        self._rows = np.empty(sum(cut.stop - cut.start for cut in cuts), ROW)
        draws = np.random.default_rng(seed).random(0 if seed is None else len(self._rows))
        filled = 0
        for block, cut in zip(blocks, cuts, strict=True):
            assert block.y is not None
            chosen = cut.rows(block.X.shape[0])
            targets = coding.targets(block.y[chosen])
            weights = np.empty(0) if block.weight is None else block.weight[chosen]
            columns = chosen, targets, weights / coding.unit_weight
            _deal(self._rows, filled, draws, *_layout(block), *columns)
            filled += len(chosen)
        self.weights: Array = self._rows["weight"].copy()
        self.targets: Array = self._rows["target"].copy()

    def split(self, at: int) -> list["Hand"]:
        """The rows before `at`, and the rest."""
        parts = [copy.copy(self), copy.copy(self)]
        for part, rows in zip(parts, (slice(at), slice(at, None)), strict=True):
            part._rows = self._rows[rows]
            part.weights, part.targets = self.weights[rows], self.targets[rows]
        return parts

    def learn(
        self, table: Array, rule: Rule, transform: Transform, t: float, boost: float
    ) -> Array:
        """Run `kernels.learn` on the rows, and return the loss of each before it was learnt."""
        scores = np.empty(len(self._rows))
        # One compiled kernel serves for scoring and learning: `add_pair` ignores this flag.
        transform, table = read_only((transform, table))
        learn(self._rows, self._single, transform, table, rule, t, boost, scores)
        targets = self.targets
        if not math.isnan(rule.positive):
            targets = 2.0 * (targets == rule.positive) - 1.0
        with np.errstate(over="ignore", invalid="ignore"):  # the solver looks for divergence
            return row_losses(rule.loss, rule.epsilon, scores, targets)

    def score(self, table: Array, rule: Rule, transform: Transform, t: float) -> Array:
        """The loss of each row under a table, which stays as it is."""
        return self.learn(table, rule, transform, t, 0.0)


def _layout(block: Block) -> tuple[int, int, Array, int, int]:
    """The addresses of values and indices, `indptr`, the item size, and the width if dense."""
    X = block.X
    if isinstance(X, Csr):
        return X.data.ctypes.data, X.indices.ctypes.data, read_only(X.indptr), X.dtype.itemsize, 0
    return X.ctypes.data, 0, read_only(np.empty(0, np.int32)), X.itemsize, X.shape[1]


@kernel
def _deal(
    rows: Array,
    filled: int,
    draws: Array,
    values: int,
    columns: int,
    indptr: Array,
    itemsize: int,
    width: int,
    chosen: Array,
    targets: Array,
    weights: Array,
) -> None:
    """Append the `chosen` rows of a block, as steps of an inside-out Fisher–Yates shuffle."""
    for i in range(len(chosen)):
        end = filled + i
        place = int(draws[end] * (end + 1)) if len(draws) else end
        rows[end] = rows[place]
        row, start = rows[place], chosen[i] * width if width else indptr[chosen[i]]
        row.values = values + start * itemsize
        row.columns = 0 if width else columns + start * 4
        row.length = width if width else indptr[chosen[i] + 1] - start
        row.target, row.weight = targets[i], weights[i] if len(weights) else 1.0


@kernel
def _copy_rows(
    data: Array, indices: Array, starts: Array, to_data: Array, to_indices: Array, indptr: Array
) -> None:
    for row in range(len(starts)):
        source, target = np.uint64(starts[row]), np.uint64(indptr[row])
        for i in range(np.uint64(indptr[row + 1] - indptr[row])):
            to_data[target + i], to_indices[target + i] = data[source + i], indices[source + i]
