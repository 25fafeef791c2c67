"""The report's charts, as SVG. No title or id from the user's data is drawn in them."""

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from shortlist.core.arrays import Floats
from shortlist.evaluation.assessment import Slice

_COLOURS = ("#1f6fb2", "#9aa5b1", "#c2571a", "#3d8f5f", "#7a5aa6")


def _axes(width: float = 4.0, left: float = 0.15) -> Axes:
    # Fixed margins, since a layout engine would double the time.
    axes = Figure((width, 3.0)).add_axes((left, 0.17, 0.87 - left, 0.66))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_prop_cycle(color=_COLOURS)
    axes.tick_params(labelsize=8)
    return axes


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=8, borderpad=0)


def _data_url(axes: Axes) -> str:
    file = io.BytesIO()
    # Text stays text, and the same chart gives the same bytes. Matplotlib has these only as global settings,
    # which the context puts back.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shortlist"}):
        axes.figure.savefig(file, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def slice_bars(series: Mapping[str, Sequence[Slice]], metric: str) -> str:
    axes, height = _axes(4.8, 0.3), 0.8 / len(series)
    for number, (name, groups) in enumerate(series.items()):
        figures = [group.metrics[metric] for group in groups]
        values, lows, highs = np.array([(figure.value, figure.low, figure.high) for figure in figures]).T
        places = np.arange(len(groups)) + height * (number + 0.5) - 0.4
        axes.barh(places, values, height, label=name)
        axes.hlines(places, lows, highs, color="#222", linewidth=1)
    axes.set_yticks(range(len(groups)), [group.group.replace(" (", "\n(") for group in groups])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(metric, fontsize=9)
    _legend(axes)
    return _data_url(axes)


def curves(
    steps: Sequence[int], lines: Mapping[str, Sequence[float]], right_lines: Mapping[str, Sequence[float]]
) -> str:
    """Plots `lines` against the left axis, and `right_lines` against a second axis on the right."""
    axes = _axes()
    for name, values in lines.items():
        axes.plot(steps, values, ".-", label=name.replace("_", " "))
    for name, values in right_lines.items():
        right = axes.twinx()
        right.plot(steps, values, ".-", color=_COLOURS[2])
        right.spines["top"].set_visible(False)
        right.tick_params(labelsize=8, labelcolor=_COLOURS[2])
        axes.plot([], [], ".-", color=_COLOURS[2], label=f"{name} (right)")
    axes.set_xlabel("step", fontsize=9)
    _legend(axes)
    return _data_url(axes)


def histogram(weights: Floats) -> str:
    axes = _axes()
    axes.hist(weights.astype(float), 40, range=(float(weights.min()) - 1e-4, float(weights.max()) + 1e-4))
    axes.ticklabel_format(useOffset=False)
    axes.set_xlabel("weight", fontsize=9)
    axes.set_ylabel("examples", fontsize=9)
    return _data_url(axes)
