"""Keep large values in files where they were made, so that a task reads only the rows it needs.

Dask's own spilling reads a whole value back for every use, and then writes it out again.
"""

import mmap
import pickle
import tempfile
import time
import weakref
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import dask
from distributed import WorkerPlugin, get_worker
from distributed.diskutils import WorkSpace
from distributed.protocol import dask_deserialize, dask_serialize
from distributed.system import MEMORY_LIMIT

_ALIGNMENT = 64
# The share of a worker's memory that a task's stowed inputs claim. Dask refuses more than all of
# it, and spills a value above 0.6 by itself, without pushing others out.
_WEIGHT = 0.65
_PAUSE_SECONDS = 10


class _Record(NamedTuple):
    path: str
    outline: bytes  # the value without its arrays' contents
    spans: list[tuple[int, int]]  # where these lie in the file
    weight: int


class Stowed:
    """A task's result on disk. The file goes when Dask drops the result."""

    def __init__(self, record: _Record) -> None:
        self.record = record

    def __sizeof__(self) -> int:
        """As much as Dask allows, so that tasks come to the file rather than send for it."""
        return self.record.weight

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the value itself."""
        return opened, (opened(self),)


def stow(value: Any, together: int = 1) -> Stowed:
    """The result for the calling task. Later tasks may take `together` such values at once."""
    worker = None
    with suppress(ValueError):
        worker = get_worker()
    own = None if worker else _own_folder(dask.config.get("temporary-directory", None))
    folder = worker.local_directory if worker else own and own.dir_path
    buffers: list[pickle.PickleBuffer] = []
    spans: list[tuple[int, int]] = []
    outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
    handle, path = tempfile.mkstemp(prefix="sparsedist-", dir=folder)
    limit = (worker and worker.memory_manager.memory_limit) or MEMORY_LIMIT
    stowed = Stowed(_Record(path, outline, spans, int(_WEIGHT * limit / together)))
    if worker:
        sweeper = worker.plugins.setdefault(_Sweeper.name, _Sweeper())
        sweeper.paths[worker.get_current_task()].append(path)
    else:
        weakref.finalize(stowed, _remove, path, own)
    with open(handle, "wb") as file:
        for buffer in buffers:
            file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
            spans.append((file.tell(), file.tell() + file.write(buffer.raw())))
    return stowed


@cache
def _own_folder(parent: str | None) -> Any:
    """Like a worker's, it is locked while in use, and swept away by the next if abandoned."""
    space = WorkSpace(Path(parent or tempfile.gettempdir(), "dask-scratch-space"))
    return space.new_work_dir(prefix="sparsedist-")


def _remove(path: str, _folder: Any) -> None:
    """Holding the folder until now keeps it from being deleted first."""
    Path(path).unlink(missing_ok=True)


def opened(value: Any) -> Any:
    """A stowed value with read-only views of its file for arrays; any other as it is."""
    if not isinstance(value, Stowed):
        return value
    path, outline, spans, _ = value.record
    with open(path, "rb") as file:
        view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return pickle.loads(outline, buffers=[view[start:stop] for start, stop in spans])


def wait_for_paused(client: Any) -> None:
    """Dask gives the tasks of a paused worker to others, and would send them all its files."""
    deadline = time.monotonic() + _PAUSE_SECONDS
    while client is not None and time.monotonic() < deadline:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        if all(worker["status"] != "paused" for worker in workers):
            return
        time.sleep(0.05)


class _Sweeper(WorkerPlugin):  # type: ignore[misc]
    """Removes a task's files with its result, also if the driver has died."""

    name = "sparsedist-stowed-values"

    def __init__(self) -> None:
        self.paths: dict[Any, list[str]] = defaultdict(list)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        # A running task that is "released" may yet be resumed.
        if finish == "forgotten" or (start, finish) == ("memory", "released"):
            for path in self.paths.pop(key, ()):
                Path(path).unlink(missing_ok=True)


@dask_serialize.register(Stowed)  # type: ignore[untyped-decorator]
def _serialize(stowed: Stowed, context: Any = None) -> tuple[dict[str, Any], list[Any]]:
    """Only a connection has a context. Without one Dask is spilling, and the record is enough."""
    if context:
        raise NotImplementedError  # Dask then pickles
    return {}, [pickle.dumps(stowed.record)]


@dask_deserialize.register(Stowed)  # type: ignore[untyped-decorator]
def _deserialize(_: dict[str, Any], frames: list[Any]) -> Stowed:
    return Stowed(pickle.loads(frames[0]))
