"""A lamp on an oscillator, seen only through a row of light sensors (lesson 15)."""

import numpy as np
from numpy.typing import ArrayLike

from course_lib.data import systems
from course_lib.numerics.validate import Array, Seed, as_array, as_count, as_positive, as_rng


def brightness(position: ArrayLike, n_sensors: int = 12) -> Array:
    """What sensors spread over [−2.5, 2.5] read, without noise: shape (*position.shape, n_sensors)."""
    position = as_array("position", position)
    places = np.linspace(-2.5, 2.5, as_count("n_sensors", n_sensors))
    return np.exp(-0.5 * (position[..., None] - places) ** 2)


def watch(t: ArrayLike, n_sensors: int = 12, sigma: float = 0.1, seed: Seed = 0) -> systems.Observed:
    """The lamp follows Van der Pol's equation from (2, 0). x is (N, 2); y is (N, n_sensors), with noise."""
    t, x, _ = systems.observe(systems.van_der_pol, [2.0, 0.0], t, 0.0)
    clean = brightness(x[:, 0], n_sensors)
    sigma = as_positive("sigma", sigma, or_zero=True)
    return systems.Observed(t, x, clean + sigma * as_rng(seed).normal(size=clean.shape))
