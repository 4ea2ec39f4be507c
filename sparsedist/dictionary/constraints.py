"""Constraints on atoms, from the form that users write to vec(atoms) = Tθ + f₀."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import scipy.sparse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from scipy.sparse.csgraph import connected_components

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.parameters import Count, Natural


def _listed(value: Any) -> Any:
    return np.atleast_1d(value).tolist()


Indices = Annotated[list[Natural], BeforeValidator(_listed)]
Rows = Annotated[list[list[float]], BeforeValidator(lambda rows: np.atleast_2d(rows).tolist())]


class Constraint(BaseModel):
    """One entry of `constraints`: some atoms, and what holds for each of them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    atoms: Annotated[Indices, Field(min_length=1)]
    length: Count | None = None  # zero from this sample on
    zeros: Indices = []  # zero at these samples
    symmetry: Literal["even", "odd"] | None = None  # about the middle of the samples left free
    shift: Count | None = None  # each atom is the one before it, so many samples later
    mirror: bool = False  # the first, third, … atoms are each followed by their reverse
    values: Rows | None = None  # predefined, and never changed


class Structure(NamedTuple):
    """Sample [k, j] is sign[k, j] · θ[parameter[k, j]] + fixed[k, j]."""

    parameter: Array
    sign: Array
    fixed: Array
    is_free: Array  # (K,): no constraint names the atom

    def expand(self, parameters: Array) -> Array:
        """Tθ."""
        return np.asarray(self.sign * parameters[self.parameter])

    def collect(self, atoms: Array) -> Array:
        """Tᵀ vec(atoms)."""
        return np.bincount(self.parameter.ravel(), (self.sign * atoms).ravel())

    def project(self, atoms: Array) -> Array:
        """The nearest atoms that meet the constraints."""
        means = self.collect(atoms) / np.maximum(self.collect(self.sign), 1)
        return np.asarray(self.expand(means) + self.fixed)


def structure_of(constraints: Any, shape: tuple[int, int]) -> Structure | None:
    """Check `constraints` against a dictionary of this shape, and solve them."""
    if not constraints:
        return None
    rules, ties = _parse(constraints, shape), _Ties(shape)
    fixed, is_free = np.zeros(shape), np.ones(shape[0], bool)
    for rule in rules:
        samples, is_free[rule.atoms] = ties.samples[rule.atoms], False
        ties.zero(samples[:, rule.zeros])
        ties.zero(samples[:, rule.length or shape[1] :])
        if rule.shift:
            ties.link(samples[:-1, : -rule.shift], samples[1:, rule.shift :])
            # So that each copy is whole.
            ties.zero(samples[:-1, -rule.shift :])
            ties.zero(samples[1:, : rule.shift])
        if rule.values is not None:
            fixed[rule.atoms] = rule.values
            ties.zero(samples)
    # Reversal is about the middle of an atom's extent, which the rules above have now settled.
    extents = list(map(_extent, ties.samples, ties.solve()[1]))
    for number, rule in enumerate(rules):
        for atom in rule.atoms if rule.symmetry else ():
            ties.link(extents[atom], extents[atom][::-1], opposite=rule.symmetry == "odd")
        for first, second in np.reshape(rule.atoms, (-1, 2)) if rule.mirror else ():
            if len(extents[first]) != len(extents[second]):
                raise InputError(f"constraints[{number}] mirrors atoms of different lengths")
            ties.link(extents[first], extents[second][::-1])
    parameter, sign = ties.solve()
    if len(empty := np.flatnonzero(~sign.any(axis=1) & ~fixed.any(axis=1))):
        raise InputError(f"the constraints force every sample of atom {empty[0]} to zero")
    return Structure(parameter, sign, fixed, is_free)


def _extent(samples: Array, signs: Array) -> Array:
    """An atom's samples, from the first to the last that may be non-zero."""
    free = np.flatnonzero(signs)
    return samples[free[0] : free[-1] + 1] if len(free) else samples[:0]


def _parse(constraints: Any, shape: tuple[int, int]) -> list[Constraint]:
    try:
        rules = TypeAdapter(list[Constraint]).validate_python(constraints)
    except ValidationError as error:
        first = error.errors()[0]
        place = f"constraints[{first['loc'][0]}]" + "".join(f".{at}" for at in first["loc"][1:2])
        raise InputError(f"{place}: {first['msg'].lower()}") from None
    named = [atom for rule in rules for atom in rule.atoms]
    for number, rule in enumerate(rules):
        if fault := _fault(rule, named, *shape):
            raise InputError(f"constraints[{number}] {fault}")
    return rules


def _fault(rule: Constraint, named: list[int], n_atoms: int, length: int) -> str | None:
    if max(rule.atoms) >= n_atoms:
        return f"names atom {max(rule.atoms)}, but the atoms are 0 to {n_atoms - 1}"
    if max([*rule.zeros, rule.shift or 0, (rule.length or 1) - 1]) >= length:
        return f"reaches beyond the {length} samples of an atom"
    if (rule.mirror and len(rule.atoms) % 2) or (rule.shift and len(rule.atoms) < 2):
        return "needs another atom to tie its last one to"
    if rule.values is not None:
        if np.shape(rule.values) != (len(rule.atoms), length):
            return f"needs values of shape {len(rule.atoms), length}, not {np.shape(rule.values)}"
        has_other_rules = len(rule.model_dump(exclude_defaults=True)) > 2
        if has_other_rules or any(named.count(atom) > 1 for atom in rule.atoms):
            return "predefines atoms, which can then take no other constraint"
    return None


class _Ties:
    """A graph with a node for each sample and one for its negative; an edge means equality."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.samples = np.arange(shape[0] * shape[1]).reshape(shape)
        self._edges: list[Array] = []

    def link(self, left: Array, right: Array, *, opposite: bool = False) -> None:
        size = self.samples.size
        edges = np.stack([left.ravel(), right.ravel() + size * opposite])
        self._edges += [edges, (edges + size) % (2 * size)]

    def zero(self, samples: Array) -> None:
        self.link(samples, samples, opposite=True)

    def solve(self) -> tuple[Array, Array]:
        """Each sample's parameter, and its sign: zero if the sample equals its own negative."""
        edges, n_nodes = np.hstack(self._edges), 2 * self.samples.size
        graph = scipy.sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (n_nodes, n_nodes))
        plus, minus = connected_components(graph, directed=False)[1].reshape(2, *self.samples.shape)
        parameter = np.unique(np.minimum(plus, minus), return_inverse=True)[1]
        return parameter.reshape(plus.shape), np.sign(minus - plus).astype(np.float64)
