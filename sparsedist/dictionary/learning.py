"""What the learning methods share: their settings, their state, and when to stop."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from sparsedist.arrays import Array, Csr
from sparsedist.dictionary.constraints import Structure
from sparsedist.dictionary.statistics import Totals


class Encoder(Protocol):
    """Codes rows that stand alone (`Coding`), or that follow one another (`SegmentCoding`)."""

    def encode(self, X: Array, atoms: Array) -> Csr: ...

    def encode_apart(self, X: Array, edges: Sequence[int], atoms: Array) -> list[Csr]:
        """The codes that the rows between each two `edges` would get by themselves."""

    def thinned(self, share: float) -> Self: ...

    def price_of_an_atom(self, shape: tuple[int, ...]) -> float: ...

    def seconds_per_entry(self, shape: tuple[int, ...]) -> float: ...


class Settings(NamedTuple):
    encoder: Encoder
    structure: Structure | None
    replace_atoms: bool
    batch_size: int
    tol: float
    max_iter: int


def relative_loss(totals: Totals, encoder: Encoder, atoms: Array) -> float:
    price = encoder.price_of_an_atom(atoms.shape)
    return (totals.error + price * totals.n_weights) / (totals.energy or 1)


class Plateau(NamedTuple):
    """How the loss has gone. Greedy coding can make it rise, so the best atoms are kept."""

    loss: float = np.inf  # at the last real gain
    length: int = 0  # the iterations since
    least_loss: float = np.inf
    best_atoms: Array | None = None

    def after(self, totals: Totals, atoms: Array, settings: Settings) -> "Plateau":
        """With the `totals` that `atoms` achieve taken in."""
        loss = relative_loss(totals, settings.encoder, atoms)
        best = (loss, atoms) if loss <= self.least_loss else (self.least_loss, self.best_atoms)
        if settings.tol == 0 or loss < self.loss * (1 - settings.tol):
            return Plateau(loss, 0, *best)
        return Plateau(self.loss, self.length + 1, *best)


class State(NamedTuple):
    atoms: Array  # (K, P·N), float64
    velocity: Array
    energies: Array  # (K,): each atom's mean squared weight, in the last round
    plateau: Plateau = Plateau()
    # How many iterations the accelerated method will have run when it ends, once that is known.
    last: int | None = None

    @classmethod
    def at(cls, atoms: Array) -> "State":
        return cls(atoms, np.zeros_like(atoms), np.zeros(len(atoms)))

    def at_its_best(self) -> "State":
        best = self.plateau.best_atoms
        return self if best is None else self._replace(atoms=best)
