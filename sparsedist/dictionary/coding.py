"""`sparse_encode`: each signal as a weighted sum of a few atoms."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from sparsedist.arrays import Array, Csr, Matrix, stack_rows
from sparsedist.dictionary.atoms import as_atoms, check_sizes
from sparsedist.dictionary.coders.focuss import focuss
from sparsedist.dictionary.coders.greedy import fit_in_order, matching_pursuit, orthogonal_pursuit
from sparsedist.dictionary.coders.homotopy import basis_pursuit
from sparsedist.dictionary.coders.problem import pose
from sparsedist.dictionary.coders.search import partial_search
from sparsedist.engine import Accepts, Block, as_matrix, map_rows
from sparsedist.engine.inputs import working_dtype
from sparsedist.errors import InputError
from sparsedist.parameters import Count, NonNegative, check_parameters

Coder: TypeAlias = Literal["mp", "omp", "ormp", "partial_search", "focuss", "basis_pursuit"]

# Coders that rank every atom for every signal work on this many weights at a time.
_RANKED_ENTRIES = 2**20
# Basis pursuit stops once it has this many atoms for each that it may keep, and at least so many.
_CANDIDATES_AN_ATOM, _FEWEST_CANDIDATES = 3, 12


class Coding(NamedTuple):
    """A coder, and when it stops."""

    coder: Coder
    max_atoms: int
    max_error: float = 0.0
    n_branches: int = 10

    @classmethod
    def of(
        cls,
        coder: Coder,
        n_nonzero_coefs: int | None,
        max_error: float | None,
        shape: tuple[int, ...],
        n_branches: int = 10,
    ) -> "Coding":
        """Fill in the defaults for a dictionary of this `shape`."""
        check_sizes(shape[0], n_nonzero_coefs)
        if n_nonzero_coefs is None and max_error is None and coder != "basis_pursuit":
            n_nonzero_coefs = max(1, shape[1] // 8)
        max_atoms = min(n_nonzero_coefs or shape[0], *shape)
        return cls(coder, int(max_atoms), float(max_error or 0), int(n_branches))

    def encode(self, X: Array, atoms: Array, budgets: Array | None = None) -> Csr:
        """The codes of the rows of X. `budgets` replaces `max_atoms` with a limit for each row."""
        if self.coder == "basis_pursuit" and budgets is None and self.max_atoms >= min(atoms.shape):
            return self._least_l1(X, atoms, min(atoms.shape))
        budgets = np.full(len(X), self.max_atoms) if budgets is None else budgets
        if self.coder in ("focuss", "basis_pursuit"):
            step = max(1, _RANKED_ENTRIES // len(atoms))
            parts = [slice(at, at + step) for at in range(0, max(1, len(X)), step)]
            ranked: Csr = stack_rows([self._largest(X[at], atoms, budgets[at]) for at in parts])
            return ranked
        problem, tile, codes = pose(X, atoms, budgets, self.max_error)
        if self.coder == "mp":
            matching_pursuit(problem, tile, codes)
        elif self.coder == "partial_search":
            partial_search(problem, tile, codes, self.n_branches)
        else:
            orthogonal_pursuit(problem, tile, codes, by_gain=self.coder == "ormp")
        return codes.to_csr(len(atoms))

    def encode_apart(self, X: Array, edges: Sequence[int], atoms: Array) -> list[Csr]:
        codes = self.encode(X, atoms)
        return [codes.rows(start, stop) for start, stop in pairwise(edges)]

    def thinned(self, share: float) -> "Coding":
        """The same coder with about this share of its atoms."""
        max_atoms = max(1, round(share * self.max_atoms))
        return self._replace(max_atoms=max_atoms, max_error=self.max_error / share**2)

    def price_of_an_atom(self, shape: tuple[int, ...]) -> float:
        """The squared error worth one more weight: under `max_error`, progress means fewer atoms.

        It is about what the best of K atoms takes from a residual of white noise.
        """
        return 2 * math.log(shape[0] + 1) * self.max_error / shape[1]

    def seconds_per_entry(self, shape: tuple[int, ...]) -> float:
        """A rough cost on one core, for sizing blocks."""
        n_atoms, length = shape
        steps = min(self.max_atoms, 16) if self.max_error else self.max_atoms
        greedy = 2e-7 + 1.5e-11 * n_atoms * (length + steps * (steps + 10))
        effort = {"partial_search": self.n_branches, "basis_pursuit": 20, "focuss": 4 * length}
        return greedy * effort.get(self.coder, 1) / length

    def _least_l1(self, X: Array, atoms: Array, budgets: Array | int) -> Csr:
        problem, tile, codes = pose(X.astype(np.float64), atoms, budgets, self.max_error)
        basis_pursuit(problem, tile, codes)
        exact = codes.to_csr(len(atoms))
        return exact._replace(data=exact.data.astype(X.dtype, copy=False))

    def _largest(self, X: Array, atoms: Array, budgets: Array) -> Csr:
        """Least squares on the atoms that carry most of a solution with too many."""
        if self.coder == "focuss":
            weights = focuss(X, atoms)
        else:
            most = np.maximum(_CANDIDATES_AN_ATOM * budgets, _FEWEST_CANDIDATES)
            weights = self._least_l1(X, atoms, most.clip(max=min(atoms.shape))).to_scipy().toarray()
            weights = weights * np.linalg.norm(atoms, axis=1)
        problem, tile, codes = pose(X, atoms, budgets, self.max_error)
        fit_in_order(problem, tile, codes, np.argsort(-np.abs(weights), axis=1))
        return codes.to_csr(len(atoms))


def sparse_encode(
    X: Any,
    dictionary: Any,
    *,
    coder: Coder = "ormp",
    n_nonzero_coefs: Count | None = None,
    max_error: NonNegative | None = None,
    n_branches: Count = 10,
) -> Matrix:
    """CSR codes (n, K) with `codes @ dictionary ≈ X`; lazy if X is.

    Parameters
    ----------
    X : (n, d) signals.
    dictionary : (K, d) atoms, of any length.
    coder : "mp", "omp", "ormp", "partial_search", "focuss" or "basis_pursuit".
    n_nonzero_coefs : The most atoms that a signal may use.
    max_error : A signal takes no more atoms once its residual's squared norm is this small.
        With neither limit, basis pursuit is exact and the other coders use d/8 atoms.
    n_branches : How many supports partial search keeps.
    """
    check_parameters(sparse_encode, locals())
    X, atoms = as_matrix(X), as_atoms(dictionary, "dictionary")
    if X.shape[1] != atoms.shape[1]:
        raise InputError(f"X has {X.shape[1]} features, but the atoms have {atoms.shape[1]}")
    return encode_rows(
        X, Coding.of(coder, n_nonzero_coefs, max_error, atoms.shape, n_branches), atoms
    )


def encode_rows(X: Matrix, coding: Coding, atoms: Array) -> Matrix:
    """The codes of the result of `as_matrix`, block by block."""
    return map_rows(
        _encode,
        X,
        (coding, atoms),
        Accepts(),
        seconds_per_entry=coding.seconds_per_entry(atoms.shape),
        dtype=working_dtype(X.dtype),
        width=len(atoms),
        sparse=True,
    )


def _encode(block: Block, model: tuple[Coding, Array]) -> Csr:
    coding, atoms = model
    return coding.encode(block.X, atoms)
