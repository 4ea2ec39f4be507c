"""Which rows of a data set a linear model has still to learn.

The ledger lists the files learnt, by content. It is committed with the optimiser's state, so a
retry learns nothing twice, and a rollback rewinds both.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from sparsedist.arrays import Matrix
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.encoding import digest

logger = logging.getLogger(__name__)

_PER_ROW = ("y", "weight")
_EDGE_ROWS = 32


class Part(NamedTuple):
    """A file of the data set: rows `start:stop`, of which those from `fresh` on are not learnt."""

    name: str
    url: str
    digest: str
    start: int
    stop: int
    fresh: int

    @property
    def source(self) -> str:
        """How a rejected version names the file."""
        return f"{self.name}#{self.digest}"


def parts_of(data: Dataset) -> list[Part]:
    """The data set's files in order, each content once. A plain Zarr array is one file."""
    whole = {"name": "array", "url": "", "digest": data.fingerprint, "start": 0}
    parts: dict[str, Part] = {}
    for file in data.attributes.get("files") or [whole | {"stop": data.X.shape[0]}]:
        fields = [file[name] for name in ("name", "url", "digest", "start", "stop", "start")]
        if file["stop"] > file["start"]:
            parts.setdefault(file["digest"], Part(*fields))
    return list(parts.values())


def unlearnt(
    data: Dataset, ledger: Sequence[dict[str, Any]], rejected: frozenset[str]
) -> list[Part]:
    """The files that are neither in the ledger nor rejected. Of one that has grown, its new end."""
    known = {entry["digest"] for entry in ledger} | {each.rpartition("#")[2] for each in rejected}
    latest = {entry["url"]: entry for entry in ledger}
    parts = []
    for part in parts_of(data):
        if part.digest in known:
            continue
        if old := latest.get(part.url):
            end = part.start + old["rows"]
            if end <= part.stop and _edges(data, [(part.start, end)]) == [old["edges"]]:
                part = part._replace(fresh=end)
            else:
                logger.warning("%s has been replaced, and is learnt as a new file", part.name)
        if part.fresh < part.stop:
            parts.append(part)
        else:
            logger.warning("%s has changed but has no more rows: it is not learnt again", part.name)
    return parts


def holds_all(data: Dataset, ledger: Sequence[dict[str, Any]]) -> bool:
    """Whether a model trained afresh on the data set would miss no file in the ledger."""
    parts = parts_of(data)
    digests, urls = {part.digest for part in parts}, {part.url for part in parts}
    # An entry that is no growth of the one before stands for other rows under the same name.
    contents = Counter(entry["url"] for entry in ledger if not entry["grown"])
    return all(
        entry["digest"] in digests or (entry["url"] in urls and contents[entry["url"]] == 1)
        for entry in ledger
    )


def entries(data: Dataset, parts: Sequence[Part], held_out: Iterable[int]) -> list[dict[str, Any]]:
    """What the ledger keeps of these files, of which so many rows each are `held_out`."""
    edges = _edges(data, [(part.start, part.stop) for part in parts])
    return [
        {
            "name": part.name,
            "url": part.url,
            "digest": part.digest,
            "rows": part.stop - part.start,
            "edges": edge,
            "grown": part.fresh > part.start,
            "held_out": count,
        }
        for part, edge, count in zip(parts, edges, held_out, strict=True)
    ]


def fresh_rows(data: Dataset, parts: Sequence[Part]) -> Dataset:
    """X, y and any weights of the rows still to learn."""
    spans: list[slice] = []
    for part in parts:
        follows = spans and spans[-1].stop == part.fresh
        spans.append(slice(spans.pop().start if follows else part.fresh, part.stop))

    def select(array: Matrix) -> Matrix:
        return da.concatenate([array[span] for span in spans]) if spans[1:] else array[spans[0]]

    X = select(data.X)
    if hasattr(data.X, "indptr") and X is not data.X:
        # This spares the engine a pass to count the entries.
        lengths = [np.diff(data.X.indptr[span.start : span.stop + 1]) for span in spans]
        X.indptr = np.concatenate([[0], *lengths]).cumsum()
    arrays = {name: select(data.arrays[name]) for name in _PER_ROW if name in data.arrays}
    return replace(data, X=X, arrays=arrays)


def _edges(data: Dataset, spans: Sequence[tuple[int, int]]) -> list[str]:
    """A digest of the first and last rows of each span, by which a grown file is recognised."""
    ends = [
        [slice(start, min(start + _EDGE_ROWS, stop)), slice(max(stop - _EDGE_ROWS, start), stop)]
        for start, stop in spans
    ]
    lazy = [[(data.X[end], data.arrays["y"][end]) for end in both] for both in ends]
    return [digest([_plain(*end) for end in both]) for both in dask.compute(*lazy)]


def _plain(X: Matrix, y: Matrix) -> list[Any]:
    """Rows in a form that does not depend on the data set's width or on its types."""
    parts = (X.data, X.indices, X.indptr) if hasattr(X, "indptr") else (X,)
    # One label with a fraction, anywhere in the data set, turns every 1 into 1.0.
    labels = [
        int(each) if isinstance(each, float) and each.is_integer() else each for each in y.tolist()
    ]
    return [*(np.asarray(part, np.float64) for part in parts), labels]
