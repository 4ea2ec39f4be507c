"""The report's picture of a linear model: its loss, and its largest weights."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sparsedist.jobs.recipes.linear_features import weight_table
from sparsedist.jobs.trained import Trained

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WEIGHTS_SHOWN, _LONGEST_NAME = 16, 32


def draw_model(trained: Trained, figure: "Figure") -> None:
    losses, weights = figure.subplots(1, 2)
    (_draw_path if trained.model.path_ else _draw_learning)(trained.model, losses)
    table = weight_table(trained.model, trained.extras, _WEIGHTS_SHOWN)
    shown = slice(np.size(trained.model.intercept_), None)
    values, names = table["weight"][shown], [n[:_LONGEST_NAME] for n in table["feature"][shown]]
    if "class" in table:
        names = [
            f"{name} → {label!s:.12}"
            for name, label in zip(names, table["class"][shown], strict=True)
        ]
    colours = ["C0" if value > 0 else "C3" for value in values]
    weights.barh(range(len(values)), values, color=colours)
    weights.set_yticks(range(len(values)), names)
    weights.invert_yaxis()
    weights.set_title(f"The largest of {np.count_nonzero(trained.model.coef_):,} non-zero weights")


def _draw_path(model: Any, axes: Any) -> None:
    points = [(point["n_nonzero"], point["loss"]) for point in model.path_]
    axes.plot(*zip(*points, strict=True), marker=".")
    for number, (point, place) in enumerate(zip(model.path_, points, strict=True)):
        chosen = np.isclose(point["alpha"], model.alpha_, atol=0)
        style = {
            "xytext": (4, -12 if number % 2 else 6),
            "textcoords": "offset points",
            "fontsize": 8,
        }
        axes.annotate(f"λ={point['alpha']:g}", place, weight="bold" if chosen else None, **style)
    axes.margins(0.12)
    axes.set(title="Loss against sparsity", xlabel="non-zero weights", ylabel="progressive loss")


def _draw_learning(model: Any, axes: Any) -> None:
    rows, losses = model.learning_curve_.T
    axes.stairs(losses, [0, *rows], baseline=None, linewidth=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params(axis="x", nbins=4)
    axes.set(title="Loss of the new rows, each before it was learnt", xlabel="rows")
