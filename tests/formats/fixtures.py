"""Small stores of every model type and data set, as a release wrote them.

When the format changes, add an archive with `python -m tests.formats.fixtures`. Never rewrite one.
"""

import zipfile
from pathlib import Path

import numpy as np
import scipy.sparse

import sparsedist as sd
from sparsedist.arrays import map_leaves
from sparsedist.jobs.loading import load_job, parse_yaml
from sparsedist.jobs.running import run_job
from sparsedist.storage import places
from sparsedist.storage.datasets import open_dataset
from sparsedist.storage.nodes import FORMAT
from tests.example_data import CONFIGS, write_example_data

# A store's name, the example job that makes it, and changes that keep it small.
JOBS = {
    "gaussian_mixture": ("mixture", {}),
    "soft_impute": ("ratings", {}),
    "hard_impute": ("ratings", {"train.model": [{"type": "hard_impute", "rank": 2}]}),
    "dictionary": ("dictionary", {"train.model.n_components": 16, "ingest.patch_size": 4}),
    "overlapping_dictionary": ("signal", {}),
    "npe": ("embedding", {}),
    "chain": ("embedding-clusters", {}),
    "sparse_linear_classifier": ("clicks", {"ingest.hash_bits": 8}),
    "sparse_linear_regressor": ("libsvm-sweep", {"train.model.type": "sparse_linear_regressor"}),
}


def job_for(name, root):
    """The job that writes the stores `name` under `root`, from the example data there."""
    config, overrides = JOBS[name]
    content = parse_yaml((CONFIGS / f"{config}.yaml").read_text(), config)
    del content["apply"]
    content = map_leaves(lambda x: f"{root}/{x}" if str(x).startswith("data/") else x, content)
    outputs = {"train.output": f"{root}/models/{name}"}
    outputs |= {"ingest.output": f"{root}/work/{name}"} if "ingest" in content else {}
    return load_job(content, overrides | outputs)


def observe(name, root):
    """The data set's arrays, and what the model makes of them."""
    data, model = open_dataset(job_for(name, root).train.input), sd.load(f"{root}/models/{name}")
    arrays = {key: array.compute() for key, array in ({"X": data.X} | data.arrays).items()}
    methods = "score_samples", "decision_function", "predict", "transform"
    arrays["output"] = next(getattr(model, m) for m in methods if hasattr(model, m))(arrays["X"])
    return {
        key: array.toarray() if scipy.sparse.issparse(array) else np.array(array.tolist())
        for key, array in arrays.items()
    }


if __name__ == "__main__":
    root = "memory://fixtures"
    write_example_data(f"{root}/data")
    archive = Path(__file__).with_name(f"format-{FORMAT}.zip")
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as out:
        for name in JOBS:
            run_job(job_for(name, root))
            with out.open(f"expected/{name}.npz", "w") as file:
                np.savez(file, **observe(name, root))
        for path in places.list_files(root):
            if "/reports/" not in path:
                out.writestr(path, places.read_bytes(f"{root}/{path}"))
