"""The plain way to train, judge and draw a model or a chain. Algorithms override what differs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict
from sklearn.utils.validation import has_fit_parameter

from sparsedist.arrays import Array, Matrix, map_leaves
from sparsedist.engine import Accepts, as_matrix, open_rows
from sparsedist.jobs.actions import Action, Predict, PredictProba, RowAction, Score, Transform
from sparsedist.jobs.holdout import HeldOut, hold_out_rows
from sparsedist.jobs.trained import Comparison, Trained
from sparsedist.storage.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROW_ACTIONS: dict[str, type[RowAction]] = {
    "predict": Predict,
    "predict_proba": PredictProba,
    "score": Score,
    "transform": Transform,
}
# Parameters that may change from one night to the next without spoiling a warm start.
_INCIDENTAL = {"block_rows", "checkpoint", "max_iter", "random_state", "tol", "warm_start"}


class TrainOptions(BaseModel):
    """The job's `train.options`. A recipe that takes some subclasses this."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Training(NamedTuple):
    """All that a recipe is given to train one version."""

    models: list[Any]  # unfitted, with the job's seed and checkpoint folder set
    data: Dataset
    previous: Trained | None  # the store's current version
    options: Any  # an instance of the recipe's `Options`
    holdout: float  # the share of the data to keep back for the gate
    rejected: frozenset[str]  # the `sources` of versions that stand rejected


class Recipe:
    Options: ClassVar[type[TrainOptions]] = TrainOptions
    # Whether a version adds to the one before. `train` is then asked on every run, and decides
    # whether there is anything new; a day without input files is no error.
    incremental: ClassVar[bool] = False
    # What `loss` measures, or None if versions cannot be compared on held-out rows.
    loss_name: ClassVar[str | None] = None

    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        """The values that `apply.action` may take."""
        return {
            name: action
            for name, action in _ROW_ACTIONS.items()
            if hasattr(model_class, action.method)
        }

    def builds_on_previous(self, models: list[Any]) -> bool:
        """Whether a run must start again if another one commits first."""
        return self.incremental or any(getattr(model, "warm_start", False) for model in models)

    def train(self, run: Training) -> Trained | None:
        """The next version with its `comparison`, or None if there is nothing to learn."""
        # A chain's last model works in a basis that changes with every fit.
        judged = self.loss_name is not None and len(run.models) == 1
        data, held_out = hold_out_rows(run.data, run.holdout * judged, run.models[0].accepts)
        trained = self.fit(run._replace(data=data))
        if held_out is not None:
            self._judge(trained, run.previous, held_out)
            trained.sample = held_out.X
        return trained

    def fit(self, run: Training) -> Trained:
        """Fit each model of the chain to the output of the one before."""
        X, first, previous = run.data.X, run.models[0], run.previous
        warm = getattr(first, "warm_start", False)
        if previous and warm and _can_continue(first, previous, run.data):
            first.adopt(previous.models[0])
        for model in run.models:
            weighted = "weight" in run.data.arrays and has_fit_parameter(model, "sample_weight")
            weights = {"sample_weight": run.data.arrays["weight"]} if weighted else {}
            model.fit(X, run.data.arrays.get("y"), **weights)
            if model is not run.models[-1]:
                X = model.transform(X)
        names = run.data.feature_names
        return Trained(run.models, extras={} if names is None else {"feature_names": names})

    def loss(self, trained: Trained, X: Array) -> float:
        """A positive loss on held-out rows; the gate looks at the ratio of two."""
        raise NotImplementedError

    def faults(self, trained: Trained) -> list[str]:
        """Why the version is not sound, if it is not."""

        def broken(value: Any) -> bool:
            leaves: list[Any] = []
            map_leaves(leaves.append, value)
            arrays = [x for x in leaves if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
            return not all(np.isfinite(array).all() for array in arrays)

        return [
            f"{name} is not finite"
            for model in trained.models
            for name, value in model.describe()["fitted"].items()
            if broken(value)
        ]

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        """Add the algorithm's own picture to the report's empty figure, 9 by 4 inches."""

    def _judge(self, trained: Trained, previous: Trained | None, held_out: HeldOut) -> None:
        assert self.loss_name is not None
        trained.metrics["held-out rows"] = len(held_out.X)
        trained.metrics[self.loss_name] = self.loss(trained, held_out.X)
        trained.extras["held_out_below"] = held_out.below
        if previous is None or not same_shape(previous, trained):
            return
        unseen = held_out.X[held_out.hashes < previous.extras.get("held_out_below", 0)]
        if len(unseen) >= min(len(held_out.X), 100):
            losses = self.loss(trained, unseen), self.loss(previous, unseen)
            trained.comparison = Comparison(self.loss_name, *losses)


def same_shape(one: Trained, other: Trained) -> bool:
    """Whether two versions are chains of the same types on input of the same columns."""
    types, other_types = ([type(model) for model in each.models] for each in (one, other))
    return types == other_types and _takes(one, other.models[0].n_features_in_, other.feature_names)


def sample_rows(X: Matrix, size: int, n_chunks: int = 16) -> Array:
    """Up to `size` dense rows, the same on every run, from chunks spread over the Dask array X."""
    X = as_matrix(X)
    X = X.blocks[:: -(-X.numblocks[0] // n_chunks)]
    with open_rows(X, Accepts(nan=True), seconds_per_entry=0) as rows:
        return np.asarray(rows.sample(size, np.random.default_rng(0)).X)


def _takes(trained: Trained, width: int, names: Array | None) -> bool:
    learnt = trained.feature_names
    same_names = names is None or learnt is None or list(names) == list(learnt)
    return trained.models[0].n_features_in_ == width and same_names


def _can_continue(model: Any, previous: Trained, data: Dataset) -> bool:
    old, X = previous.models[0], data.X
    if type(old) is not type(model):
        return False
    if X.ndim == 2 and not _takes(previous, X.shape[1], data.feature_names):
        return False
    was, now = old.get_params(), model.get_params()
    return all(np.array_equal(was[name], now[name]) for name in now.keys() - _INCIDENTAL)
