"""Gaussian beliefs: a band through time, and an ellipse in the plane."""

from typing import Any

import numpy as np

from course_lib.numerics.validate import Array
from course_lib.plots import BAND, BLUE, PREDICTION, band_corners


def band(
    ax: Any, t: Array, mean: Array, variance: Array, label: str | None = None, color: str = BLUE
) -> None:
    """A dashed mean, with two standard deviations on each side."""
    ax.fill(*outline(t, mean, variance).T, **BAND | {"color": color})
    ax.plot(t, mean, label=label, **PREDICTION | {"color": color})


def outline(t: Array, mean: Array, variance: Array) -> Array:
    """The corners of a band of two standard deviations: along its top, and back along its bottom."""
    return band_corners(t, mean, 2 * np.sqrt(np.maximum(variance, 0)))


def ellipse(m: Array, P: Array) -> Array:
    """Points, as (2, 81), on the ellipse that holds 95% of N(m, P)."""
    angle, (variances, axes) = np.linspace(0, 2 * np.pi, 81), np.linalg.eigh(P)
    radii = np.sqrt(-2 * np.log(0.05) * np.maximum(variances, 0))
    return m[:, None] + (axes * radii) @ np.array([np.cos(angle), np.sin(angle)])
