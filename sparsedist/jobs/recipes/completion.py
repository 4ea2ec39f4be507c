"""Completion in jobs: ids kept with the model, a nightly warm start, and a gate on entries."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsedist.arrays import Array
from sparsedist.errors import InputError
from sparsedist.jobs.actions import Action
from sparsedist.jobs.recipes.completion_actions import FillGaps, PredictPairs, Recommend
from sparsedist.jobs.recipes.completion_holdout import FEWEST, EntryHoldOut
from sparsedist.jobs.recipes.completion_ids import ID_ARRAYS, model_columns
from sparsedist.jobs.recipes.recipe import Recipe, Training
from sparsedist.jobs.trained import Comparison, Trained
from sparsedist.storage.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LOSS = "held-out RMSE"
_REPORTED = {
    "alpha": "alpha_",
    "rank": "rank_",
    "rank cap": "max_rank_",
    "rank cap binds": "rank_cap_binds_",
    "objective": "objective_",
    "duality gap": "duality_gap_",
}


class CompletionRecipe(Recipe):
    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        return {"recommend": Recommend, "predict": PredictPairs, "transform": FillGaps}

    def train(self, run: Training) -> Trained | None:
        if len(run.models) > 1:
            return super().train(run)
        [model], data, previous = run.models, run.data, run.previous
        hold_out, columns = EntryHoldOut(data, run.holdout), _previous_columns(data, previous)
        warm = model.warm_start and _can_continue(model, previous, columns)
        if warm and previous:
            model.adopt(previous.model)
        trained = Trained([model.fit(hold_out.learnt())])
        trained.extras = {
            name: np.asarray(data.arrays[name]) for name in ID_ARRAYS if name in data.arrays
        }
        if "row" in (names := data.attributes.get("columns", {})):
            trained.extras["columns"] = names
        trained.metrics = _metrics(model) | {"warm start": warm}
        if hold_out.below:
            _judge(trained, previous, columns, hold_out)
        return trained

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        model = trained.model
        axes = figure.subplots(1, 2 if model.path_ else 1, squeeze=False)[0]
        axes[-1].bar(np.arange(1, model.rank_ + 1), model.singular_values_)
        axes[-1].xaxis.get_major_locator().set_params(integer=True)
        axes[-1].set(title="Singular values", xlabel="component")
        if not model.path_:
            return
        for cap in sorted({point["max_rank"] for point in model.path_}):
            leg = [(p["alpha"], p["rmse"]) for p in model.path_ if p["max_rank"] == cap]
            axes[0].plot(*zip(*leg, strict=True), marker="o", label=f"rank up to {cap}")
        axes[0].axvline(model.alpha_, color="grey", linestyle=":", label="chosen")
        axes[0].set(title="The λ path", xlabel="λ", ylabel="validation RMSE", xscale="log")
        axes[0].legend(frameon=False)


def _previous_columns(data: Dataset, previous: Trained | None) -> Array | None:
    """The current version's column for each of the data's, if the two have any in common."""
    if previous is None or len(previous.models) > 1 or not hasattr(previous.model, "scorer"):
        return None
    try:
        return model_columns(data, previous)
    except InputError:
        return None


def _can_continue(model: Any, previous: Trained | None, columns: Array | None) -> bool:
    """Whether the current version treats the data alike, and items have only been appended."""
    if previous is None or columns is None or type(old := previous.model) is not type(model):
        return False
    appended = np.array_equal(columns[: old.n_features_in_], np.arange(old.n_features_in_))
    return appended and (old.center, old.scale) == (model.center, model.scale)


def _metrics(model: Any) -> dict[str, Any]:
    metrics = {"entries": int(model.column_counts_.sum())}
    metrics |= {name: getattr(model, key) for name, key in _REPORTED.items() if hasattr(model, key)}
    if model.held_out_rmse_ is not None:
        metrics |= {"validation RMSE": model.held_out_rmse_, "path": model.path_}
    return metrics


def _judge(
    trained: Trained, previous: Trained | None, columns: Array | None, hold_out: EntryHoldOut
) -> None:
    scorer, scale = trained.model.scorer(), trained.model.column_scale_
    own, weights = np.arange(len(scale)), 1 / np.where(scale > 0, scale, np.inf)
    errors = hold_out.errors(scorer, own, hold_out.below, weights)
    trained.extras["held_out_below"] = hold_out.below
    trained.metrics["held-out entries"] = errors.n_entries
    if errors.n_entries:
        trained.metrics[_LOSS] = float(np.sqrt(errors.squares / errors.n_entries))
    if previous is None or columns is None:
        return
    # Only entries that both versions held out, of items that both know.
    common = min(hold_out.below, previous.extras.get("held_out_below", 0)), weights * (columns >= 0)
    new = hold_out.errors(scorer, own, *common)
    if new.n_entries >= FEWEST / 2:
        old = hold_out.errors(previous.model.scorer(), columns, *common)
        losses = (float(np.sqrt(each.scaled_squares / each.n_entries)) for each in (new, old))
        trained.comparison = Comparison(_LOSS, *losses)
