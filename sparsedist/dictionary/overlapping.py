"""The `OverlappingDictionaryLearning` estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sparsedist.arrays import Array, Matrix
from sparsedist.dictionary.accelerated import learn_accelerated
from sparsedist.dictionary.atoms import MAX_ATOMS, atoms_from_signals, check_sizes
from sparsedist.dictionary.base import DictionaryEstimator
from sparsedist.dictionary.coding import Coder
from sparsedist.dictionary.learning import Settings
from sparsedist.dictionary.local import compute_here
from sparsedist.dictionary.pool import Pool
from sparsedist.dictionary.segments import SegmentCoding
from sparsedist.dictionary.signals import as_rows, block_statistics, encode_signal, exchange_margins
from sparsedist.dictionary.statistics import Statistics, merge
from sparsedist.engine import Accepts, FitLoop, Rows, is_lazy
from sparsedist.engine.plan import plan_blocks
from sparsedist.errors import InputError
from sparsedist.kernels.simd import round_up
from sparsedist.parameters import Count, Natural, NonNegative, Positive, Seed, Url


class OverlappingDictionaryLearning(DictionaryEstimator):
    """Atoms for one long 1-D signal, which start at every block of N samples and span P blocks.

    The parameters and attributes are those of `DictionaryLearning`, with blocks of the signal for
    rows, and these differences.

    Parameters
    ----------
    n_components
        The number of atoms K: by default those of `dict_init`, or else 2·N.
    block_size
        N, the samples from one start of the atoms to the next.
    overlap
        P, the blocks that an atom spans.
    n_nonzero_coefs
        The weights a block, on average; N/8 by default. It may be a fraction.

    Attributes
    ----------
    components_ : (K, P·N) unit atoms.
    """

    def __init__(
        self,
        n_components: Count | None = None,
        *,
        block_size: Count = 16,
        overlap: Count = 2,
        n_nonzero_coefs: Positive | None = None,
        coder: Coder = "ormp",
        method: Literal["accelerated", "mod"] = "accelerated",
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
        self.block_size = block_size
        self.overlap = overlap
        self.n_nonzero_coefs = n_nonzero_coefs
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
        n_atoms, coding = self._shape()[0], self._encoder()
        check_sizes(n_atoms, self.n_nonzero_coefs)
        if n_atoms > (most := MAX_ATOMS // (coding.segment + 2 * (self.overlap - 1))):
            raise InputError(f"overlap={self.overlap} allows {most} atoms at most, not {n_atoms}")
        if coding.atoms_per_row * coding.segment < 1:
            raise InputError(f"n_nonzero_coefs must be at least 1/{coding.segment}")

    def transform(self, X: Any) -> Matrix:
        """(⌈n/N⌉, K) CSR codes: weight [l, k] places atom k at sample l·N."""
        check_is_fitted(self)
        rows, coding = self._rows_of(X, reset=False), self._encoder()
        block_rows = self._block_rows(rows, coding.seconds_per_entry(self.components_.shape))
        codes = encode_signal(rows, coding, self.components_, block_rows or len(rows))
        return codes if is_lazy(rows) else compute_here(codes)[0].tocsr()

    def inverse_transform(self, codes: Any) -> Matrix:
        """The signal, with N samples for each row of the codes."""
        placed, length = self._weighted_atoms(codes), self.block_size
        rows = placed[:, :length]
        for lag in range(1, min(self.overlap, len(placed))):
            tails = placed[:-lag, lag * length : (lag + 1) * length]
            rows = rows + np.pad(tails, [(lag, 0), (0, 0)])
        return rows.reshape(-1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        tags.input_tags.sparse = False
        return tags

    def _rows_of(self, X: Any, *, reset: bool) -> Matrix:
        if reset:
            self.n_features_in_ = 1
        elif self.components_.shape != self._shape():
            raise InputError("n_components, block_size or overlap has changed since the fit")
        return as_rows(X, self.block_size)

    def _shape(self) -> tuple[int, int]:
        return self._n_atoms(self.block_size), int(self.overlap * self.block_size)

    def _encoder(self) -> SegmentCoding:
        default = min(max(1, self.block_size / 8), self._shape()[0])
        return SegmentCoding(self.coder, float(self.n_nonzero_coefs or default), int(self.overlap))

    def _guess(self, pool: Pool, loop: FitLoop, settings: Settings) -> Array:
        (n_atoms, length), rng = self._shape(), loop.rng("start")
        sample = pool.sample(max(4096, 2 * n_atoms))
        if settings.structure is not None or self.overlap == 1:
            samples = np.pad(sample.ravel(), (0, length))
            windows = np.lib.stride_tricks.sliding_window_view(samples, length)
            return atoms_from_signals(windows[:: self.block_size], n_atoms, rng)
        # Long atoms do best when they grow out of good short ones.
        short = settings._replace(encoder=self._encoder()._replace(overlap=1))
        start = partial(atoms_from_signals, sample, n_atoms, rng)
        outcome = learn_accelerated("Learning short atoms", pool, loop, short, start, cold=True)
        return np.pad(outcome.state.atoms, [(0, 0), (0, length - self.block_size)])

    def _is_cold(self, given: Array | None) -> bool:
        return given is None and (bool(self.constraints) or self.overlap == 1)

    def _study(self, rows: Rows) -> Callable[[Array], Statistics]:
        coding = self._encoder()
        margins = exchange_margins(rows, coding.margin)
        return lambda atoms: rows.sum(block_statistics, (coding, atoms), margins, combine=merge)

    def _run(self, rows: Rows) -> int:
        # A batch is coded as one signal, so its runs are long: few atoms then cross a joint.
        return self._encoder().segment * (8 if rows.n_rows > 8192 else 2)

    def _block_rows(self, X: Matrix, seconds_per_entry: float) -> int | None:
        bounds = plan_blocks(X, Accepts(), seconds_per_entry, self.block_rows).bounds
        if self.block_rows is None and len(bounds) == 2:
            return None
        return round_up(self.block_rows or int(np.diff(bounds).max()), self._encoder().margin)
