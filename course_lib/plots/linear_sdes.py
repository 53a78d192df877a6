"""Lesson 12's bands, which are given by a variance."""

from typing import Any

import numpy as np

from course_lib import plots
from course_lib.numerics.validate import Array
from course_lib.plots import BLUE, band_corners


def band(
    ax: Any, t: Array, mean: Array, variance: Array, label: str | None = None, color: str = BLUE
) -> None:
    """`plots.band` for a variance, which is what lesson 12 computes."""
    plots.band(ax, t, mean, np.sqrt(np.maximum(variance, 0)), label, color)


def outline(t: Array, mean: Array, variance: Array) -> Array:
    """The corners of a band of two standard deviations: along its top, and back along its bottom."""
    return band_corners(t, mean, 2 * np.sqrt(np.maximum(variance, 0)))
