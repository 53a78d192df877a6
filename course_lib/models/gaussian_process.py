"""Gaussian-process regression by one dense solve, in O(N³): what lesson 12's smoother does in O(N)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.clock import Clock
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_positive, as_readings, as_vector

Kernel = Callable[[Array, Array], Array]  # k(t, s), entry by entry


class Regression(NamedTuple):
    mean: Array
    variance: Array
    loglik: float

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)


def matern_kernel(nu: float, length: float, std: float = 1.0) -> Kernel:
    """The Matérn covariance function of smoothness nu = 0.5, 1.5 or 2.5."""
    if nu not in (0.5, 1.5, 2.5):
        raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {nu!r}.")
    rate = math.sqrt(2 * nu) / as_positive("length", length)
    variance = as_positive("std", std) ** 2

    def k(t: Array, s: Array) -> Array:
        r = rate * np.abs(t - s)
        return variance * np.exp(-r) * (1 if nu == 0.5 else 1 + r if nu == 1.5 else 1 + r + r * r / 3)

    return k


def regress(k: Kernel, t: ArrayLike, y: ArrayLike, R: float, at: ArrayLike) -> Regression:
    """A process of mean 0 and covariance k at the times `at`, given y = x(t) + N(0, R). NaN is missing.

    m(t*) = k*ᵀ (Σ + R I)⁻¹ y        P(t*) = k(t*, t*) − k*ᵀ (Σ + R I)⁻¹ k*
    """
    from scipy.linalg import solve_triangular

    clock = Clock.of(t)
    t = as_vector("t", clock.read("t", t))
    at = as_vector("at", clock.read("at", at))
    R = as_positive("R", R, or_zero=True)
    y = as_readings(y, t, 1)[:, 0]
    t, y = t[~np.isnan(y)], y[~np.isnan(y)]
    require_memory(5 * len(t) * (len(t) + len(at)), f"t with {len(t):,} times", "Use linear_sde.smooth.")
    if np.shape(Sigma := k(t[:, None], t)) != (len(t), len(t)):
        raise ValueError(
            f"k(t, s) must work entry by entry, as t - s does, with no outer product. For a column and a row of "
            f"{len(t)} times, it gave shape {np.shape(Sigma)}."
        )
    try:
        root = np.linalg.cholesky(Sigma + R * np.eye(len(t)))
    except np.linalg.LinAlgError:
        raise ValueError("k(t, s) + R I must be positive definite. Try a larger R.") from None
    # With root rootᵀ = Σ + R I, both formulas are dot products of z = root⁻¹ y and cross = root⁻¹ k*.
    white = solve_triangular(root, np.column_stack([y, k(t[:, None], at)]), lower=True)
    z, cross = white[:, 0], white[:, 1:]
    loglik = -0.5 * (z @ z + len(t) * math.log(2 * math.pi)) - np.log(root.diagonal()).sum()
    return Regression(z @ cross, np.maximum(k(at, at) - (cross * cross).sum(axis=0), 0.0), float(loglik))
