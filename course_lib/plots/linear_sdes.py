"""The band of lesson 12's exercises, which is given by a variance."""

from typing import Any

import numpy as np

from course_lib import plots
from course_lib.numerics.validate import Array


def band(ax: Any, t: Array, mean: Array, variance: Array, *style: Any, **options: Any) -> None:
    """`plots.band` for a variance."""
    plots.band(ax, t, mean, np.sqrt(np.maximum(variance, 0)), *style, **options)
