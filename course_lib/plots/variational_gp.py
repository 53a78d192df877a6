"""Drawings for lesson 13: an exact posterior as grey shading, and a Gaussian one as a band."""

from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BAND, PREDICTION

# On grey shading, the usual grey dots need a rim.
READINGS: dict[str, Any] = {
    "color": "grey",
    "ls": "none",
    "marker": "o",
    "ms": 6,
    "mec": "white",
    "zorder": 5,
}


def shades(t: Array, density: Array) -> Array:
    """A density (times, states) as an image with even columns, each scaled to its own peak."""
    columns = density[np.searchsorted(t, np.linspace(t[0], t[-1], 400)).clip(max=len(t) - 1)]
    return (columns / columns.max(axis=1, keepdims=True)).T ** 0.7  # so that a faint second ribbon shows


def shade(ax: Any, t: Array, states: Array, density: Array, **options: Any) -> Any:
    extent = (t[0], t[-1], states[0], states[-1])
    style = {"cmap": "Greys", "vmin": 0, "vmax": 2.0, "aspect": "auto", "origin": "lower"}
    return ax.imshow(shades(t, density), extent=extent, **style, **options)


def band(ax: Any, t: Array, m: Array, std: Array, label: str = "$q$: mean ± 2 sd") -> None:
    ax.fill_between(t, m - 2 * std, m + 2 * std, **BAND)
    ax.plot(t, m, **PREDICTION, label=label)
