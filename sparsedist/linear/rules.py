"""The update rules: how a feature's pair of numbers gives its weight, and how a row changes it.

With t the rows seen, g a gradient and soft(z, a) = sign(z)·max(|z| − a, 0), dual averaging keeps
the pair (z, n) = (Σg, Σg²):

    RDA            w = −soft(z, λt + γρ√t) / (γ√t + λ₂t)
    AdaGrad-RDA    w = −soft(z, λt) / ((β + √n)/η + λ₂t)
    FTRL-Proximal  the same, and z also takes −w·Δ√n/η

The gradient methods step by −ηg, and every K rows either shrink, w ← soft(w, Kηλ)/(1 + Kηλ₂), or
truncate, dropping each |w| ≤ Kηλ before the same division. They keep (w, periods passed when w was
written) and catch up when the feature next occurs. Either way a row costs O(its non-zeros).
"""

import math
from typing import NamedTuple

from sparsedist.kernels.jit import inline
from sparsedist.kernels.simd import Vector, absolute, exp, maximum, minimum, sqrt, where

RDA, ADAGRAD_RDA, FTRL, SHRINK, TRUNCATE = range(5)
SOLVERS = {
    "rda": RDA,
    "adagrad_rda": ADAGRAD_RDA,
    "ftrl": FTRL,
    "fobos": SHRINK,  # with K = 1
    "truncated_gradient": SHRINK,
    "truncation": TRUNCATE,
}


class Rule(NamedTuple):
    """All that the kernel needs to learn one weight vector, in scaled units."""

    solver: int
    loss: int
    epsilon: float
    positive: float  # the class that counts as +1, or NaN in a regression
    l1: float
    least_threshold: float  # a floor under λt
    l2: float
    eta: float
    beta: float
    gamma: float
    rho: float
    period: float
    intercept: bool


class Moment(NamedTuple):
    """The parts of a rule that depend on t but not on the feature."""

    threshold: float
    damping: float
    periods: float


def averages(solver: int) -> bool:
    """Whether the solver's state is a sum over rows, so that tasks can add to it in parallel."""
    return solver <= FTRL


@inline
def moment_at(rule: Rule, t: float, penalty: float) -> Moment:
    """The rule after t rows. `penalty` is 1 for a feature, and 0 for the intercept."""
    l2 = penalty * rule.l2
    if rule.solver >= SHRINK:
        stride = rule.period * rule.eta
        return Moment(penalty * stride * rule.l1, stride * l2, t // rule.period)
    threshold = penalty * max(rule.l1 * t, rule.least_threshold)
    if rule.solver == RDA:
        pull = rule.gamma * math.sqrt(t)
        return Moment(threshold + penalty * rule.rho * pull, pull + l2 * t if t > 0 else 1.0, 0.0)
    return Moment(threshold, rule.beta / rule.eta + l2 * t, 0.0)


@inline
def _soft(value: Vector, threshold: Vector) -> Vector:
    return value - maximum(minimum(value, threshold), 0.0 - threshold)


@inline
def _caught_up(rule: Rule, now: Moment, weight: Vector, written: Vector) -> Vector:
    missed = now.periods - written
    if rule.solver == TRUNCATE:
        kept = exp(maximum(missed * -math.log1p(now.damping), -80.0))
        # The weight only fell, so it was dropped if and only if the last period dropped it.
        last_seen = absolute(weight) * kept * (1.0 + now.damping)
        return where((missed > 0.0) & (last_seen <= now.threshold), 0.0, weight * kept)
    if now.damping < 1e-14:
        return _soft(weight, missed * now.threshold)
    kept = exp(maximum(missed * -math.log1p(now.damping), -80.0))
    return _soft(weight * kept, (1.0 - kept) * (now.threshold / now.damping))


@inline
def weights_of(rule: Rule, now: Moment, first: Vector, second: Vector) -> Vector:
    """The weights of the features whose pairs are (`first`, `second`)."""
    if rule.solver >= SHRINK:
        return _caught_up(rule, now, first, second)
    if rule.solver == RDA:
        return _soft(first, now.threshold) * (-1.0 / now.damping)
    return _soft(first, now.threshold) / (sqrt(second) * (-1.0 / rule.eta) - now.damping)


@inline
def changes_of(
    rule: Rule,
    now: Moment,
    first: Vector,
    second: Vector,
    weight: Vector,
    gradient: Vector,
    boost: float,
) -> tuple[Vector, Vector]:
    """What a row adds to the pairs, if it stands for `boost` rows like it."""
    if rule.solver >= SHRINK:
        return weight - gradient * rule.eta - first, now.periods - second
    boosted = gradient * boost
    squared = boosted * gradient
    if rule.solver == FTRL:
        return boosted - weight * (sqrt(second + squared) - sqrt(second)) * (1 / rule.eta), squared
    return boosted, squared
