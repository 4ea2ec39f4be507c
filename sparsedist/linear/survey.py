"""One quick look at the data before learning: labels, typical rows, and whether it is sorted."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array, Csr, Matrix
from sparsedist.engine import Block, Rows
from sparsedist.errors import InputError
from sparsedist.linear.copies import FEWEST_DISTINCT, Sample, count_copies, sample_of
from sparsedist.linear.hands import Cut, copy_out
from sparsedist.linear.scaling import columns_to_measure

MOST_CLASSES = 1000
_SAMPLE_ROWS, _LEAST_BLOCK_SAMPLE = 2048, 256
_SKETCH_WIDTH = 32
# Blocks are alike if they explain less than this share of the variance of labels and features.
_MOST_EXPLAINED = 0.02
# Blocks this few are never taken for alike: mixing them costs next to nothing.
_FEW_BLOCKS = 4


class Questions(NamedTuple):
    classify: bool
    unit: float | None  # of the features, if they are to be scaled
    copies: bool  # whether to look for them


class Survey(NamedTuple):
    classes: Array | None
    target_mean: float
    target_variance: float
    target_sample: Array
    weighted_rows: int  # those whose weight is not zero
    entries_per_row: float
    square_per_row: float  # the mean of ‖x‖²
    blocks_alike: bool
    unit: float
    measured: Array  # the columns that need a scale of their own
    copies: float  # how often each row has been given

    def with_declared(self, declared: Any) -> "Survey":
        classes = checked_classes(np.asarray(declared))
        assert self.classes is not None
        if strangers := set(self.classes.tolist()) - set(classes.tolist()):
            raise InputError(f"y holds {min(strangers)!r}, which is not among classes")
        return self._replace(classes=classes)


class _Spread(NamedTuple):
    """The mean and variance of some quantities over the rows of a block."""

    mean: Array
    variance: Array


class _Look(NamedTuple):
    weight: float
    weighted_rows: int
    classes: Array | None
    target: _Spread  # of y, or of each class's indicator
    target_sample: Array
    sketch: _Spread
    entries_per_row: float
    square_per_row: float
    repeated: Sample | None


def survey(rows: Rows, questions: Questions) -> Survey:
    classify, unit, _ = questions
    sample_rows = max(_SAMPLE_ROWS // rows.n_blocks, _LEAST_BLOCK_SAMPLE)
    looks, measured = rows.sum(_look, (questions, sample_rows, rows.n_rows), combine=_joined)
    samples = [look.repeated for look in looks if look.repeated]
    shares = np.array([look.weight for look in looks]) / rows.total_weight
    classes, targets = None, [look.target for look in looks]
    if classify:
        classes = checked_classes(np.concatenate([look.classes for look in looks]))
        targets = [_for_all_classes(look, classes) for look in looks]
    target, target_explained = _pool(targets, shares)
    _, sketch_explained = _pool([look.sketch for look in looks], shares)
    return Survey(
        classes,
        float(target.mean[0]),
        float(target.variance[0]),
        np.concatenate([look.target_sample for look in looks]),
        sum(look.weighted_rows for look in looks),
        float(shares @ [look.entries_per_row for look in looks]),
        float(shares @ [look.square_per_row for look in looks]),
        rows.n_blocks > _FEW_BLOCKS and max(target_explained, sketch_explained) < _MOST_EXPLAINED,
        unit or 1.0,
        measured,
        count_copies(samples, rows.n_rows) if samples else 1.0,
    )


def checked_classes(labels: Array) -> Array:
    """The distinct labels in order, if they can be classes."""
    try:
        # Asking for counts makes NumPy sort, which for numbers is much faster than its hashing.
        numeric = labels.dtype.kind in "biuf"
        classes = np.unique_counts(labels).values if numeric else np.unique(labels)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"Unknown label type: y mixes {kinds}; is a label missing?") from None
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        raise InputError(f"Unknown label type: y holds objects such as {classes[0]!r}")
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        raise InputError(
            f"Unknown label type: y is continuous (it holds {fractions[0]:g}), which is a task "
            "for SparseLinearRegressor"
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has over {MOST_CLASSES} classes: is it an id, or a quantity?")
    return classes


def _look(block: Block, options: tuple[Questions, int, int]) -> tuple[list[_Look], Array]:
    """The block's look, unless it has no weight, and the columns that it needs measured."""
    (classify, unit, copies), sample_rows, all_rows = options
    measured = np.empty(0, np.int32)
    assert block.y is not None
    y, weight, n_rows = block.y, block.weight, len(block.y)
    if (total := n_rows if weight is None else float(weight.sum())) == 0:
        return [], measured
    sample = Cut(0, min(n_rows, sample_rows), 0).rows(n_rows)
    if classify:
        classes, target_sample = checked_classes(y), np.empty(0)
        if len(classes) == 2 and weight is None:
            counts = np.array([np.count_nonzero(y == label) for label in classes])
        else:
            counts = np.bincount(np.searchsorted(classes, y), weight)
        target = _Spread(counts / total, counts / total * (1 - counts / total))
    else:
        classes, values = None, _numbers(y, block.start)
        mean = np.average(values, weights=weight, keepdims=True)
        target = _Spread(mean, np.average((values - mean) ** 2, weights=weight, keepdims=True))
        target_sample = values[sample]
    sketch, values = _sketch(copy_out(block, sample).X)
    look = _Look(
        total,
        n_rows if weight is None else int(np.count_nonzero(weight)),
        classes,
        target,
        target_sample,
        _Spread(sketch.mean(axis=0), sketch.var(axis=0)),
        np.count_nonzero(values) / len(sketch),
        float(values @ values) / len(sketch),
        sample_of(block, all_rows) if copies and all_rows > FEWEST_DISTINCT else None,
    )
    return [look], measured if unit is None else columns_to_measure(block, unit)


def _joined(parts: list[tuple[list[_Look], Array]]) -> tuple[list[_Look], Array]:
    looks, columns = zip(*parts, strict=True)
    return list(chain(*looks)), np.unique_counts(np.concatenate(columns)).values


def _sketch(X: Matrix) -> tuple[Array, Array]:
    """The rows with their columns folded into a few, and all their values."""
    if not isinstance(X, Csr):
        dense = np.pad(X.astype(np.float64), [(0, 0), (0, -X.shape[1] % _SKETCH_WIDTH)])
        return dense.reshape(len(X), -1, _SKETCH_WIDTH).sum(axis=1), dense.ravel()
    values, size = X.data.astype(np.float64), X.shape[0] * _SKETCH_WIDTH
    cells = np.repeat(np.arange(0, size, _SKETCH_WIDTH), np.diff(X.indptr))
    folded = np.bincount(cells + X.indices % _SKETCH_WIDTH, values, size)
    return folded.reshape(-1, _SKETCH_WIDTH), values


def _numbers(y: Array, start: int) -> Array:
    try:
        values = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"a regressor needs numbers for y: {error}") from None
    if not (finite := np.isfinite(values)).all():
        raise InputError(f"y must not be NaN or infinite, but is at row {start + finite.argmin()}")
    return values


def _for_all_classes(look: _Look, classes: Array) -> _Spread:
    assert look.classes is not None
    spread = np.zeros((2, len(classes)))
    spread[:, np.searchsorted(classes, look.classes)] = look.target
    return _Spread(*spread)


def _pool(parts: list[_Spread], shares: Array) -> tuple[_Spread, float]:
    """The spread over all blocks, and the largest share of a variance that lies between blocks."""
    means, variances = (np.array(field) for field in zip(*parts, strict=True))
    mean = shares @ means
    between = shares @ (means - mean) ** 2
    variance = between + shares @ variances
    varies = variance > 1e-24 * mean**2
    return _Spread(mean, variance), float(np.max(between[varies] / variance[varies], initial=0))
