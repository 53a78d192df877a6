"""What every forecaster returns, and how it is scored."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_steps


class Prediction(NamedTuple):
    """A Gaussian for each step, or for each step and column. NaN is no prediction."""

    mean: Array
    std: Array

    def residuals(self, x: ArrayLike) -> Array:
        """The errors over their standard deviations, shaped like `mean`."""
        rows = as_steps("x", x)
        if len(rows) != len(self.mean) or rows.size != np.size(self.mean):
            raise ValueError(f"x has shape {rows.shape}, but its prediction has shape {np.shape(self.mean)}.")
        return (rows.reshape(np.shape(self.mean)) - self.mean) / self.std

    def log_densities(self, x: ArrayLike) -> Array:
        """(T,): each step's log density, with its columns taken as independent. NaN if none can be scored."""
        terms = -(self.residuals(x) ** 2 + np.log(2 * np.pi)) / 2 - np.log(self.std)
        terms = terms.reshape(len(terms), -1)
        return np.where(np.isnan(terms).all(axis=1), np.nan, np.nansum(terms, axis=1))
