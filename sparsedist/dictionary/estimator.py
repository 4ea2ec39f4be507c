"""The `DictionaryLearning` estimator."""

from collections.abc import Callable
from typing import Any, Literal

from sklearn.base import ClassNamePrefixFeaturesOutMixin

from sparsedist.arrays import Array, Matrix
from sparsedist.dictionary.atoms import atoms_from_signals, check_sizes
from sparsedist.dictionary.base import DictionaryEstimator
from sparsedist.dictionary.classic import Sweep, k_svd
from sparsedist.dictionary.coding import Coder, Coding, encode_rows
from sparsedist.dictionary.learning import Encoder, Settings
from sparsedist.dictionary.pool import Pool
from sparsedist.dictionary.statistics import Statistics, gather, merge
from sparsedist.engine import Block, FitLoop, Rows
from sparsedist.errors import InputError
from sparsedist.parameters import Count, Natural, NonNegative, Seed, Url

_KSVD_BATCHES = 4


class DictionaryLearning(ClassNamePrefixFeaturesOutMixin, DictionaryEstimator):  # type: ignore[misc]
    """Atoms of which a few add up to each row of X, learnt by iterative least squares.

    Parameters
    ----------
    n_components
        The number of atoms K: by default those of `dict_init`, or else twice the features.
    n_nonzero_coefs, max_error, coder
        As in `sparse_encode`, for both learning and `transform`.
    method
        "accelerated" learns from random batches. "mod" is the exact method of optimal directions,
        on every row. "ksvd" runs on a sample of four batches.
    dict_init
        (K, d) atoms to start from.
    constraints
        A list of dicts, each with `atoms` and any of `length`, `zeros`, `symmetry`, `shift`,
        `mirror` and `values`.
    replace_atoms
        Whether idle atoms and near twins give way to new ones.
    batch_size
        The rows that each round of the accelerated method codes. An iteration is five rounds.
    tol
        Learning ends when the error stops falling by this share. Zero runs `max_iter` iterations.
    block_rows
        The rows of a block. By default they follow from the data and the model.
    checkpoint
        A folder or URL for checkpoints, from which an interrupted fit resumes.

    Attributes
    ----------
    components_ : (K, d) unit atoms.
    atom_energy_ : (K,), each atom's mean squared weight.
    history_ : the signal-to-noise ratio in dB and the atoms a signal, at each iteration.
    """

    def __init__(
        self,
        n_components: Count | None = None,
        *,
        n_nonzero_coefs: Count | None = None,
        max_error: NonNegative | None = None,
        coder: Coder = "ormp",
        method: Literal["accelerated", "mod", "ksvd"] = "accelerated",
        dict_init: Any = None,
        constraints: list[dict[str, Any]] | None = None,
        replace_atoms: bool = True,
        batch_size: Count = 16384,
        tol: NonNegative = 5e-3,
        max_iter: Natural = 200,
        random_state: Seed = None,
        warm_start: bool = False,
        block_rows: Count | None = None,
        checkpoint: Url | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_error = max_error
        self.coder = coder
        self.method = method
        self.dict_init = dict_init
        self.constraints = constraints
        self.replace_atoms = replace_atoms
        self.batch_size = batch_size
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.warm_start = warm_start
        self.block_rows = block_rows
        self.checkpoint = checkpoint

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.n_components is not None:
            check_sizes(self.n_components, self.n_nonzero_coefs)
        if self.method == "ksvd" and self.constraints:
            raise InputError('K-SVD cannot keep constraints: use method="accelerated" or "mod"')

    def transform(self, X: Any) -> Matrix:
        """(n, K) CSR codes."""
        return encode_rows(self._matrix(X), self._encoder(), self.components_)

    def inverse_transform(self, codes: Any) -> Matrix:
        """(n, d) signals, from their codes."""
        return self._weighted_atoms(codes)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _rows_of(self, X: Any, *, reset: bool) -> Matrix:
        return self._matrix(X, reset=reset)

    def _shape(self) -> tuple[int, int]:
        return self._n_atoms(self.n_features_in_), self.n_features_in_

    def _encoder(self) -> Coding:
        return Coding.of(self.coder, self.n_nonzero_coefs, self.max_error, self._shape())

    def _guess(self, pool: Pool, loop: FitLoop, settings: Settings) -> Array:
        n_atoms = self._shape()[0]
        return atoms_from_signals(pool.sample(max(4096, 2 * n_atoms)), n_atoms, loop.rng("start"))

    def _study(self, rows: Rows) -> Callable[[Array], Statistics]:
        return lambda atoms: rows.sum(_block_statistics, (self._encoder(), atoms), combine=merge)

    def _sweep(self, pool: Pool, settings: Settings) -> Sweep:
        if self.method == "mod":
            return super()._sweep(pool, settings)
        return k_svd(pool.sample(_KSVD_BATCHES * self.batch_size), self._encoder())


def _block_statistics(block: Block, model: tuple[Encoder, Array]) -> Statistics:
    encoder, atoms = model
    return gather(block.X, encoder.encode(block.X, atoms), atoms)
