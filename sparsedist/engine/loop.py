"""The one fit loop: convergence, history, progress, checkpoints and resume.

A solver is ordinary code that wraps its long work in `iterate` and `once`. To resume, it simply
runs again from the top: finished stages return their recorded results, and the interrupted one
goes on from its last step. So a solver must keep all that changes in the state it returns, and
draw all randomness from `rng`. States are arrays, scalars, `PerBlock`s and (named) tuples, lists
or dicts of them. Stages may nest.
"""

import logging
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sparsedist.engine.progress import Progress, announce
from sparsedist.engine.rows import Rows
from sparsedist.engine.stash import Stash
from sparsedist.errors import StoreError
from sparsedist.settings import setting
from sparsedist.storage.checkpoints import Checkpoint

S = TypeVar("S")
logger = logging.getLogger(__name__)
# Not in Dask's configuration, which all threads share.
_keeping = ContextVar("keeping_checkpoints", default=False)


@contextmanager
def keeping_checkpoints() -> Iterator[None]:
    """Finished fits leave their checkpoints, so that a crash before the commit can still resume."""
    token = _keeping.set(True)
    try:
        yield
    finally:
        _keeping.reset(token)


class Step(NamedTuple, Generic[S]):
    """What one iteration returns."""

    state: S
    metrics: dict[str, float]
    converged: bool = False


class Outcome(NamedTuple, Generic[S]):
    """Where a stage stands: its state, and the metrics of each step so far."""

    state: S
    history: list[dict[str, float]]
    converged: bool


class FitLoop:
    """Runs the stages of one fit on `rows`, resuming from `checkpoint` if it was made for them."""

    def __init__(self, rows: Rows, seed: int, checkpoint: Checkpoint | None = None) -> None:
        self._rows, self._seed, self._checkpoint = rows, seed, checkpoint
        self._records: dict[str, Any] = {}
        self._path = ""
        self._next_save = time.monotonic() + setting("checkpoint-seconds")
        self._stash = Stash(rows, checkpoint)
        saved = checkpoint.read() if checkpoint else None
        if saved is not None and saved["data"] == rows.fingerprint:
            self._resume(saved)

    def rng(self, *labels: str | int) -> np.random.Generator:
        """A generator that depends on the fit's seed and on `labels` alone."""
        return np.random.default_rng([self._seed, *(zlib.crc32(f"{x}".encode()) for x in labels)])

    def once(self, name: str, compute: Callable[[], S]) -> S:
        """`compute()`, unless a checkpoint has its result. `name` is unique among its siblings."""
        path = f"{self._path}/{name}"
        if path in self._records:
            result: S = self._records[path]
            return result
        with self._inside(path):
            result = compute()
        self._record(path, result)
        return result

    def iterate(
        self, name: str, start: Callable[[], S], step: Callable[[S, int], Step[S]], max_iter: int
    ) -> Outcome[S]:
        """From `start()`, take `step(state, steps so far)` until it converges or `max_iter`."""
        path = f"{self._path}/{name}"
        outcome: Outcome[S] = self.once(name, lambda: Outcome(start(), [], False))
        while not outcome.converged and (done := len(outcome.history)) < max_iter:
            with self._inside(f"{path}/{done}"):
                state, metrics, converged = step(outcome.state, done)
            metrics = {key: float(value) for key, value in metrics.items()}
            outcome = Outcome(
                self._stash.shortened(state), [*outcome.history, metrics], bool(converged)
            )
            self._record(path, outcome)
            announce(Progress(name, done + 1, max_iter, metrics))
        return outcome

    def finish(self) -> None:
        if self._checkpoint and not _keeping.get():
            self._checkpoint.remove()

    @contextmanager
    def _inside(self, path: str) -> Iterator[None]:
        outer, self._path = self._path, path
        try:
            yield
        finally:
            self._path = outer

    def _record(self, path: str, result: Any) -> None:
        if self._checkpoint is None:
            return
        # A result replaces the records of the inner stages that produced it.
        self._records = {
            key: value for key, value in self._records.items() if not key.startswith(f"{path}/")
        } | {path: result}
        if time.monotonic() >= self._next_save:
            fingerprint = self._rows.fingerprint
            began = time.monotonic()
            records = self._stash.put(self._records)
            self._checkpoint.write({"data": fingerprint, "seed": self._seed, "records": records})
            self._stash.checkpointed(records)
            affordable = (time.monotonic() - began) * (1 / setting("checkpoint-share") - 1)
            self._next_save = time.monotonic() + max(setting("checkpoint-seconds"), affordable)

    def _resume(self, saved: dict[str, Any]) -> None:
        try:
            self._records, self._seed = self._stash.get(saved["records"]), saved["seed"]
        except StoreError as error:
            logger.warning("Ignoring a damaged checkpoint: %s", error)
        else:
            logger.info("Resuming from a checkpoint")
            self._stash.checkpointed(saved["records"])
