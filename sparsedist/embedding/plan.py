"""From a user's parameters to a layout and a search, refusing what would not end well."""

import math
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from dask.utils import format_bytes
from pydantic import Field
from sklearn.metrics.pairwise import euclidean_distances

from sparsedist.arrays import Matrix
from sparsedist.embedding.lists import MAX_NEIGHBORS, MAX_ROWS, Wanted
from sparsedist.embedding.parts import MOST_PARTS, Layout, lay_out
from sparsedist.embedding.points import Source
from sparsedist.embedding.recall import Audit, calibrate
from sparsedist.embedding.search import Search
from sparsedist.engine import Workers
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError

Method: TypeAlias = Literal["auto", "exact", "approximate"]
NeighborCount: TypeAlias = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS)]

# The cost of one pass before the shuffle. Low, because every block is cut once for every part.
SECONDS_PER_ENTRY = 4e-9
# Up to here, calibrating costs about as much as it could save.
_EXACT_ROWS, _EXACT_FEATURES = 20_000, 4
_BALL_SAMPLE_ROWS = 2000
_MOST_IN_A_MEAN_BALL = 1000
_EDGE_BYTES = 48  # with the copies that merging and sorting make


class Plan(NamedTuple):
    layout: Layout
    search: Search
    audit: Audit | None

    def recall(self, hits: int) -> float:
        """The share of the audited points' true neighbours that was found."""
        if self.audit is None or not len(self.audit.counts):
            return 1.0
        return hits / int(self.audit.counts.sum())


def check_memory(X: Matrix) -> None:
    """Refuse rows so many that a thread could not hold one of their parts and its visitors."""
    workers, n_bytes = Workers(), math.prod(X.shape) * working_dtype(X.dtype).itemsize
    room = MOST_PARTS * workers.memory() // (6 * workers.threads())
    if n_bytes > room:
        raise InputError(
            f"X is {X.shape[0]:,} × {X.shape[1]:,}, or {format_bytes(n_bytes)} as dense rows, but "
            f"the search has room for {format_bytes(room)}: reduce the features first, "
            "or use larger workers"
        )


def check_wanted(
    source: Source, n_neighbors: int | None, radius: float | None, rng: np.random.Generator
) -> Wanted:
    """What to search for. A radius that would make the graph explode is refused from a sample."""
    if source.rows.n_rows > MAX_ROWS:
        raise InputError(f"X has {source.rows.n_rows:,} rows, but the limit is {MAX_ROWS:,}")
    if radius is None:
        return Wanted(n_neighbors)
    wanted = Wanted(None, source.space.squared(radius))
    X, _, classes = source.sample(_BALL_SAMPLE_ROWS, rng)
    if len(X) > 1:
        squared = euclidean_distances(X - np.median(X, axis=0).astype(float), squared=True)
        pairs = np.count_nonzero((squared <= wanted.ball) & (classes == classes[:, None])) - len(X)
        mean = pairs / (len(X) * (len(X) - 1)) * (source.n_points - 1)
        room = source.rows.workers.memory() / _EDGE_BYTES / source.n_points
        if mean > (limit := min(_MOST_IN_A_MEAN_BALL, room)):
            raise InputError(
                f"radius={radius:g} would give each row about {mean:,.0f} neighbours, but the "
                f"limit here is {limit:,.0f}: choose a smaller radius, or n_neighbors"
            )
    return wanted


def plan_search(
    source: Source,
    wanted: Wanted,
    method: Method,
    target_recall: float,
    part_rows: int | None,
    rng: np.random.Generator,
) -> Plan:
    layout = lay_out(source, wanted, part_rows, rng)
    cheap = source.n_points <= _EXACT_ROWS or source.rows.n_features <= _EXACT_FEATURES
    if method == "exact" or (method == "auto" and cheap):
        return Plan(layout, Search(wanted), None)
    return Plan(layout, *calibrate(layout, wanted, target_recall, rng))
