"""Simulated spirals: one clean path (lesson 09), and many noisy, irregularly observed ones (lesson 10)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import systems
from course_lib.numerics.validate import (
    Array,
    Seed,
    as_count,
    as_matrix,
    as_positive,
    as_rising_times,
    as_rng,
    as_vector,
)

M = systems.SPIRAL


class Path(NamedTuple):
    t: Array
    y: Array


def cubic(M: ArrayLike = M, y0: ArrayLike = (2, 0), t: ArrayLike | None = None) -> Path:
    """The solution of dy/dt = y³ M for a row y. By default, torchdiffeq's demo: 1000 times on [0, 25]."""
    matrix = as_matrix("M", M, (2, 2))
    start = as_vector("y0", y0, 2)
    t = np.linspace(0, 25, 1000) if t is None else as_rising_times("t", t)
    return Path(t, systems.path(lambda y: y**3 @ matrix, start, t, rtol=1e-10))


class Spirals(NamedTuple):
    """Noisy observations y (series, N, 2) at times t (series, N), and what lies behind each series."""

    t: Array
    y: Array
    sense: Array  # +1 anticlockwise, -1 clockwise
    phase: Array
    radius: Array

    def truth(self, t: ArrayLike) -> Array:
        """The noiseless points (series, times, 2), at shared times or at a row of times for each series."""
        t = np.asarray(t, dtype=float)
        angle = self.phase[:, None] + 2 * np.pi * self.sense[:, None] * t
        radius = self.radius[:, None] * np.exp(-0.4 * t)
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)


def noisy(
    n_series: int, n_points: int = 20, noise: float = 0.3, span: float = 1.0, seed: Seed = 0
) -> Spirals:
    """Inward spirals of both senses, turning once per unit of time, each seen at its own times in [0, span].

    They start at a radius between 1.5 and 2.5 and a phase between -0.5 and 0.5.
    `noise` is the standard deviation of each coordinate's error.
    """
    n_series, n_points = as_count("n_series", n_series), as_count("n_points", n_points)
    noise, span = as_positive("noise", noise, or_zero=True), as_positive("span", span)
    rng = as_rng(seed)
    sense = np.resize([1.0, -1.0], n_series)
    phase, radius = rng.uniform(-0.5, 0.5, n_series), rng.uniform(1.5, 2.5, n_series)
    t = np.sort(rng.uniform(0, span, (n_series, n_points)))
    errors = noise * rng.normal(size=(n_series, n_points, 2))
    spirals = Spirals(t, errors, sense, phase, radius)
    return spirals._replace(y=spirals.truth(t) + errors)
