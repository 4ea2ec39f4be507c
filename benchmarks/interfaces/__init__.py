"""What jobs, the command line and the flows add to the estimators' own time."""

from functools import partial

from benchmarks.interfaces import applying, memory, startup, training

CASES = {
    "startup": startup.commands,
    "compile": startup.first_use,
    "threads": partial(training.interfaces, on_cluster=False),
    "cluster": partial(training.interfaces, on_cluster=True),
    "apply": applying.actions,
    "store": applying.save_and_load,
    # One result of each kind that passes through the driver.
    "memory-parquet": partial(memory.train_and_apply, "mixture", "predict_proba", "p.parquet"),
    "memory-csr": partial(memory.train_and_apply, "dictionary", "transform", "codes.zarr"),
}
