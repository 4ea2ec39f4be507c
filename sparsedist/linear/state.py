"""All that a model must remember in order to go on learning."""

from typing import Any, NamedTuple

import numpy as np

from sparsedist.arrays import Array, read_only
from sparsedist.linear.hands import Coding
from sparsedist.linear.kernels import read_weights
from sparsedist.linear.rules import Rule, averages
from sparsedist.linear.scaling import Scaling


class State(NamedTuple):
    tables: Array  # (weight vectors, d + 1, 2), in scaled units
    t: float  # the weight learnt from, counting every pass
    distinct: float  # the same, counting each row once
    coding: Coding
    scaling: Scaling
    eta: float  # the automatic step sizes, fixed by the first call
    gamma: float
    repeats: bool  # whether small data is to get several passes
    fixed: dict[str, Any]  # the parameters that give the tables their meaning

    def plain(self) -> dict[str, Any]:
        return self._asdict() | {"coding": self.coding._asdict(), "scaling": self.scaling._asdict()}

    @classmethod
    def of(cls, plain: dict[str, Any]) -> "State":
        coding, scaling = Coding(**plain["coding"]), Scaling(**plain["scaling"])
        return cls(**plain)._replace(coding=coding, scaling=scaling)

    def rescaled(self, scaling: Scaling, ratios: Array, solver: int) -> "State":
        """The state for `scaling`, which multiplies each of its columns by a ratio."""
        tables, changed = self.tables, ratios != 1
        if self.t and changed.any():
            tables, ratios = tables.copy(), ratios[changed, None]
            # Sums of gradients follow the column; a weight goes the other way, if it must shrink.
            factors = ratios ** [1, 2] if averages(solver) else np.maximum(ratios, 1) ** [-1, 0]
            tables[:, scaling.columns[changed]] *= factors
        return self._replace(tables=tables, scaling=scaling)

    def with_classes(self, classes: Array) -> "State":
        """The state for more classes than before. A new class starts from nothing."""
        known = self.coding.classes
        assert known is not None
        learnt = dict(zip(known[positives(len(known))].tolist(), self.tables, strict=True))
        if len(known) <= 2 and len(classes) > len(known):
            # With two classes, the model for one is the mirror image of that for the other.
            other = known[0] if len(known) == 2 else np.setdiff1d(classes, known)[0]
            mirrored = self.tables[0] * [-1, 1]
            learnt[np.asarray(other).item()] = mirrored
        blank = np.zeros_like(self.tables[0])
        wanted = classes[positives(len(classes))].tolist()
        tables = np.stack([learnt.get(label, blank) for label in wanted])
        return self._replace(tables=tables, coding=self.coding._replace(classes=classes))

    def coefficients(self, rules: tuple[Rule, ...], dtype: Any) -> tuple[Array, Array]:
        """The weights, (vectors, d), and intercepts, (vectors,), in the user's units."""
        weights = scaled_weights(self.tables, rules, self.t)
        coef, scaling, coding = weights[:, :-1], self.scaling, self.coding
        measured = coef[:, scaling.columns] / scaling.scale
        intercept = weights[:, -1] - measured @ scaling.centre
        coef = np.multiply(coef, coding.spread / scaling.unit, np.empty(coef.shape, dtype))
        coef[:, scaling.columns] = measured * coding.spread
        coef += 0.0  # no negative zeros
        return coef, intercept * coding.spread + coding.centre


def positives(n_classes: int) -> list[int]:
    """For each weight vector, the place of the class that it sets against the rest."""
    return [1] if n_classes == 2 else list(range(n_classes))


def scaled_weights(tables: Array, rules: tuple[Rule, ...], t: float) -> Array:
    weights = np.empty(tables.shape[:2])
    for table, rule, row in zip(read_only(tables), rules, weights, strict=True):
        read_weights(table, rule, t, row)
    return weights
