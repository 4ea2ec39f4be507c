"""What Soft-Impute and Hard-Impute share: reading the input, the fitted model, and its uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import dask.array as da
import numpy as np
from pydantic import Field
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sparsedist.arrays import Array, Matrix
from sparsedist.completion.biases import Center, Scale
from sparsedist.completion.entries import ACCEPTS
from sparsedist.completion.fetching import fetch_columns, fetch_rows
from sparsedist.completion.limits import refuse_large_factors, refuse_large_filling, refuse_repeats
from sparsedist.completion.low_rank import LowRank, Problem, Spectrum
from sparsedist.completion.moments import Moments
from sparsedist.completion.pairs import PairScorer, column_table, predict_pairs
from sparsedist.completion.scale_choice import is_in_doubt, scaling_helps
from sparsedist.completion.scaling import RowEffects, Scaling
from sparsedist.completion.scoring import Scorer, fill_gaps, recommend_items, recommender
from sparsedist.completion.selection import Leg, Start
from sparsedist.completion.solver import MAX_RANK, pose
from sparsedist.engine import Accepts, FitLoop, Rows, is_lazy, map_rows, open_rows
from sparsedist.engine.inputs import working_dtype
from sparsedist.engine.plan import MAX_BLOCK_BYTES
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting
from sparsedist.parameters import check_parameters

Rank: TypeAlias = Annotated[int, Field(ge=1, le=MAX_RANK)]
ListLength: TypeAlias = Annotated[int, Field(ge=1, le=100_000)]


class Completion(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """x[i, j] ≈ mean + column_bias[j] + column_scale[j] · (row_bias[i] + row_scale[i] · Z[i, j]),

    where Z = row_factors_ @ diag(singular_values_) @ components_.
    """

    accepts: ClassVar[Accepts] = ACCEPTS
    center: Center
    scale: Scale
    clip: bool
    warm_start: bool
    block_rows: int | None
    components_: Array
    row_factors_: Array

    @fitting
    def fit(self, X: Matrix, y: None = None) -> Self:
        """Learn from a sparse matrix's stored entries, or from a dense one's that are not NaN."""
        with self._open(X) as rows:
            return self._fit_rows(rows)

    def transform(self, X: Matrix) -> Matrix:
        """X as a dense array with its gaps filled. Its rows need not be those that were fitted."""
        X = self._matrix(X)
        dtype = working_dtype(X.dtype)
        row_bytes = X.shape[1] * dtype.itemsize
        if is_lazy(X):
            X = _split_chunks(X, max(1, 2 * MAX_BLOCK_BYTES // row_bytes))
        else:
            refuse_large_filling(X.shape[0] * row_bytes)
        cost = _seconds_per_entry(4 * self.rank_)
        return map_rows(
            fill_gaps,
            X,
            self.scorer(),
            ACCEPTS,
            seconds_per_entry=cost,
            dtype=dtype,
            width=X.shape[1],
        )

    def recommend(self: Any, X: Matrix, n: ListLength = 10) -> tuple[Matrix, Matrix]:
        """For each row of X, the n unobserved columns with the highest predictions, and those.

        Both results are (n_rows, n), best first. A row with fewer than n gaps ends in columns of −1
        with scores of −∞. A row with no entries is ranked by the biases.
        """
        check_parameters(Completion.recommend, {"self": self, "X": None, "n": n})
        X = self._matrix(X)
        model = recommender(self.scorer(), int(n))
        cost = _seconds_per_entry(4 * self.rank_ + X.shape[1] // 10)
        both = map_rows(
            recommend_items,
            X,
            model,
            ACCEPTS,
            seconds_per_entry=cost,
            dtype=np.float64,
            width=2 * n,
        )
        return both[:, :n].astype(np.int64), both[:, n:].astype(working_dtype(X.dtype))

    def predict_entries(self, rows: Matrix, columns: Matrix) -> Matrix:
        """Predictions for pairs of positions in the fitted matrix.

        −1 stands for an unknown row or column, and gives a prediction from the biases.
        """
        check_is_fitted(self)
        right = np.multiply(self.components_.T, self.singular_values_, order="C")
        effects = RowEffects(self.row_bias_, self.row_scale_)
        scorer = PairScorer(self.row_factors_, effects, right, self._column_table())
        return predict_pairs(rows, columns, scorer)

    def scorer(self) -> Scorer:
        """All that it takes to fold in rows: the model without its row factors."""
        right, counts = self.components_.T, self.column_counts_
        return Scorer.of(self._scaling(), right, counts, self.fold_in_, self._column_table())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _planned_rank(self) -> int:
        raise NotImplementedError

    def _solve(self, problem: Problem, start: Start | None) -> None:
        """Find the solution, and `_store` it."""
        raise NotImplementedError

    def _matrix(self, X: Any, *, reset: bool = False) -> Matrix:
        refuse_repeats(X)
        return super()._matrix(X, reset=reset)

    @contextmanager
    def _open(self, X: Matrix) -> Iterator[Rows]:
        names, rank = getattr(self, "feature_names_in_", None), self._planned_rank()
        X, cost = self._matrix(X, reset=True), _seconds_per_entry(rank)
        refuse_large_factors(X.shape, rank)
        if self._continues():
            self._check_columns_were_appended(names)
        with open_rows(X, self.accepts, seconds_per_entry=cost, block_rows=self.block_rows) as rows:
            yield rows

    def _fit_rows(self, rows: Rows) -> Self:
        with self._loop(rows, continues=self._continues()) as loop:
            problem, moments = self._pose(loop, rows)
            self._solve(problem, self._start(problem) if self._continues() else None)
        self._store_scaling(problem.scaling, moments)
        return self

    def _pose(self, loop: FitLoop, rows: Rows) -> tuple[Problem, Moments]:
        """The problem. Where it is unclear if "auto" should scale, held-out entries decide."""
        problem, moments = pose(loop, rows, self.center, self.scale)
        if self.scale != "auto" or not self._searches() or not is_in_doubt(problem):
            return problem, moments
        plain = pose(loop, rows, self.center, None)[0]
        if self._continues():
            scales = self._scaling().scales_columns
        else:
            scales = scaling_helps(problem, plain)
        return problem if scales else plain, moments

    def _searches(self) -> bool:
        """Whether the fit tries several λs on held-out entries."""
        return True

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "components_")

    def _check_columns_were_appended(self, names: Array | None) -> None:
        known, now = self.components_.shape[1], getattr(self, "feature_names_in_", None)
        renamed = names is not None and now is not None and list(now[:known]) != list(names)
        if renamed or self.n_features_in_ < known:
            raise InputError(
                f"a warm start needs the model's {known} features first, in their order; "
                f"X has {self.n_features_in_}{' under other names' if renamed else ''}"
            )

    def _start(self, problem: Problem) -> Start:
        """The fitted model in the problem's unit, with zeros for the columns added since."""
        right = np.zeros((len(problem.counts), self.rank_), np.float32)
        right[: self.components_.shape[1]] = self.components_.T
        unit, gains = problem.scaling.unit, self.fold_in_["gains"]
        spectrum = Spectrum(self.singular_values_ / gains / unit, problem.shards.place(right))
        return Start(self.alpha_ / unit, self.max_rank_, spectrum)

    def _store(
        self, problem: Problem, Z: LowRank, prior: Array, ridge: float, gains: Array
    ) -> None:
        """Keep Z with its singular values times `gains`.

        A new row's coefficient on component k has the variance `prior[k]`, against noise of
        variance `ridge`, and is then multiplied by `gains[k]`.
        """
        Z, unit = Z.trimmed(), problem.scaling.unit
        order = np.argsort(-np.abs(Z.values * gains), kind="stable")
        turn = (Z.turn / Z.values * np.where(gains < 0, -1, 1))[:, order]
        left, (self.row_bias_, self.row_scale_) = fetch_rows(problem, Z.left, turn)
        self.rank_, self.row_factors_ = Z.rank, left
        self.singular_values_: Array = np.abs(Z.values * gains * unit)[order].astype(left.dtype)
        self.components_ = fetch_columns(problem, Z.right._replace(turn=Z.right.turn[:, order]))
        self.column_counts_ = problem.counts.astype(np.int64)
        self.fold_in_: dict[str, Any] = {
            "prior": prior[order],
            "ridge": ridge,
            "gains": np.where(gains == 0, 1e-30, gains)[order],
            "unit": unit,
            "row_ridge": problem.scaling.row_ridge,
            "scale_rows": problem.scaling.scale_rows,
        }

    def _store_scaling(self, scaling: Scaling, moments: Moments) -> None:
        self.mean_, self.column_scale_ = scaling.mean, scaling.column_scale
        self.column_bias_ = scaling.column_offset - scaling.mean
        # Columns in units of their own have ranges of their own; ratings share one.
        own = (moments.counts > 0) & scaling.scales_columns
        self.data_min_ = np.where(own, moments.lowest, moments.lowest.min())
        self.data_max_ = np.where(own, moments.highest, moments.highest.max())

    def _store_search(self, found: Leg | None, unit: float, alpha: float, cap: int) -> None:
        """Record the λ and cap of the fit, and the search on held-out entries that chose them."""
        self.alpha_, self.max_rank_ = alpha, cap
        self.held_out_rmse_ = found.best.errors.rmse if found else None
        self.path_ = [
            {
                "alpha": float(point.alpha * unit),
                "max_rank": point.cap,
                "rank": point.rank,
                "objective": float(point.objective * unit**2),
                "rmse": point.errors.rmse,
            }
            for point in (found.points if found else ())
        ]

    def _scaling(self) -> Scaling:
        offset, rest = self.mean_ + self.column_bias_, Scaling._fields[3:]
        return Scaling(
            self.mean_, offset, self.column_scale_, *(self.fold_in_[key] for key in rest)
        )

    def _column_table(self) -> Array:
        limits = (self.data_min_, self.data_max_) if self.clip else None
        return column_table(self._scaling(), limits)


def _seconds_per_entry(rank: int) -> float:
    return (6 + rank / 6) * 1e-9


def _split_chunks(X: da.Array, most_rows: int) -> da.Array:
    """X with no chunk above `most_rows`. Chunks are only cut, which sparse ones allow."""
    cut = [min(most_rows, size - at) for size in X.chunks[0] for at in range(0, size, most_rows)]
    return X if max(X.chunks[0]) <= most_rows else X.rechunk({0: tuple(cut)}, method="tasks")
