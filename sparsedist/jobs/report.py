"""One self-contained HTML page for each training run."""

import base64
import io
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
from jinja2 import Environment, PackageLoader

from sparsedist import __version__
from sparsedist.jobs.results import scalars, show
from sparsedist.jobs.spec import Train
from sparsedist.jobs.trained import Trained
from sparsedist.storage import places
from sparsedist.storage.datasets import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    # Users' names may hold dollar signs.
    "text.parse_math": False,
    "axes.formatter.useoffset": False,
}
_MOST_CURVES = 3


def write_report(
    url: str,
    spec: Train,
    data: Dataset,
    trained: Trained,
    previous: Trained | None,
    rejection: str | None,
) -> None:
    pages = Environment(loader=PackageLoader("sparsedist.jobs", "."), autoescape=True)
    pages.filters["show"] = show
    shape = " × ".join(f"{size:,}" for size in data.X.shape)
    drawn = data
    if trained.sample is not None:
        drawn = replace(data, X=da.from_array(trained.sample, name=False), arrays={})
    page = pages.get_template("report.html").render(
        store=places.redact(spec.output),
        time=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        release=__version__,
        rejection=rejection,
        comparison=trained.comparison,
        source={"place": places.redact(spec.input or ""), "shape": shape, "type": data.X.dtype}
        | data.attributes.get("summary", {}),
        models=[
            (each.type, model.describe()["parameters"])
            for each, model in zip(spec.model, trained.models, strict=True)
        ],
        metrics=scalars(trained.metrics),
        previous=previous and scalars(previous.metrics),
        tables={
            name: rows
            for name, rows in trained.metrics.items()
            if isinstance(rows, list) and rows and isinstance(rows[0], dict)
        },
        picture=_picture(partial(spec.recipe.draw, trained, drawn), height=4),
        convergence=_picture(partial(_draw_history, trained), height=2.4),
    )
    places.write_bytes(url, page.encode())


def _picture(draw: Callable[["Figure"], None], height: float) -> str | None:
    """A PNG in base64, or None if nothing was drawn."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    png = io.BytesIO()
    try:
        with rc_context(_STYLE):
            figure = Figure(figsize=(9, height), dpi=120, layout="constrained")
            draw(figure)
            if not figure.axes:
                return None
            for axes in figure.axes:
                _plain_log_labels(axes)
            # `savefig` would draw everything twice.
            FigureCanvasAgg(figure).print_png(png)  # type: ignore[no-untyped-call]
    except Exception as error:
        # A night's training is worth more than its picture.
        logger.warning("The report lacks a picture: %s", places.redact(repr(error)))
        return None
    return base64.b64encode(png.getvalue()).decode()


def _plain_log_labels(axes: Any) -> None:
    """Matplotlib writes the ticks of a log axis as mathematics, which is switched off."""
    from matplotlib.ticker import LogFormatter

    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() in ("log", "symlog"):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))


def _draw_history(trained: Trained, figure: "Figure") -> None:
    history = getattr(trained.model, "history_", [])
    names = list(history[-1])[:_MOST_CURVES] if len(history) > 1 else []
    for position, name in enumerate(names, 1):
        axes: Any = figure.add_subplot(1, len(names), position)
        values = [step.get(name, float("nan")) for step in history]
        axes.plot(range(1, len(history) + 1), values, marker=".")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(title=name.replace("_", " "), xlabel="iteration")
