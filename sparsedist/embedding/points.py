"""The rows as the search sees them: in a safe range, with ids and classes, and without twins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sparsedist.arrays import Array, like
from sparsedist.engine import Block, Graph, PerBlock, Ref, Rows, add, nested
from sparsedist.errors import InputError

T = TypeVar("T")
Metric: TypeAlias = Literal["euclidean", "cosine"]

# For a largest value between these powers of two, squared distances neither overflow float32 nor
# vanish in it. Others go to the top of the range, which leaves most room below an outlier.
_LOW_EXPONENT, _HIGH_EXPONENT = -20, 32


class Points(NamedTuple):
    X: Array
    ids: Array  # the rows' numbers in the input
    classes: Array  # neighbours share a class; without supervision there is only class 0


class Space(NamedTuple):
    """How rows become points, whose squared Euclidean distances the search compares."""

    metric: Metric
    exponent: int = 0  # rows are divided by 2 ** exponent, which rounds nothing
    labels: Array | None = None  # the sorted values of y, if neighbours must share one

    def coordinates(self, block: Block) -> Array:
        X: Array = block.X
        if self.metric == "cosine":
            return _unit_rows(X, block.start)
        return np.ldexp(X, -self.exponent) if self.exponent else X

    def squared(self, distance: float) -> float:
        if self.metric == "cosine":
            return 2 * distance
        return min(math.ldexp(distance, -self.exponent), 1e18) ** 2

    def distances(self, squared: Array) -> Array:
        if self.metric == "cosine":
            return squared / 2
        return np.ldexp(np.sqrt(squared), self.exponent) if self.exponent else np.sqrt(squared)


@dataclass(frozen=True)
class Source:
    """A data set's points, made afresh from its blocks whenever a task needs them."""

    rows: Rows
    space: Space
    n_points: int
    twins: PerBlock | None = None  # the ids to leave out

    @classmethod
    def of(cls, rows: Rows, metric: Metric, *, supervised: bool = False) -> "Source":
        labels = rows.sum(_labels, combine=_union) if supervised else None
        exponent = math.frexp(max(rows.collect(_magnitude)))[1] if metric == "euclidean" else 0
        exponent = 0 if _LOW_EXPONENT <= exponent <= _HIGH_EXPONENT else exponent - _HIGH_EXPONENT
        return cls(rows, Space(metric, exponent, labels), rows.n_rows)

    @property
    def n_classes(self) -> int:
        return 1 if self.space.labels is None else len(self.space.labels)

    def blocks(self, graph: Graph, *, nest: bool = False) -> list[Ref]:
        """Each block's points, as arguments for `graph.call`. To `nest` makes them in that call."""
        space, call = graph.value(self.space), nested if nest else graph.call
        twins = self.twins.parts if self.twins else [None] * self.rows.n_blocks
        return [
            call(_points, self.rows.block(graph, index, nest=True), space, dropped)
            for index, dropped in enumerate(twins)
        ]

    def sum(self, function: Callable[[Points, Any], T], model: Any = None, combine: Any = add) -> T:
        """A round over the points, as `Rows.sum`."""
        twins = [self.twins] if self.twins else []
        total: T = self.rows.sum(_on_points, (function, self.space, model), *twins, combine=combine)
        return total

    def take(self, ids: Array) -> Points:
        """Those of the ascending `ids` that are points, on the driver."""
        return self.sum(_with_ids, ids, stack)

    def sample(self, size: int, rng: np.random.Generator) -> Points:
        """About `size` points, in their order, on the driver."""
        n_rows = self.rows.n_rows
        size = min(n_rows, size * n_rows // self.n_points)
        return self.take(np.sort(rng.choice(n_rows, size, replace=False)))


def select(table: T, rows: Array) -> T:
    """The given rows of a named tuple of arrays."""
    selected: T = like(table, [column.take(rows, axis=0) for column in table])  # type: ignore[attr-defined]
    return selected


def stack(tables: Sequence[T]) -> T:
    """Named tuples of arrays, one under another."""
    stacked: T = like(tables[0], [np.concatenate(each) for each in zip(*tables, strict=True)])
    return stacked


def stable_order(labels: Array) -> Array:
    """The order that sorts small natural numbers. NumPy sorts short integers by radix."""
    return np.argsort(labels.astype(np.min_scalar_type(labels.max(initial=0))), kind="stable")


def runs(values: Array) -> list[tuple[int, slice]]:
    """Each run of equal values, and where it lies."""
    starts = np.flatnonzero(np.diff(values, prepend=-1)).tolist()
    stops = [*starts[1:], len(values)]
    return [(int(values[a]), slice(a, b)) for a, b in zip(starts, stops, strict=False)]


def _points(block: Block, space: Space, twins: Array | None) -> Points:
    count = len(block.X)
    classes = np.zeros(count, np.int64)
    if space.labels is not None and block.y is not None:
        classes = np.searchsorted(space.labels, block.y.ravel())
    points = Points(space.coordinates(block), block.start + np.arange(count), classes)
    if twins is None or not len(twins):
        return points
    return select(points, np.delete(np.arange(count), twins - block.start))


def _on_points(block: Block, call: tuple[Any, Space, Any], twins: Array | None = None) -> Any:
    function, space, model = call
    return function(_points(block, space, twins), model)


def _with_ids(points: Points, ids: Array) -> Points:
    return select(points, np.flatnonzero(np.isin(points.ids, ids)))


def _unit_rows(X: Array, start: int) -> Array:
    largest = np.abs(X).max(axis=1, keepdims=True)
    if not largest.all():
        row = start + int(largest.argmin())
        raise InputError(f"row {row} of X is all zeros, so it has no cosine distance to any other")
    unit: Array = X / largest
    unit /= np.sqrt(np.einsum("ij,ij->i", unit, unit))[:, None]
    return unit


def _magnitude(block: Block, _: None) -> float:
    return float(max(block.X.max(), -block.X.min()))


def _labels(block: Block, _: None) -> Array:
    y = np.asarray(block.y)
    if y.shape[1:] not in ((), (1,)):
        raise InputError(f"y has {y.shape[1]} columns, but a row can have only one class")
    try:
        return np.unique(y)
    except TypeError:
        row = next((i for i, label in enumerate(y.flat) if not isinstance(label, str)), 0)
        raise InputError(
            f"y must hold only text or only numbers, but is {y.flat[row]!r} at row "
            f"{block.start + row}"
        ) from None


def _union(parts: list[Array]) -> Array:
    return np.unique(np.concatenate(parts))
