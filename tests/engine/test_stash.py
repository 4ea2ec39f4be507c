"""A large state goes between the workers and the checkpoint's folder, a file a part."""

import dask
import numpy as np
import pytest

from sparsedist.engine import Accepts, FitLoop, PerBlock, Step, open_rows
from sparsedist.storage import places
from sparsedist.storage.checkpoints import Checkpoint
from tests.support import InterruptedFit, at_step, checkpoint_every_step, interrupt, on


@pytest.fixture(autouse=True)
def _every_state_is_large():
    with dask.config.set({"sparsedist.driver-state-bytes": 0}):
        yield


def count_to(last, folder, after_step=lambda: None):
    with open_rows(np.ones((4, 1)), Accepts(), seconds_per_entry=0, block_rows=2) as rows:

        def step(counts, _):
            after_step()
            graph = rows.graph()
            held = graph.run(keep=[graph.call(np.add, part, 1) for part in counts.parts])[1]
            return Step(PerBlock(held, counts.lineage + 1), {})

        loop = FitLoop(rows, 0, Checkpoint(folder, "key"))
        counts = loop.iterate("count", lambda: rows.place([np.zeros(1)] * 2), step, last).state
        values = rows.fetch(counts)
        loop.finish()
        return np.concatenate(values).tolist()


@pytest.mark.parametrize("damaged", [False, True])
def test_a_fit_resumes_from_its_parts_unless_one_is_lost(anywhere, damaged):
    with checkpoint_every_step(), at_step(3, interrupt), pytest.raises(InterruptedFit):
        count_to(5, anywhere)
    parts = [name for name in places.list_files(anywhere) if "/" in name]
    assert len(parts) == 2
    if damaged:
        places.remove(f"{anywhere}/{parts[0]}")
    with at_step(1, lambda: None) as steps:
        assert count_to(5, anywhere) == [5, 5]
    assert len(steps) == (5 if damaged else 2)
    assert not places.list_files(anywhere)


def test_cuts_bound_both_the_tasks_and_the_files(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("sparsedist.engine.stash._LONGEST_LINEAGE", 3)
    tasks, files = [], []

    def look():
        tasks.append(
            sum(key[0].startswith("add-") for key in list(cluster.cluster.scheduler.tasks))
        )
        files.append(len(list(tmp_path.glob("*/*/*"))))

    with on(cluster):
        assert count_to(24, tmp_path, look) == [24, 24]
    assert max(tasks) <= 12
    assert 2 <= max(files) <= 8
