"""What the two dictionary estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sparsedist.arrays import Array, Matrix
from sparsedist.dictionary.accelerated import lane_count, learn_accelerated
from sparsedist.dictionary.atoms import as_atoms
from sparsedist.dictionary.classic import Sweep, learn_classic, optimal_directions
from sparsedist.dictionary.constraints import structure_of
from sparsedist.dictionary.learning import Encoder, Settings, relative_loss
from sparsedist.dictionary.pool import Pool
from sparsedist.dictionary.statistics import Statistics, Totals
from sparsedist.dictionary.update import (
    damping_for,
    least_squares_step,
    normalised,
    replace_weak_atoms,
)
from sparsedist.engine import Accepts, Block, FitLoop, Rows, as_matrix, map_rows, open_rows
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError
from sparsedist.estimator import Estimator, fitting

# `partial_fit` weighs the past as this share of the signals seen, up to one batch.
_MEMORY = 0.05


class DictionaryEstimator(TransformerMixin, Estimator, ABC):  # type: ignore[misc]
    """Learns atoms from rows of N samples. Subclasses say how rows are made and coded."""

    _stage_names: ClassVar = {"accelerated": "Learning atoms", "mod": "MOD", "ksvd": "K-SVD"}

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms. `y` is ignored."""
        warm = self.warm_start and hasattr(self, "components_")
        X, settings, given = self._prepare(X, warm)
        with self._open(X) as rows, self._loop(rows, continues=warm) as loop:
            pool, name = self._pool(rows, loop, settings), self._stage_names[self.method]
            start = self._start(given, pool, loop, settings)
            if self.method == "accelerated":
                outcome = learn_accelerated(name, pool, loop, settings, start, self._is_cold(given))
            else:
                outcome = learn_classic(name, loop, settings, start, self._sweep(pool, settings))
        self.n_samples_seen_: int = rows.n_rows + (self.n_samples_seen_ if warm else 0)
        self.components_: Array = outcome.state.atoms.astype(rows.dtype, order="C")
        seen = 1 if self.method == "mod" else pool.eligible_share
        self.atom_energy_: Array = outcome.state.energies * seen
        self._record_outcome(outcome)
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One least-squares step on X, in which atoms resist as much as they were lately used."""
        fitted = hasattr(self, "components_")
        X, settings, given = self._prepare(X, fitted)
        with self._open(X) as rows, self._loop(rows, continues=fitted) as loop:
            atoms = self._start(given, self._pool(rows, loop, settings), loop, settings)()
            statistics = self._study(rows)(atoms)
        seen, history = (self.n_samples_seen_, self.history_) if fitted else (0, [])
        memory = min(_MEMORY * seen, self.batch_size)
        past = memory * self.atom_energy_ if fitted else 0
        energies = past + statistics.atom_energies(len(atoms))
        damping = past + damping_for(energies)
        atoms = atoms + least_squares_step(statistics, len(atoms), settings.structure, damping)
        atoms = normalised(atoms, settings.structure)
        # In a small batch most atoms look idle.
        if self.replace_atoms and len(history) % 5 == 4 and rows.n_rows >= 20 * len(atoms):
            atoms = replace_weak_atoms(atoms, statistics, settings.structure)
        self.components_ = atoms.astype(rows.dtype, order="C")
        self.atom_energy_ = energies / (memory + rows.n_rows)
        self.n_samples_seen_ = seen + rows.n_rows
        self.history_ = [*history, statistics.totals.metrics()]
        self.n_iter_, self.converged_ = len(self.history_), False
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The signal-to-noise ratio, in dB, of X rebuilt from its codes."""
        return self._totals(X).snr

    def relative_loss(self, X: Any) -> float:
        """The share of X's energy that its codes miss; under `max_error`, plus a price a weight."""
        return relative_loss(self._totals(X), self._encoder(), self.components_)

    def _totals(self, X: Any) -> Totals:
        check_is_fitted(self)
        with self._open(self._rows_of(X, reset=False)) as rows:
            return self._study(rows)(self.components_).totals

    @abstractmethod
    def _rows_of(self, X: Any, *, reset: bool) -> Matrix:
        """The input as a matrix of rows."""

    @abstractmethod
    def _shape(self) -> tuple[int, int]:
        """The shape of `components_`."""

    @abstractmethod
    def _encoder(self) -> Encoder: ...

    @abstractmethod
    def _guess(self, pool: Pool, loop: FitLoop, settings: Settings) -> Array:
        """First atoms, from the data."""

    @abstractmethod
    def _study(self, rows: Rows) -> Callable[[Array], Statistics]:
        """The round that codes every row with some atoms, and sums the statistics."""

    def _sweep(self, pool: Pool, settings: Settings) -> Sweep:
        return optimal_directions(self._study(pool.rows), settings)

    def _n_atoms(self, row_length: int) -> int:
        given = np.shape(self.dict_init)
        return int(self.n_components or (given[0] if given else 2 * row_length))

    def _is_cold(self, given: Array | None) -> bool:
        return given is None

    def _run(self, rows: Rows) -> int:
        """How many consecutive rows a random draw must keep together."""
        return 1

    def _block_rows(self, X: Matrix, seconds_per_entry: float) -> int | None:
        block_rows: int | None = self.block_rows
        return block_rows

    def _prepare(self, X: Any, warm: bool) -> tuple[Matrix, Settings, Array | None]:
        """The rows, the settings and any given atoms, all checked before any long work."""
        X, given = self._rows_of(X, reset=not warm), None
        shape, name = self._shape(), "the fitted dictionary" if warm else "dict_init"
        if warm or self.dict_init is not None:
            given = as_atoms(self.components_ if warm else self.dict_init, name)
            if given.shape != shape:
                raise InputError(f"{name} has shape {given.shape}, but must have shape {shape}")
        limits = self.replace_atoms, self.batch_size, self.tol, self.max_iter
        return X, Settings(self._encoder(), structure_of(self.constraints, shape), *limits), given

    def _open(self, X: Matrix) -> AbstractContextManager[Rows]:
        cost = self._encoder().seconds_per_entry(self._shape())
        return open_rows(X, Accepts(), seconds_per_entry=cost, block_rows=self._block_rows(X, cost))

    def _pool(self, rows: Rows, loop: FitLoop, settings: Settings) -> Pool:
        n_lanes, judges = lane_count(settings, self._shape(), rows), self.method == "accelerated"
        return Pool(rows, loop, self.batch_size, n_lanes, self._run(rows), may_hold_out=judges)

    def _start(
        self, given: Array | None, pool: Pool, loop: FitLoop, settings: Settings
    ) -> Callable[[], Array]:
        def start() -> Array:
            atoms = self._guess(pool, loop, settings) if given is None else given
            project = np.array if settings.structure is None else settings.structure.project
            atoms = project(atoms)
            # No signal would ever use a zero atom, so no update could revive it.
            noise = project(loop.rng("noise").standard_normal(atoms.shape))
            atoms = np.where(atoms.any(axis=1, keepdims=True), atoms, noise)
            return normalised(atoms, settings.structure)

        return start

    def _weighted_atoms(self, codes: Any) -> Matrix:
        """`codes @ components_`; lazy if the codes are."""
        check_is_fitted(self)
        codes, (n_atoms, length) = as_matrix(codes), self.components_.shape
        if codes.shape[1] != n_atoms:
            raise InputError(
                f"the codes have {codes.shape[1]} columns, not one for each of {n_atoms} atoms"
            )
        dtype = working_dtype(codes.dtype)
        return map_rows(
            _product,
            codes,
            self.components_.astype(dtype),
            Accepts(sparse="any"),
            seconds_per_entry=2e-10 * length,
            dtype=dtype,
            width=length,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _product(block: Block, atoms: Array) -> Array:
    return np.asarray((block.X if isinstance(block.X, np.ndarray) else block.X.to_scipy()) @ atoms)
