"""Gaussian mixtures against oneDAL and scikit-learn."""

from functools import partial

from benchmarks.mixture.cases import default_fit, iteration, overlap, scoring, small_fit
from benchmarks.mixture.planted import workload
from benchmarks.mixture.shapes import inputs, shapes
from benchmarks.scaling import MB, beyond_memory, two_against_one

CASES = {
    "full32": partial(iteration, "full", 32, "float32", 200_000),
    "full64": partial(iteration, "full", 32, "float64", 200_000),
    "diag32": partial(iteration, "diag", 256, "float32", 100_000),
    "diag64": partial(iteration, "diag", 256, "float64", 100_000),
    "narrow": partial(iteration, "full", 16, "float32", 400_000, patch=4),
    "overlap": overlap,
    "default": default_fit,
    "scoring": scoring,
    "small": small_fit,
    "shapes": shapes,
    "inputs": inputs,
    "workers": partial(two_against_one, workload(64, 32), 800 * MB),
    "workers-light": partial(two_against_one, workload(32, 16), 2000 * MB),
    "beyond-memory": partial(beyond_memory, workload(32, 16)),
}
