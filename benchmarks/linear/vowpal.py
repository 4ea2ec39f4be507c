"""Vowpal Wabbit's FTRL, run by its own C++ driver with no Python in the loop."""

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.linear.data import write_rows

SETTINGS = "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1 --l1 4 --loss_function logistic --quiet"
_CONSTANT = 11650396  # the hash of its intercept


def write_text(X, y, path):
    """Numbers as feature names are their own hashes, so both sides learn the same columns."""
    write_rows(X, np.where(y == 1, "1 |", "-1 |"), path)


def train(path, bits, *options):
    """One pass over a text or `.cache` file. Returns a function from a width to the weights."""
    source = "--cache_file" if path.suffix == ".cache" else "--data"
    workspace = Workspace(" ".join([SETTINGS, f"-b {bits} {source} {path}", *options]))

    def weights(width):
        return np.array([workspace.get_weight(column) for column in range(width)])

    return weights


def scores(X, weights):
    """With its intercept, which shares a weight with the column that it hashes to."""
    return X @ weights + weights[_CONSTANT % len(weights)]
