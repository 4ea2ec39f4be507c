"""python -m benchmarks.chart: draw the README's table of speed-ups as docs/speed.svg."""

import re
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
CHART = ROOT / "docs" / "speed.svg"
_GAIN, _LOSS = "#2563a8", "#c2410c"
_ROW = re.compile(r"^\| (.+?) \| (.+?) \| (([\d.]+)(?:–([\d.]+))?x) \|$", re.MULTILINE)


class SpeedUp(NamedTuple):
    task: str
    label: str
    least: float
    most: float


def speed_ups() -> list[SpeedUp]:
    text = (ROOT / "README.md").read_text(encoding="utf-8").replace("`", "")
    return [
        SpeedUp(task, f"{ratio} {peer}", float(least), float(most or least))
        for task, peer, ratio, least, most in _ROW.findall(text)
    ]


def draw(rows: list[SpeedUp]) -> Figure:
    figure = Figure(figsize=(9.6, 0.9 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, label, least, most) in enumerate(rows):
        axes.barh(place, most - 1, 0.62, 1, color=_GAIN, alpha=0.35)
        axes.barh(place, least - 1, 0.62, 1, color=_GAIN if least >= 1 else _LOSS)
        axes.text(max(most, 1) * 1.06, place, label, va="center", fontsize=9)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_xlim(min(1, *(row.least for row in rows)) * 0.9, 20 * max(row.most for row in rows))
    axes.set_yticks(range(len(rows)), [row.task for row in rows], fontsize=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(2, color="grey", linewidth=0.8, linestyle=":", zorder=0)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    axes.set_xlabel("Speed-up on the same two cores. Pale: from the least to the most", fontsize=9)
    return figure


if __name__ == "__main__":
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        draw(speed_ups()).savefig(CHART, metadata={"Date": None, "Creator": None})
