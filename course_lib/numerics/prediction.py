"""What every forecaster returns, and how it is scored."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.dates import matched
from course_lib.numerics.validate import Array, as_steps


class Prediction(NamedTuple):
    """A Gaussian for each step, or for each step and column. NaN is no prediction."""

    mean: Array
    std: Array

    def on(self, x: ArrayLike) -> "Prediction":
        """With a row for each step of x. A part that has dates is matched by them."""
        return Prediction(*(np.asarray(matched(part, x)) for part in getattr(self, "dated", self)))

    def residuals(self, x: ArrayLike) -> Array:
        """The errors over their standard deviations, a row for each step of x."""
        rows = as_steps("x", x)
        mean, std = self.on(x)
        if len(rows) != len(mean) or rows.size != mean.size:
            raise ValueError(f"x has shape {rows.shape}, but its prediction has shape {mean.shape}.")
        return (rows.reshape(mean.shape) - mean) / std

    def log_densities(self, x: ArrayLike) -> Array:
        """(T,): each step's log density, with its columns taken as independent. NaN if none can be scored."""
        terms = -(self.residuals(x) ** 2 + np.log(2 * np.pi)) / 2 - np.log(self.on(x).std)
        terms = terms.reshape(len(terms), -1)
        return np.where(np.isnan(terms).all(axis=1), np.nan, np.nansum(terms, axis=1))


class Dated(Prediction):
    """One made from inputs, whose dates need not be those of the targets."""

    dated: list[Any]  # the mean and std again, as pandas objects
