"""Uniform cubic B-splines: a smooth curve as a weighted sum of bumps, of which any time meets only four."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from course_lib.numerics.validate import Array, as_array, as_count, as_scalar

# Row k holds the coefficients of u^k in the four bumps, where u runs from 0 to 1 across an interval.
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class Basis(NamedTuple):
    """The four bumps that are not zero at each time. The arrays have shape (*t.shape, 4)."""

    bumps: NDArray[np.intp]  # their numbers, consecutive
    values: Array
    slopes: Array  # their time derivatives
    size: int  # the number of bumps in all

    def value(self, coefficients: Any) -> Any:
        """The curve, (*t.shape, d), from coefficients (size, d), which may be a node of the tape."""
        return (self.values[..., None] * coefficients[self.bumps]).sum(-2)

    def slope(self, coefficients: Any) -> Any:
        """The curve's time derivative, likewise."""
        return (self.slopes[..., None] * coefficients[self.bumps]).sum(-2)

    def matrices(self) -> tuple[Array, Array]:
        """Values and slopes of every bump, zeros included: two arrays of shape (*t.shape, size)."""
        values, slopes = np.zeros((2, *self.bumps.shape[:-1], self.size))
        np.put_along_axis(values, self.bumps, self.values, axis=-1)
        np.put_along_axis(slopes, self.bumps, self.slopes, axis=-1)
        return values, slopes


def basis(t: ArrayLike, start: float, end: float, intervals: int) -> Basis:
    """The `intervals` + 3 bumps on [start, end], at times of any shape and order.

    Bump k peaks at start + (k − 1) × the width of an interval, so one peak lies beyond each end.
    """
    times, start, end = as_array("t", t), as_scalar("start", start), as_scalar("end", end)
    intervals = as_count("intervals", intervals)
    if end <= start:
        raise ValueError(f"end must come after start, got {start:g} and {end:g}.")
    width = (end - start) / intervals
    position = (times - start) / width
    if ((position < -1e-6) | (position > intervals + 1e-6)).any():
        raise ValueError(f"t must lie in [{start:g}, {end:g}], but spans [{times.min():g}, {times.max():g}].")
    first = np.clip(position.astype(np.intp), 0, intervals - 1)
    u = position - first
    powers = np.stack([np.ones_like(u), u, u * u, u * u * u], axis=-1)
    slopes = (powers[..., :3] * [1, 2, 3]) @ _PIECES[1:] / width
    return Basis(first[..., None] + np.arange(4), powers @ _PIECES, slopes, intervals + 3)


def quadrature(start: float, end: float, intervals: int, nodes: int = 3) -> tuple[Array, Array]:
    """Times and weights with ∫ g dt ≈ weights @ g(times): Gauss-Legendre `nodes` in each interval."""
    points, weights = np.polynomial.legendre.leggauss(as_count("nodes", nodes))
    width = (end - start) / as_count("intervals", intervals)
    times = start + width * (np.arange(intervals)[:, None] + (points + 1) / 2)
    return times.ravel(), np.tile(weights * width / 2, intervals)


def between(t: Array, values: Array, at: Array) -> Array:
    """Straight lines between the values at the rising times t, which run down the first axis."""
    columns = [np.interp(at, t, column) for column in values.reshape(len(t), -1).T]
    return np.stack(columns, axis=-1).reshape(len(at), *values.shape[1:])
