"""Learn handwritten digits from two days' files, scoring the second day before it is learnt."""

from pathlib import Path

from sklearn.datasets import dump_svmlight_file, load_digits

from sparsedist.demo import RunJob
from sparsedist.jobs.trained import Trained
from sparsedist.storage.outputs import staged
from sparsedist.storage.versions import VersionedStore


def run(folder: Path, run_job: RunJob) -> str:
    pixels, digits = load_digits(return_X_y=True)
    model, weights = str(folder / "model"), str(folder / "weights.csv")
    for day in (1, 2):
        file = folder / "days" / f"day-{day}.svm"
        with staged(file) as staging:
            dump_svmlight_file(
                pixels[day - 1 :: 2], digits[day - 1 :: 2], staging, zero_based=False
            )
        job = {
            "ingest": {"kind": "libsvm", "source": str(file), "output": str(folder / "data")},
            "train": {
                "model": {"type": "sparse_linear_classifier", "alpha": 0.002},
                "output": model,
            },
            "apply": {"action": "export", "output": weights},
        }
        run_job(f"linear-day-{day}", job)
    metrics = Trained.read(VersionedStore(model, "model").get()).metrics
    return (
        f"Linear: {metrics['accuracy']:.1%} of day 2's digits were right before it was learnt; "
        f"{metrics['non-zero weights']} non-zero weights in {weights}"
    )
