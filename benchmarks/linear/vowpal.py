"""Vowpal Wabbit's FTRL, run by its own C++ driver with no Python in the loop."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from vowpalwabbit import Workspace

from benchmarks.linear import files
from benchmarks.linear.data import write_rows

# Within 0.0005 of FTRL's best loss on the click log, over a grid of steps and penalties.
SETTINGS = "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1 --l1 4 --loss_function logistic --quiet"


def write_text(X, y, path):
    """Numbers as feature names are their own hashes, so both sides learn the same columns."""
    write_rows(X, _labels(y), path, implicit_ones=True)


def hashed_text(n_rows=files.ROWS, seed=0):
    write = lambda path: write_text(*files.click_log(n_rows, seed), path)  # noqa: E731
    return files.kept(f"clicks-{n_rows}-{seed}.vw", write)


def token_text(n_rows=files.ROWS, seed=0):
    """The unhashed log, with one letter for each field to keep the text short."""

    def write(path):
        columns, y = files.token_columns(n_rows, seed)
        letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN"
        cells = [
            pc.binary_join_element_wise(*each, "") for each in zip(letters, columns, strict=True)
        ]
        lines = pc.binary_join_element_wise(pa.array(_labels(y)), *cells, " ")
        path.write_text("\n".join(lines.to_pylist()) + "\n")

    return files.kept(f"tokens-{n_rows}-{seed}.vw", write)


def cache():
    """Its own binary form of the log, from which it learns fastest."""

    def write(path):
        Workspace(f"--noop --quiet -b 20 --data {hashed_text()} --cache_file {path}").finish()

    return files.kept("clicks.cache", write)


def train(path, *options, bits=20):
    """One pass over a text or `.cache` file."""
    cached = path.suffix == ".cache"
    source = f"-b {bits} {'--cache_file' if cached else '--data'} {path}"
    model = Workspace(" ".join([SETTINGS, source, *options]))
    if cached:
        model.run_parser()  # with --data, the constructor has done so
    return model


def scores(model, path):
    with open(path) as lines:
        return np.array([model.predict(line.rstrip()) for line in lines])


def _labels(y):
    return np.where(y == 1, "1 |", "-1 |")
