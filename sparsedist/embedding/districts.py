"""The coarse level of the index: Voronoi districts, and which of them a query must visit."""

import math
from typing import NamedTuple

import numpy as np

from sparsedist.arrays import Array
from sparsedist.embedding.centres import even_centres
from sparsedist.embedding.points import Points, Source, runs, select, stable_order, stack
from sparsedist.kernels.kmeans import nearest_centre

_ROOTS_A_DISTRICT = 28
# A district should fit in a part several times over.
_DISTRICT_BYTES = 16 * 2**20
_FEWEST_ROWS = 4096
# The driver holds the sample, so that of a large data set is thinner.
_SAMPLES_A_DISTRICT, _SAMPLE_BYTES = (8, 64), 32 * 2**20
_CHUNK_ROWS = 2048
# Rounding may put a point this far, relative to the centres' separation, over a border.
ROUNDING = 1e-5


class Districts(NamedTuple):
    """Each class is divided on its own. Districts are sorted by class, and then by location."""

    centres: Array
    classes: Array


class Queries(NamedTuple):
    """Points in search of neighbours, sorted by district."""

    X: Array
    keys: Array
    homes: Array  # their districts


class Visits(NamedTuple):
    """Query `rows[i]` must search `districts[i]`, from whose border it is `gaps[i]` away."""

    districts: Array
    rows: Array
    gaps: Array

    def sorted(self) -> "Visits":
        return select(self, stable_order(self.districts))


def plan_districts(source: Source, rng: np.random.Generator) -> Districts:
    """Districts of a few times √n points, so that both levels of the index grow as √n."""
    row_bytes = source.rows.n_bytes / source.rows.n_rows
    size = max(_FEWEST_ROWS, _ROOTS_A_DISTRICT * math.sqrt(source.n_points))
    count = math.ceil(source.n_points / min(size, _DISTRICT_BYTES / row_bytes))
    each = int(np.clip(_SAMPLE_BYTES / row_bytes / count, *_SAMPLES_A_DISTRICT))
    centres = [np.zeros((1, source.rows.n_features), source.rows.dtype)] * source.n_classes
    if count > 1:
        sample = source.sample(count * each, rng)
        sample = select(sample, stable_order(sample.classes))
        for label, members in runs(sample.classes):
            X = sample.X[members]
            if len(X) >= 2 * each:
                centres[label] = _by_location(even_centres(X, len(X) // each, rng))
    classes = np.repeat(np.arange(source.n_classes), list(map(len, centres)))
    return Districts(np.concatenate(centres), classes)


def locate(points: Points, districts: Districts) -> Array:
    """The district of each point."""
    homes = np.searchsorted(districts.classes, points.classes)
    divided = np.flatnonzero(np.bincount(districts.classes) > 1)
    for label in divided:
        members = points.classes == label
        X = points.X if members.all() else points.X[members]
        homes[members] += nearest_centre(X, districts.centres[districts.classes == label])[0]
    return homes


def border_gaps(X: Array, home: int, targets: Array, districts: Districts) -> Array:
    """(targets, rows): how far each x is from the plane halfway between its centre and a target's.

    No point of the target district can be nearer to x than that. Rounding may make it negative.
    """
    centre = districts.centres[home]
    towards = districts.centres[targets] - centre
    separations = np.linalg.norm(towards, axis=1, keepdims=True)
    towards /= np.where(separations > 0, separations, 1)
    # Centring X would double the cost, so allow for the rounding of its products instead.
    rounding = 4 * np.finfo(X.dtype).eps * np.linalg.norm(centre) + ROUNDING * separations
    gaps: Array = towards @ X.T
    np.subtract(separations / 2 + (towards @ centre)[:, None] - rounding, gaps, out=gaps)
    return gaps


def route(
    queries: Queries, reaches: Array, targets: Array, districts: Districts, *, skip_home: bool
) -> Visits:
    """The visits, sorted by district, to those of `targets` within each query's reach."""
    visits = [Visits(targets[:0], targets[:0], np.empty(0, queries.X.dtype))]
    classes = districts.classes[targets]
    for home, rows in runs(queries.homes):
        peers = targets[(classes == districts.classes[home]) & ~(skip_home & (targets == home))]
        if len(peers):
            gaps = border_gaps(queries.X[rows], home, peers, districts)
            near = np.flatnonzero(gaps < reaches[rows])
            peer, row = np.divmod(near, gaps.shape[1])
            visits.append(Visits(peers[peer], rows.start + row, gaps.take(near).clip(min=0)))
    return stack(visits).sorted()


def within_reach(queries: Queries, reaches: Array, holds: Array, districts: Districts) -> Array:
    """(parts, queries): whether the query can reach any district that the part `holds`."""
    reached = np.empty((len(holds), len(reaches)), bool)
    for home, span in runs(queries.homes):
        peers = np.flatnonzero(districts.classes == districts.classes[home])
        held = holds[:, peers].astype(np.float32)
        for start in range(span.start, span.stop, _CHUNK_ROWS):
            rows = slice(start, min(start + _CHUNK_ROWS, span.stop))
            near = border_gaps(queries.X[rows], home, peers, districts) < reaches[rows]
            reached[:, rows] = held @ near.astype(np.float32) > 0
    return reached


def _by_location(centres: Array) -> Array:
    """Halve the centres across their longest axis, again and again, so that runs are compact."""
    if len(centres) <= 2:
        return centres
    centred = centres - centres.mean(axis=0)
    along = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
    halves = np.array_split(centres[np.argsort(along)], 2)
    return np.concatenate([_by_location(half) for half in halves])
