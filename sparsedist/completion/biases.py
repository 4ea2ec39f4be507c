"""Fit the biases and scales of a `Scaling` to the observed entries."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.completion.moments import Moments, column_moments, column_sums, merge_moments
from sparsedist.completion.observed import Entries, HoldOut, Observed
from sparsedist.completion.scaling import Scaling, row_effects
from sparsedist.completion.sparse_products import inner
from sparsedist.engine import Rows

Center: TypeAlias = Literal["auto", "biases", "columns", "mean"] | None
Scale: TypeAlias = Literal["auto", "columns", "rows", "both"] | None

_MOST_BIAS_ROUNDS = 8
_SETTLED = 0.01
_LARGEST_RIDGE = 1e9


class _Leftover(NamedTuple):
    """What remains once the biases are taken out, in the scaling's unit."""

    column_sums: Array
    squares: float
    row_bias_sum: float
    row_bias_squares: float
    row_freedom: float  # the effective number of row biases


def fit_scaling(
    rows: Rows, hold_out: HoldOut | None, center: Center, scale: Scale | Literal["relative"]
) -> tuple[Scaling, Moments]:
    """The scaling, and the moments of the raw entries that it was fitted to.

    "relative" is what "auto" may choose: columns scaled to the spread of a typical one.
    """
    by_column = center not in ("mean", None)
    raw = Observed(rows, hold_out, keep=by_column)
    moments = raw.sum(_moments, rows.n_features, merge_moments)
    n_entries = max(moments.counts.sum(), 1)
    mean = 0.0 if center is None else float(moments.counts @ moments.means / n_entries)
    offset = np.full(rows.n_features, mean)
    if by_column:
        offset = np.where(moments.counts > 0, moments.means, mean)
    squares = moments.squares_about(offset)
    column_scale = np.ones(rows.n_features)
    if scale == "auto" and by_column and _units_differ(moments):
        scale = "relative"
    if scale in ("columns", "both", "relative"):
        column_scale, typical = _column_scales(squares, moments.counts - by_column)
        # Scaling that nobody asked for must leave λ in the units of the data.
        column_scale *= 1 if scale == "relative" else typical
    if by_column:
        column_scale[_is_constant(moments, rows.n_rows)] = 0
    varying = column_scale > 0
    unit = np.sqrt(np.sum(squares[varying] / column_scale[varying] ** 2) / n_entries)
    unit = unit or np.sqrt(moments.squares_about(mean).sum() / n_entries) or 1.0
    scaling = Scaling(mean, offset, column_scale, float(unit))
    if center == "biases" or (center == "auto" and not _is_narrow(rows, n_entries)):
        scaling = scaling._replace(row_ridge=2.0)
    if by_column and moments.counts.any():
        scaling = _fit_biases(raw, scaling, moments.counts)
    return scaling._replace(scale_rows=scale in ("rows", "both")), moments


def _is_narrow(rows: Rows, n_entries: float) -> bool:
    """Whether rows have few entries and columns many, as in most tables.

    A bias fitted ahead of the factors would spend one of those few entries on the row's signal,
    while a true one shows as a component, which well-observed columns find at little cost.
    """
    in_a_row, in_a_column = n_entries / rows.n_rows, n_entries / rows.n_features
    return bool(in_a_row <= 50 and in_a_column >= max(100, rows.n_rows / 10))


def _is_constant(moments: Moments, n_rows: int) -> Array:
    """Columns with one value, and more entries than the few raters who may agree by chance."""
    enough = np.clip(n_rows // 4, 5, 30)
    constant: Array = (moments.lowest == moments.highest) & (moments.counts >= enough)
    return constant


def _units_differ(moments: Moments) -> bool:
    """Whether the columns' spreads differ by more than chance, or than tastes do in ratings."""
    usable = (moments.counts >= 4) & (moments.squares > 0)
    if not usable.any():
        return False
    counts = moments.counts[usable]
    log_spread = np.log(moments.squares[usable] / (counts - 1)) / 2
    excess = log_spread - np.quantile(log_spread, 0.5, weights=counts, method="inverted_cdf")
    chance = 3 / np.sqrt(counts)
    many_are_off = counts[np.abs(excess) - chance > np.log(2)].sum() > 0.005 * counts.sum()
    # Raters may nearly all agree on an item, so a lone narrow column has to be far narrower.
    one_is_far_off = (excess - chance > np.log(4)) | (excess + chance < -np.log(50))
    return bool(many_are_off or one_is_far_off.any())


def _column_scales(squares: Array, freedom: Array) -> tuple[Array, float]:
    """Each column's spread as a multiple of the typical one, and the typical one.

    A multiple is drawn towards 1 as far as the column's count leaves it in doubt.
    """
    usable = (freedom > 0) & (squares > 0)
    if not usable.any():
        return np.ones(len(squares)), 1.0
    log_spread = np.log(squares[usable] / freedom[usable]) / 2
    doubt, typical = 0.5 / freedom[usable], np.average(log_spread, weights=freedom[usable])
    between = max(float(np.mean((log_spread - typical) ** 2 - doubt)), 0)
    # A few equal entries may be chance; more of them make a constant column.
    scales = np.where(freedom >= 4, 0.0, 1.0)
    scales[usable] = np.exp((log_spread - typical) * between / (between + doubt))
    return scales, float(np.exp(typical))


def _fit_biases(raw: Observed, scaling: Scaling, counts: Array) -> Scaling:
    """Alternate between the biases of rows and of columns, both taken as random effects.

    Each is shrunk by noise variance / bias variance, and the variances are estimated along the
    way, so a row or column with few entries gets a small bias and there is nothing to tune.
    """
    seen, n_entries = counts > 0, counts.sum()
    trust = seen.astype(float)  # the share of its own estimate that a column keeps
    between = float(np.var(scaling.column_offset[seen]))
    scale, ridge = scaling.column_scale * scaling.unit, scaling.row_ridge
    for _ in range(_MOST_BIAS_ROUNDS):
        left, last = raw.sum(_leftover, scaling), scaling
        noise = left.squares / max(n_entries - left.row_freedom - trust.sum(), n_entries / 10)
        # What all rows' biases have in common belongs to the columns.
        common = left.row_bias_sum / (left.row_freedom or 1)
        own = scaling.column_offset + scale * (left.column_sums / np.maximum(counts, 1) + common)
        doubt = between + noise * scale**2 / np.maximum(counts, 1)
        trust = seen * np.divide(between, doubt, out=np.ones(len(doubt)), where=doubt > 0)
        mean = float(np.average(own, weights=trust if trust.any() else counts))
        bias = trust * (own - mean)
        between = bias @ bias / trust.sum() if trust.any() else 0.0
        if left.row_freedom:
            among_rows = left.row_bias_squares / left.row_freedom
            ridge = noise / among_rows if noise < _LARGEST_RIDGE * among_rows else _LARGEST_RIDGE
        scaling = scaling._replace(mean=mean, column_offset=mean + bias, row_ridge=float(ridge))
        moved = np.abs(scaling.column_offset - last.column_offset)
        still = np.all(moved <= _SETTLED * np.sqrt(noise) * scale)
        if still and np.isclose(ridge, last.row_ridge, rtol=_SETTLED, atol=0):
            break
    # Where biases explain everything, what is left is rounding, and must not be magnified.
    return scaling._replace(unit=scaling.unit * max(float(np.sqrt(left.squares / n_entries)), 1e-3))


def _moments(entries: Entries, n_columns: int) -> Moments:
    return column_moments(entries.learnt, entries.columns, n_columns)


def _leftover(entries: Entries, scaling: Scaling) -> _Leftover:
    z, effects = row_effects(entries.learnt, scaling.at(entries.columns))
    bias, counts = effects.bias / scaling.unit, np.diff(z.indptr)
    freedom = np.sum(counts[counts > 0] / (counts[counts > 0] + scaling.row_ridge))
    sums = np.zeros(len(scaling.column_offset))
    sums[entries.columns] = column_sums(z)
    squares = inner(*read_only((z.data, z.data)))
    return _Leftover(sums, squares, bias.sum(), float(bias @ bias), freedom)
