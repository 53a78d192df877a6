"""Units in which each column of the data is of order one, so that a fit does not depend on the user's."""

from typing import NamedTuple

import numpy as np

from course_lib.numerics.validate import Array


class Units(NamedTuple):
    centre: Array
    scale: Array

    @classmethod
    def of(cls, y: Array) -> "Units":
        """The mean and standard deviation of each entry of the last axis. NaN is missing; a constant has scale 1."""
        rows = np.ma.masked_invalid(y.reshape(-1, y.shape[-1]))
        varies = (rows.max(axis=0) > rows.min(axis=0)).filled(False)
        return cls(rows.mean(axis=0).filled(0.0), np.where(varies, rows.std(axis=0).filled(1.0), 1.0))

    def standardise(self, y: Array) -> Array:
        return (y - self.centre) / self.scale

    def restore(self, y: Array) -> Array:
        return self.centre + self.scale * y
