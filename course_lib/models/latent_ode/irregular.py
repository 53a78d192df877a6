"""Collections of series that are each seen at their own times: checks, and units of order one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.validate import Array, as_array


def as_irregular(t: ArrayLike, y: ArrayLike, n_y: int | None = None) -> tuple[Array, Array]:
    """Times (series, N) and observations (series, N, N_y).

    y may lack its last axis if it has t's shape. One series may come as t (N,) with y (N, N_y).
    """
    t, y = as_array("t", t), as_array("y", y)
    if t.ndim not in (1, 2) or t.size == 0:
        raise ValueError(f"t must have shape (series, N) or (N,), and not be empty; got {t.shape}.")
    y = y[..., None] if y.shape == t.shape else y
    if y.shape[:-1] != t.shape or y.size == 0 or n_y not in (None, y.shape[-1]):
        raise ValueError(
            f"y must have t's shape {t.shape} and then an axis of {n_y or 'N_y'}; got {y.shape}."
        )
    if (np.diff(t) < 0).any():
        raise ValueError("t must be in rising order within each series.")
    return t.reshape(-1, t.shape[-1]), y.reshape(-1, *y.shape[-2:])


class Units(NamedTuple):
    """The data's first time and span, and each coordinate's mean and standard deviation."""

    start: float
    span: float
    centre: Array
    scale: Array

    @classmethod
    def of(cls, t: Array, y: Array) -> "Units":
        if np.ptp(t) == 0:
            raise ValueError("t must hold at least two different times.")
        scale = np.where(np.ptp(y, axis=(0, 1)) > 0, y.std(axis=(0, 1)), 1.0)
        return cls(t.min(), np.ptp(t), y.mean(axis=(0, 1)), scale)

    def times(self, t: Array) -> Array:
        """Times on which the training data run from 0 to 1."""
        return (t - self.start) / self.span

    def standardise(self, y: Array) -> Array:
        return (y - self.centre) / self.scale

    def restore(self, y: Array) -> Array:
        return self.centre + self.scale * y
