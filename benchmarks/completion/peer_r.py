"""R's softImpute, through `Rscript` on the PATH or the program that $RSCRIPT names."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")

_SCRIPT = """
suppressMessages(library(softImpute))
a <- as.numeric(commandArgs(TRUE))
entries <- matrix(readBin("entries", "double", 3 * a[1]), ncol = 3)
X <- Incomplete(entries[, 1], entries[, 2], entries[, 3])
set.seed(0)
took <- system.time(fit <- suppressWarnings(
    softImpute(X, rank.max = a[3], lambda = a[2], type = "als", thresh = 0, maxit = a[4])))
writeBin(c(took[["elapsed"]], length(fit$d), fit$d, fit$u, fit$v), "fit")
"""


def timed_factors(X: Any, alpha: float, rank: int, n_iter: int) -> tuple[float, tuple[Any, Any]]:
    """The seconds of the fit alone, and A and B with X ≈ A @ B.T, for COO input."""
    assert RSCRIPT is not None
    with tempfile.TemporaryDirectory() as folder:
        np.array([X.row + 1, X.col + 1, X.data], np.float64).tofile(Path(folder, "entries"))
        Path(folder, "fit.R").write_text(_SCRIPT)
        arguments = map(str, (X.nnz, alpha, rank, n_iter))
        subprocess.run([RSCRIPT, "fit.R", *arguments], cwd=folder, check=True)
        result = np.fromfile(Path(folder, "fit"))
    found = int(result[1])
    values, left, right = np.split(result[2:], [found, found * (X.row.max() + 2)])
    return result[0], (left.reshape(found, -1).T * values, right.reshape(found, -1).T)
