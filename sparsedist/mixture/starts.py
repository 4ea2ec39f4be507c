"""First mixtures: from k-means on a sample, from given parameters, or from responsibilities."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.engine import Block, Rows
from sparsedist.errors import InputError
from sparsedist.kernels.kmeans import kmeans, spread_centres
from sparsedist.mixture.covariance import Form, precisions_of, whitening_factors
from sparsedist.mixture.floor import Floor
from sparsedist.mixture.model import Mixture, Statistics, maximise

InitMethod = Literal["kmeans", "k-means++", "random", "random_from_data"]
_KMEANS_ITERATIONS = 20
SEEDING_ROWS = 8192
_PIECE_ROWS = 2048
# The centres, in the data's precision, and the shape of the second moments if they are wanted.
Grouping = tuple[Array, tuple[int, ...] | None]


class Given(NamedTuple):
    """Starting parameters from the user, in EM's layout. Any may be absent."""

    weights: Array | None
    means: Array | None
    covariances: Array | None


def check_given(
    weights: object, means: object, precisions: object, form: Form, k: int, d: int
) -> Given:
    """The `*_init` parameters, checked against k components and d features."""
    layout = form.pick(np.broadcast_to(0, form.shape(k, d))).shape
    given_weights = _array(weights, "weights_init", (k,))
    if given_weights is not None and (min(given_weights) < 0 or abs(sum(given_weights) - 1) > 1e-6):
        raise InputError("weights_init must not be negative, and must add up to 1")
    covariances = None
    if (given := _array(precisions, "precisions_init", layout)) is not None:
        each = form.expand(given, k, d)
        try:
            if form.dense and abs(each - each.transpose(0, 2, 1)).max() > 1e-5 * abs(each).max():
                raise np.linalg.LinAlgError
            covariances = precisions_of(whitening_factors(each))
        except np.linalg.LinAlgError:
            raise InputError("precisions_init must be symmetric and positive definite") from None
    return Given(given_weights, _array(means, "means_init", (k, d)), covariances)


def draw_sample(rows: Rows, size: int, rng: np.random.Generator) -> Block:
    """Up to `size` rows that have weight, from the whole data set."""
    sample = rows.sample(size, rng)
    if sample.weight is None or sample.weight.all():
        return sample
    n_weighted = rows.sum(count_weighted)
    draw = min(1.0, size / n_weighted), int(rng.integers(2**63))
    return rows.take(np.concatenate(rows.collect(_draw_weighted, draw)))


def refuse_empty_columns(rows: Rows) -> None:
    if rows.has_nan and not (counts := rows.sum(_count_observed)).all():
        raise InputError(f"column {np.argmin(counts)} of X has no values: every one is NaN")


def choose_centres(
    sample: Block, n_centres: int, method: InitMethod, rng: np.random.Generator, n_strays: int = 0
) -> Array:
    """Centres by `method`. The last `n_strays` rows are rare, and must not be overlooked."""
    X, n_common = filled(sample), len(sample.X) - n_strays
    if method in ("random", "random_from_data"):
        return X[rng.choice(len(X), n_centres, replace=len(X) < n_centres)]
    # Seeding makes a pass for each centre, so it gets fewer rows.
    stride = max(1, n_common // max(SEEDING_ROWS, 32 * n_centres))
    chosen = np.r_[rng.permutation(n_common)[::stride], n_common : len(X)]
    weight = np.where(chosen < n_common, stride, 1.0)
    weight *= 1 if sample.weight is None else sample.weight[chosen]
    centres = spread_centres(X[chosen], n_centres, rng, weight)
    return kmeans(X, centres, _KMEANS_ITERATIONS, sample.weight) if method == "kmeans" else centres


def filled(block: Block, means: Array | None = None) -> Array:
    """The rows with `means`, or their own column means, in place of gaps."""
    if not block.has_nan:
        return np.asarray(block.X)
    return np.where(np.isnan(block.X), column_means(block.X) if means is None else means, block.X)


def from_groups(
    gather: Callable[[Grouping], Statistics], centres: Array, form: Form, floor: Floor
) -> Mixture:
    """One pass finds the groups' means, and a second their covariances about those means."""
    sums = gather((centres, None))
    if not sums.counts.any():
        raise InputError("the responsibilities are zero for every row")
    shifts = sums.first / np.where(sums.counts > 0, sums.counts, 1)[:, None]
    centres = (centres + shifts).astype(centres.dtype)
    return maximise(gather((centres, form.shape(*centres.shape))), centres, form, floor)


def group_statistics(block: Block, grouping: Grouping) -> Statistics:
    """Sums for the responsibilities or labels in `block.y`. A gap counts as the centre's value."""
    (centres, shape), groups = grouping, _checked_groups(block, len(grouping[0]))
    counts, first, second = np.zeros(len(centres)), np.zeros(centres.shape), np.zeros(shape or 0)
    for k, centre in enumerate(centres):
        shares = groups == k if groups.ndim == 1 else groups[:, k]
        shares = shares * (1.0 if block.weight is None else block.weight)
        members = np.flatnonzero(shares)
        # A piece at a time stays in the cache, and keeps sums in the data's precision short.
        for at in range(0, len(members), _PIECE_ROWS):
            rows = members[at : at + _PIECE_ROWS]
            deviations, unit = block.X[rows] - centre, float(shares[rows].max())
            if block.has_nan:
                np.nan_to_num(deviations, copy=False)
            roots = np.sqrt(shares[rows] / unit).astype(deviations.dtype)
            deviations *= roots[:, None]
            counts[k] += shares[rows].sum(dtype=np.float64)
            first[k] += np.float64(unit) * (roots @ deviations)
            if second.ndim == 3:
                second[k % len(second)] += np.float64(unit) * (deviations.T @ deviations)
            elif second.ndim == 2:
                second[k] += np.float64(unit) * np.einsum("ij,ij->j", deviations, deviations)
    return Statistics(0.0, counts, first, second)


def count_weighted(block: Block, _: None) -> int:
    return len(block.X) if block.weight is None else int(np.count_nonzero(block.weight))


def column_means(X: Array) -> Array:
    observed = np.maximum(1, (~np.isnan(X)).sum(axis=0))
    return np.asarray(np.nansum(X, axis=0, dtype=np.float64) / observed, X.dtype)


def _checked_groups(block: Block, n_components: int) -> Array:
    groups = np.asarray(block.y)
    if groups.dtype.kind not in "biuf" or groups.shape[1:] not in ((), (n_components,)):
        raise InputError(f"responsibilities must be numbers, with {n_components} columns or none")
    valid = np.isin(groups, range(n_components)) if groups.ndim == 1 else (groups >= 0).all(axis=1)
    if not valid.all():
        rule = f"labels from 0 to {n_components - 1}" if groups.ndim == 1 else "zero or more"
        row = block.start + int(np.argmin(valid))
        raise InputError(f"responsibilities must be {rule}, unlike those of row {row}")
    return groups


def _array(value: object, name: str, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, of shape {shape}") from None
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite and of shape {shape}; its shape is {array.shape}")
    return array


def _count_observed(block: Block, _: None) -> Array:
    return np.asarray((~np.isnan(block.X)).sum(axis=0))


def _draw_weighted(block: Block, draw: tuple[float, int]) -> Array:
    share, seed = draw
    weighted = block.start + np.flatnonzero(np.asarray(block.weight))
    return weighted[np.random.default_rng([seed, block.start]).random(len(weighted)) < share]
