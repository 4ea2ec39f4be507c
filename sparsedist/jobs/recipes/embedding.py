"""NPE in jobs: its figures and picture, and the `neighbors` action."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from sparsedist.arrays import Matrix
from sparsedist.embedding import find_neighbors
from sparsedist.embedding.plan import Method, NeighborCount
from sparsedist.embedding.points import Metric
from sparsedist.jobs.actions import Action, RowAction, Source
from sparsedist.jobs.recipes.recipe import Recipe, Training
from sparsedist.jobs.trained import Trained
from sparsedist.parameters import Fraction, Positive
from sparsedist.storage.datasets import Dataset
from sparsedist.storage.tables import to_table, write_parquet
from sparsedist.storage.writing import in_order, write_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_NEIGHBORS = 12
_DRAWN_ROWS, _DRAWN_CHUNKS = 3000, 16


class Neighbors(Action):
    """The graph of the input's rows or, if the job has a model, of their embeddings."""

    n_neighbors: NeighborCount | None = None
    radius: Positive | None = None
    method: Method = "auto"
    metric: Metric = "euclidean"
    target_recall: Fraction = 0.98

    feeds_model = True
    check_output = RowAction.check_output

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.n_neighbors is not None and self.radius is not None:
            raise ValueError("give either n_neighbors or radius")
        return self

    def write(self, trained: Trained | None, source: Source, url: str) -> dict[str, Any]:
        data, options = source.dataset, self.model_dump(exclude_none=True)
        X = data.X if trained is None else trained.model.transform(trained.prepare(data.X))
        default: dict[str, Any] = {} if self.radius else {"n_neighbors": _DEFAULT_NEIGHBORS}
        graph = find_neighbors(X, **default | options)
        if url.lower().endswith(".parquet"):
            write_parquet(_edge_tables(graph.matrix(), data.arrays.get("row_ids")), url)
        else:
            write_array(graph.matrix(), url)
        return {"rows": X.shape[0], "recall": graph.recall}


class EmbeddingRecipe(Recipe):
    """Each fit has a basis of its own, so versions are checked for soundness, not compared."""

    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        return {**super().actions(model_class), "neighbors": Neighbors}

    def fit(self, run: Training) -> Trained:
        trained = super().fit(run)
        model = trained.model
        trained.metrics |= {
            "objective": float(model.eigenvalues_.sum()),
            "recall": model.recall_,
            "distinct rows": model.n_distinct_,
            "rows rebuilt from neighbours": model.n_rebuilt_,
            "ridge": model.ridge_,
        }
        return trained

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        model, rows = trained.model, _spread_rows(data.X.chunks[0])
        embedded = model.transform(trained.prepare(data.X))[rows].compute()
        labels = data.arrays["y"][rows].compute() if "y" in data.arrays else np.zeros(len(rows))
        colours = np.unique(labels, return_inverse=True)[1]
        scatter, spectrum = figure.subplots(1, 2, width_ratios=[3, 2])
        if embedded.shape[1] == 1:
            scatter.hist(embedded[:, 0], bins=60)
            scatter.set(title="The embedding", xlabel="component 0", ylabel="rows")
        else:
            palette = {"cmap": "tab10", "vmin": 0, "vmax": 10} if colours.max() < 10 else {}
            scatter.scatter(*embedded[:, :2].T, c=colours, s=6, lw=0, **palette)
            title = "The embedding, coloured by label" if colours.any() else "The embedding"
            scatter.set(title=title, xlabel="component 0", ylabel="component 1")
        spectrum.bar(np.arange(len(model.eigenvalues_)), model.eigenvalues_)
        spectrum.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        spectrum.set(title="Variance that neighbours leave over", xlabel="component")


def _spread_rows(chunks: tuple[int, ...]) -> Matrix:
    """Row numbers from a few chunks over the whole input, so that few are read."""
    starts, step = np.cumsum([0, *chunks]), -(-len(chunks) // _DRAWN_CHUNKS)
    rows = np.concatenate([np.arange(*starts[i : i + 2]) for i in range(0, len(chunks), step)])
    return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _DRAWN_ROWS), False))


def _edge_tables(graph: Matrix, row_ids: Matrix) -> Iterator[pa.Table]:
    """A row for each edge. Without ids, rows go by their numbers."""
    ids = None if row_ids is None else to_table({"id": row_ids.compute()})["id"]
    start = 0
    for band in in_order(list(graph.blocks)):
        rows = np.repeat(np.arange(band.shape[0]), np.diff(band.indptr))
        ends = {"id": start + rows, "neighbor": band.indices.astype(np.int64)}
        named = ends if ids is None else {name: ids.take(each) for name, each in ends.items()}
        ranks = 1 + np.arange(len(rows)) - band.indptr[rows]
        yield pa.table(named | {"rank": ranks.astype(np.int32), "distance": band.data})
        start += band.shape[0]
