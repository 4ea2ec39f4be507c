"""Project handwritten digits with NPE, and cluster them with a mixture, as one chain."""

from pathlib import Path

import pyarrow.parquet as pq
from sklearn.datasets import load_digits
from sklearn.metrics.cluster import contingency_matrix

from sparsedist.demo import RunJob
from sparsedist.storage.outputs import staged
from sparsedist.storage.tables import to_table


def run(folder: Path, run_job: RunJob) -> str:
    pixels, digits = load_digits(return_X_y=True)
    table, clusters = folder / "digits.parquet", folder / "clusters.parquet"
    names = [f"image-{number}" for number in range(len(digits))]
    with staged(table) as staging:
        pq.write_table(to_table({"image": names, "digit": digits, "pixels": pixels}), staging)
    job = {
        "ingest": {
            "kind": "table",
            "source": str(table),
            "columns": {"id": "image", "label": "digit"},
            "output": str(folder / "digits"),
        },
        "train": {
            "model": [
                {"type": "npe", "n_components": 12},
                {
                    "type": "gaussian_mixture",
                    "n_components": 10,
                    "n_init": 4,
                    "contamination": 0.01,
                },
            ],
            "output": str(folder / "model"),
        },
        "apply": {"action": "predict", "output": str(clusters)},
    }
    run_job("embedding", job)
    counts = contingency_matrix(digits, pq.read_table(clusters)["cluster"].to_numpy())
    purity = counts.max(axis=0).sum() / len(digits)
    return (
        f"NPE and a mixture: without seeing a label, {purity:.0%} of {len(digits):,} images joined "
        f"a cluster of mostly their own digit; results in {clusters}"
    )
