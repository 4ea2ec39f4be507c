"""Linear models in jobs: each run scores the new files, then learns on from the current version."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from sparsedist.arrays import Array
from sparsedist.engine import Block, Rows, as_matrix
from sparsedist.errors import InputError
from sparsedist.jobs.actions import Action
from sparsedist.jobs.recipes import linear_holdout, linear_ledger
from sparsedist.jobs.recipes.linear_actions import actions_for
from sparsedist.jobs.recipes.linear_features import (
    feature_space,
    names_in_use,
    same_setting,
    same_space,
)
from sparsedist.jobs.recipes.linear_ledger import Part
from sparsedist.jobs.recipes.linear_picture import draw_model
from sparsedist.jobs.recipes.recipe import Recipe, Training, TrainOptions
from sparsedist.jobs.trained import Trained
from sparsedist.linear.evaluation import Evaluation, evaluate
from sparsedist.storage.datasets import Dataset, open_dataset
from sparsedist.storage.encoding import digest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_INCIDENTAL = {"block_rows", "parallel_tasks", "random_state", "warm_start"}
_LABEL = "label", "label_type"
_DAYS_SHOWN = 60


class LinearOptions(TrainOptions):
    labels: str | None = Field(None, description="A Zarr array of y, for input that has none.")
    weights: str | None = Field(None, description="A Zarr array of sample weights.")
    allow_restart: bool = Field(
        False, description="Start afresh on a change of settings even if learnt files are gone."
    )


class LinearRecipe(Recipe):
    Options = LinearOptions
    incremental = True

    def actions(self, model_class: type) -> Mapping[str, type[Action]]:
        return actions_for(model_class)

    def train(self, run: Training) -> Trained | None:
        run = run._replace(data=_labelled(run.data, run.options))
        if len(run.models) > 1:
            return self._train_chain(run)
        model, data = run.models[0].set_params(warm_start=True), run.data
        base = _base(run)
        before = base.extras if base else {"ledger": []}
        if not (parts := linear_ledger.unlearnt(data, before["ledger"], run.rejected)):
            return None
        current = base and _widened(base.model, data.X.shape[1])
        new = linear_ledger.fresh_rows(data, parts)
        if current is not None:
            model.adopt(current)
        chosen, earlier = linear_holdout.choose(parts, run.holdout), _ledger(run.previous)
        extras: dict[str, Any] = {"features": feature_space(data)}
        judging = []
        if run.previous is not None and _comparable(run.previous, model, extras["features"]):
            fair = (linear_holdout.unseen(part, run.holdout, earlier) for part in parts)
            judging = list(compress(chosen, fair))
        day, held_out = _learn(model, current, new, chosen, judging)

        extras["ledger"] = [
            *before["ledger"],
            *linear_ledger.entries(data, parts, map(len, chosen)),
        ]
        extras["names"] = names_in_use(model, data, before.get("names"))
        trained = Trained([model], _metrics(model, parts, day.figures if day else {}, base), extras)
        # If new settings are rejected, the files are not to blame.
        if run.previous is None or _settings(run.previous.model) == _settings(model):
            known = {entry["digest"] for entry in earlier}
            trained.sources = [part.source for part in parts if part.digest not in known]
        if held_out is not None and run.previous is not None:
            rival = current or _widened(run.previous.model, data.X.shape[1])
            if base is not None and day is not None:
                trained.comparison = linear_holdout.harm_of_a_broken_day(
                    model, rival, _usual_loss(base), day, held_out
                )
            trained.comparison = trained.comparison or linear_holdout.compare(
                model, rival, held_out
            )
        return trained

    def draw(self, trained: Trained, data: Dataset, figure: "Figure") -> None:
        draw_model(trained, figure)

    def _train_chain(self, run: Training) -> Trained | None:
        """The models before it change the features with every fit, so nothing carries over."""
        identity = digest([run.data.fingerprint, list(map(_settings, run.models))])
        if run.previous is not None and run.previous.extras.get("identity") == identity:
            return None
        trained = self.fit(run)
        trained.extras = {"identity": identity, "features": feature_space(run.data)}
        trained.metrics = _model_metrics(trained.model)
        return trained


def _labelled(data: Dataset, options: LinearOptions) -> Dataset:
    urls = {"y": options.labels, "weight": options.weights}
    given = {name: open_dataset(url) for name, url in urls.items() if url}
    arrays = data.arrays | {name: each.X for name, each in given.items()}
    if "y" not in arrays:
        raise InputError(
            "the input has no labels: name a label column in ingest.columns, or a Zarr array in "
            "train.options.labels"
        )
    for name, each in given.items():
        if each.X.shape != data.X.shape[:1]:
            raise InputError(f"{name} has shape {each.X.shape}, but X has {data.X.shape[0]} rows")
    fingerprint = digest([data.fingerprint, *(each.fingerprint for each in given.values())])
    return replace(data, X=as_matrix(data.X), arrays=arrays, fingerprint=fingerprint)


def _ledger(version: Trained | None) -> list[dict[str, Any]]:
    return list(version.extras.get("ledger", [])) if version else []


def _settings(model: Any) -> str:
    parameters = model.describe()["parameters"]
    return digest(
        [type(model).__name__, {k: parameters[k] for k in parameters.keys() - _INCIDENTAL}]
    )


def _base(run: Training) -> Trained | None:
    """The version to go on from, or None to start afresh."""
    previous, model = run.previous, run.models[0]
    if previous is None:
        return None
    if not (ledger := _ledger(previous)):
        alike = [type(each) for each in previous.models] == [type(model)]
        if alike and not run.options.allow_restart:
            raise InputError(
                "cannot go on from the current version: no job made it, so the files that it has "
                "learnt are unknown. Roll back to a job's version, choose another train.output, "
                "or set train.options.allow_restart to start afresh"
            )
        return None
    spaces = previous.extras["features"], feature_space(run.data)
    if type(previous.model) is not type(model):
        obstacle = "the type of model has changed"
    elif not same_space(*spaces):
        obstacle = "the features have changed"
    elif not same_setting(*spaces, *_LABEL):
        obstacle = "the label column has changed"
    else:
        obstacle = model.obstacle_to_continuing(previous.model)
    as_before = _settings(model) == _settings(previous.model) and same_setting(*spaces, "weight")
    if obstacle is None and as_before:
        return previous
    if linear_ledger.holds_all(run.data, ledger) or (obstacle and run.options.allow_restart):
        logger.info("Training afresh, as %s", obstacle or "the parameters have changed")
        return None
    if obstacle is None:
        return previous
    raise InputError(
        f"cannot go on from the current version, as {obstacle}, and the input lacks files that it "
        "has learnt. Ingest those too, choose another train.output, or set "
        "train.options.allow_restart to start afresh without them"
    )


def _widened(model: Any, width: int) -> Any:
    return model if model.n_features_in_ == width else copy.copy(model).widen(width)


def _comparable(previous: Trained, model: Any, space: dict[str, Any]) -> bool:
    """Whether the rows of this input give both versions the same kind of loss."""
    if not _ledger(previous) or previous.model.loss != model.loss:
        return False
    spaces = previous.extras["features"], space
    return same_space(*spaces) and same_setting(*spaces, *_LABEL)


def _learn(
    model: Any, current: Any, new: Dataset, chosen: list[Array], judging: list[Array]
) -> tuple[Evaluation | None, Block | None]:
    """Fit all but the `chosen` rows. Return how `current` fares, and the latest rows `judging`."""
    given = weight = new.arrays.get("weight")
    if any(map(len, chosen)):
        learnt = np.ones(new.X.shape[0], np.bool_)
        learnt[np.concatenate(chosen)] = False
        weight = learnt if given is None else given * learnt
    wanted = np.concatenate([np.empty(0, np.int64), *judging])[-linear_holdout.MOST_JUDGED :]
    day = held_out = None

    def look(rows: Rows) -> None:
        nonlocal day, held_out
        if len(wanted):
            own = None if given is None else np.asarray(given[wanted], np.float64)
            held_out = rows.take(wanted)._replace(weight=own)
        if current is not None:
            day = evaluate(current, rows, held_out)

    model.fit_after(look, new.X, new.arrays["y"], weight)
    return day, held_out


def _model_metrics(model: Any) -> dict[str, Any]:
    return {
        "non-zero weights": int(np.count_nonzero(model.coef_)),
        "alpha": float(model.alpha_),
        "progressive loss": float(model.progressive_loss_),
        "parallel tasks": int(model.parallel_tasks_),
    } | ({"path": model.path_} if model.path_ else {})


def _usual_loss(version: Trained) -> float:
    return float(version.metrics.get("progressive loss so far", version.model.progressive_loss_))


def _metrics(
    model: Any, parts: list[Part], scores: dict[str, float], base: Trained | None
) -> dict[str, Any]:
    n_rows = sum(part.stop - part.fresh for part in parts)
    earlier = base.metrics if base else {}
    metrics: dict[str, Any] = {"new files": len(parts), "new rows": n_rows}
    metrics["rows so far"] = earlier.get("rows so far", 0) + n_rows
    usual, share = _usual_loss(base) if base else 0.0, n_rows / metrics["rows so far"]
    metrics["progressive loss so far"] = usual + share * (float(model.progressive_loss_) - usual)
    days = earlier.get("days, before learning", [])
    if scores:
        names = parts[0].name + f" … {parts[-1].name}" * (len(parts) > 1)
        days = [*days, {"files": names, "rows": n_rows} | scores][-_DAYS_SHOWN:]
    return metrics | scores | _model_metrics(model) | {"days, before learning": days}
