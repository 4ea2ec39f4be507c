"""What jobs, the command line and the flows add to the estimators' own time."""

from functools import partial

from benchmarks.interfaces import applying, memory, startup, training

CASES = {
    "startup": startup.commands,
    "threads": partial(training.interfaces, on_cluster=False),
    "cluster": partial(training.interfaces, on_cluster=True),
    "apply": applying.actions,
    "store": applying.save_and_load,
    "beyond-memory": memory.train_and_apply,
}
