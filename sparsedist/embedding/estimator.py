"""Neighborhood Preserving Embedding as a scikit-learn transformer."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from sparsedist.arrays import Array, Matrix
from sparsedist.embedding import projection
from sparsedist.embedding.anchors import sum_anchor_residuals
from sparsedist.embedding.embed import embed
from sparsedist.embedding.plan import (
    SECONDS_PER_ENTRY,
    Method,
    NeighborCount,
    check_memory,
    check_wanted,
    plan_search,
)
from sparsedist.embedding.points import Metric, Source, Space
from sparsedist.embedding.residuals import Residuals, sum_residuals
from sparsedist.embedding.twins import without_twins
from sparsedist.engine import FitLoop, map_rows, open_rows
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting
from sparsedist.parameters import Count, Fraction, NonNegative, Positive, Seed, Url

_HIDDEN_DIRECTIONS = (
    ": rows or columns repeat others or are constant, or one is on a scale that drowns the rest, "
    "as a timestamp or a stand-in for missing values can be"
)


class NPE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """The linear projection in which each row is best rebuilt from its neighbours.

    He, Cai, Yan and Zhang (2005). With W the weights that rebuild each row from its neighbours,
    and M = (I − W)ᵀ(I − W), the components are the least solutions of XᵀMXa = λXᵀXa for the
    centred X. Repeated rows count once.

    Parameters
    ----------
    n_components : the dimensions to keep.
    n_neighbors : the neighbours of each row, or all that there are if fewer.
    radius : if given, the neighbours are all rows within this distance instead.
    supervised : take neighbours from the row's own class, given by `y`.
    neighbors : how to search; "auto" is exact up to 20,000 rows or 4 features.
    metric : with "cosine", rows are scaled to unit length in `fit` and in `transform`.
    target_recall : the share of true neighbours that an approximate search must find.
    n_anchors : rebuild only about this many rows, each from its exact neighbours among all.
    ridge : adds this share of its mean eigenvalue to the diagonal of XᵀMX. "auto" adds nothing
        when there are ten rows for each dimension of the data.
    block_rows : the rows that one task holds.
    checkpoint : a URL from which an interrupted fit resumes.

    Attributes
    ----------
    components_ : (n_components, n_features), unit rows.
    mean_ : (n_features,)
    eigenvalues_ : ascending; the share of each component's variance that neighbours leave over.
    recall_ : the share of true neighbours found, measured on a sample; 1 for an exact search.
    n_distinct_, n_rebuilt_ : the rows that are no repeats, and those rebuilt from neighbours.
    ridge_ : the ridge that was used.
    """

    def __init__(
        self,
        n_components: Count = 2,
        *,
        n_neighbors: NeighborCount = 12,
        radius: Positive | None = None,
        supervised: bool = False,
        neighbors: Method = "auto",
        metric: Metric = "euclidean",
        target_recall: Fraction = 0.98,
        n_anchors: Count | None = None,
        ridge: NonNegative | Literal["auto"] = "auto",
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.supervised = supervised
        self.neighbors = neighbors
        self.metric = metric
        self.target_recall = target_recall
        self.n_anchors = n_anchors
        self.ridge = ridge
        self.block_rows = block_rows
        self.checkpoint = checkpoint
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection. `y` holds the classes, and is used only if `supervised`."""
        X = self._matrix(X, reset=True)
        if self.supervised and y is None:
            raise InputError("supervised NPE requires y to be passed, but the target y is None")
        self._check_room(min(X.shape[0] - 1, X.shape[1]), X)
        projection.check_size(*X.shape)
        if self.n_anchors is None:
            check_memory(X)
        with (
            open_rows(
                X,
                self.accepts,
                seconds_per_entry=SECONDS_PER_ENTRY,
                y=y if self.supervised else None,
                block_rows=self.block_rows,
            ) as rows,
            self._loop(rows) as loop,
        ):
            source = without_twins(Source.of(rows, self.metric, supervised=self.supervised))
            spread = loop.once("spread", lambda: projection.measure_spread(source))
            self._check_room(len(spread.variances), X, _HIDDEN_DIRECTIONS)
            basis = spread.axes if projection.is_wide(source) else None
            residuals, self.recall_ = self._residuals(source, basis, loop)
            self._project(source, spread, residuals)
        return self

    def transform(self, X: Any) -> Matrix:
        """(X − mean_) @ components_ᵀ, for any rows."""
        X = self._matrix(X)
        return map_rows(
            embed,
            X,
            (Space(self.metric), self.mean_, self.components_),
            self.accepts._replace(scan=self.metric == "cosine"),
            seconds_per_entry=2e-10 + 1e-11 * len(self.components_),
            dtype=working_dtype(X.dtype),
            width=len(self.components_),
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.target_tags.required = self.supervised
        return tags

    def _check_room(self, rank: int, X: Matrix, hint: str = "") -> None:
        if self.n_components > rank:
            raise InputError(
                f"n_components={self.n_components}, but X (n_samples={X.shape[0]}, "
                f"n_features={X.shape[1]}) varies in at most {rank} directions{hint}"
            )

    def _residuals(
        self, source: Source, basis: Array | None, loop: FitLoop
    ) -> tuple[Residuals, float]:
        wanted = check_wanted(source, self.n_neighbors, self.radius, loop.rng("radius"))
        if self.n_anchors is not None and self.n_anchors < source.n_points:
            return sum_anchor_residuals(source, wanted, self.n_anchors, basis, loop), 1.0
        plan = plan_search(
            source, wanted, self.neighbors, self.target_recall, self.block_rows, loop.rng("index")
        )
        residuals = sum_residuals(plan, basis, loop)
        return residuals, plan.recall(residuals.hits)

    def _project(self, source: Source, spread: projection.Spread, residuals: Residuals) -> None:
        if residuals.n_rebuilt == 0:
            cause = "every class has one row" if self.radius is None else "the radius is too small"
            raise InputError(f"no row has a neighbour: {cause}")
        self.n_distinct_, self.n_rebuilt_ = source.n_points, residuals.n_rebuilt
        residual = residuals.scatter / residuals.n_rebuilt
        if not projection.is_wide(source):
            residual = spread.axes.T @ residual @ spread.axes
        automatic = projection.automatic_ridge(
            len(residual), residuals.n_rebuilt, supervised=self.supervised
        )
        self.ridge_ = automatic if self.ridge == "auto" else self.ridge
        self.eigenvalues_, components = projection.solve(
            spread, residual, self.n_components, self.ridge_
        )
        self.components_ = components.astype(source.rows.dtype)
        self.mean_ = np.ldexp(spread.mean, source.space.exponent).astype(source.rows.dtype)
