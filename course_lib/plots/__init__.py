"""One look for every figure. Submodules draw what a lesson needs: arrays in, figure out."""

import io
import os
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from course_lib.numerics.validate import Array

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, INK, GREY, MIST = "#CC79A7", "#56B4E9", "#222222", "#808080", "#E4E4E4"
FORWARD, BACKWARD, PARAMETER = BLUE, VERMILION, GREEN

# Keywords for `ax.plot`, and for `ax.fill_between` in the case of BAND.
TRUTH: dict[str, Any] = {"color": INK, "linestyle": "-", "linewidth": 1.4}
PREDICTION: dict[str, Any] = {"color": BLUE, "linestyle": "--", "linewidth": 1.8}
OBSERVED: dict[str, Any] = {"color": GREY, "linestyle": "none", "marker": "o", "markersize": 3.5}
BAND: dict[str, Any] = {"color": BLUE, "alpha": 0.18, "linewidth": 0}
# Keywords for a legend in a row above its panel.
ABOVE: dict[str, Any] = {"ncols": 3, "loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "font.size": 11,
    "legend.edgecolor": "none",
    "legend.fontsize": 10,
    "legend.framealpha": 0.85,
    "lines.linewidth": 1.8,
}
matplotlib.rcParams.update(_STYLE)


class _SteadyLayout(ConstrainedLayoutEngine):
    """The solver's last digits vary from run to run, and could move a line by a pixel."""

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for ax in fig.axes:
            in_layout = ax.get_in_layout()
            ax.set_position(tuple(np.round(ax.get_position(original=True).bounds, 7)))
            ax.set_in_layout(in_layout)


class Picture(Figure):
    """A figure that shows itself, with its alt text, when a cell ends with it. Pyplot never holds it."""

    alt = ""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png = io.BytesIO()
        dpi = 220 if os.environ.get("COURSE_MODE") == "slides" else 150
        self.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        shown = {"alt": self.alt, "width": round(100 * self.get_figwidth())}
        return {"image/png": png.getvalue(), "text/plain": self.alt}, {"image/png": shown}


def figure(
    alt: str, nrows: int = 1, ncols: int = 1, size: tuple[float, float] = (9, 3.4), **options: Any
) -> tuple[Picture, Any]:
    """Like `plt.subplots`, in the course's style. `alt` says what the picture shows; `size` is in inches."""
    picture = Picture(figsize=size, dpi=100, layout=_SteadyLayout())
    picture.alt = alt
    FigureCanvasAgg(picture)
    return picture, picture.subplots(nrows, ncols, **options)


def sketch(alt: str, size: tuple[float, float], **settings: Any) -> tuple[Picture, Any]:
    """A figure for a diagram, whose axes do not show. `settings` are for `ax.set`."""
    fig, ax = figure(alt, size=size)
    ax.set(**settings)
    ax.set_axis_off()
    return fig, ax


def write(ax: Any, at: Any, text: str, colour: str = "black", size: float = 13, **style: Any) -> None:
    """Text that is centred on a point."""
    ax.text(*at, text, color=colour, size=size, ha="center", va="center", **style)


def node(ax: Any, at: Any, text: str, colour: str, **style: Any) -> None:
    """Text in a ring."""
    ax.plot(*at, "o", **{"ms": 38, "mfc": "white", "mec": colour, "mew": 1.8} | style)
    write(ax, at, text, size=14)


def lines(ax: Any, curves: Any, **style: Any) -> None:
    """Many curves, each an array of points, far faster than by `ax.plot`."""
    ax.add_collection(LineCollection(list(curves), **style), autolim=False)


def band(ax: Any, t: Any, mean: Array, std: Array, label: str | None = None, color: str = BLUE) -> None:
    """A dashed mean, with two standard deviations on each side."""
    ax.fill_between(t, mean - 2 * std, mean + 2 * std, **BAND | {"color": color})
    ax.plot(t, mean, label=label, **PREDICTION | {"color": color})


def ellipse(m: Array, P: Array, reach: float = 2.0) -> Array:
    """Points (81, 2) that lie `reach` standard deviations from m, in the plane of the first two coordinates."""
    angle, (variances, axes) = np.linspace(0, 2 * np.pi, 81), np.linalg.eigh(P[:2, :2])
    radii = reach * np.sqrt(np.maximum(variances, 0))
    return m[:2] + np.c_[np.cos(angle), np.sin(angle)] * radii @ axes.T


def arrow(ax: Any, tail: Any, head: Any, colour: str = INK, gap: float = 20, **style: Any) -> None:
    """An arrow that stops `gap` points short of both ends."""
    shape = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.6, "shrinkA": gap, "shrinkB": gap}
    ax.annotate("", head, tail, arrowprops=shape | style)
