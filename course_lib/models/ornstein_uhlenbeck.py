"""Exact maximum likelihood for dx = rate (mean − x) dt + sigma dβ, observed without noise (lesson 12)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.linear_sde import discretise
from course_lib.numerics.validate import Array, as_ordered_times, as_vector


class Fit(NamedTuple):
    rate: float
    mean: float
    sigma: float
    loglik: float


def fit_ou(t: ArrayLike, x: ArrayLike, *, stationary: bool = False) -> Fit:
    """Fit the values x at the times t, which may be uneven. NaN is missing.

    The likelihood is conditional on the first value, or with `stationary` draws it from the steady state.
    """
    from scipy.optimize import minimize_scalar

    t = as_ordered_times("t", t)
    x = as_vector("x", x, len(t), missing=True)
    gaps, x = np.diff(t[~np.isnan(x)]), x[~np.isnan(x)]
    if len(x) < 4:
        raise ValueError(f"x has too few observations: expected at least 4, got {len(x)}.")
    if np.ptp(x) == 0:
        raise ValueError("x is constant, so it says nothing about the rate.")
    if gaps.min() == 0:
        raise ValueError("t must not repeat a time: without noise, there is one value at each.")

    def cost(log_rate: float) -> float:
        return -_best_at(np.exp(log_rate), gaps, x, stationary).loglik

    # From a memory far longer than the record to one far shorter than any gap.
    grid = np.linspace(np.log(1e-4 / gaps.sum()), np.log(15 / gaps.min()), 30)
    best = int(np.argmin([cost(log_rate) for log_rate in grid]))
    if best == 0:
        raise ValueError("x shows no pull towards a mean: the likelihood rises as the rate falls to zero.")
    if cost(grid[-1]) < cost(grid[best]) + 1e-9:
        raise ValueError("x shows no memory at these gaps: the likelihood rises with the rate, without end.")
    found = minimize_scalar(cost, bounds=grid[[best - 1, best + 1]], options={"xatol": 1e-8})
    return _best_at(float(np.exp(found.x)), gaps, x, stationary)


def _best_at(rate: float, gaps: Array, x: Array, stationary: bool) -> Fit:
    """Given the rate, x' − A x = (1 − A) mean + N(0, sigma² Q) is a weighted regression."""
    A, _, Q = (part.ravel() for part in discretise(rate, 0.0, 1.0, gaps))
    target, weight = x[1:] - A * x[:-1], 1 - A
    if stationary:  # the first value follows an endless gap
        target, weight, Q = np.append(x[0], target), np.append(1.0, weight), np.append(0.5 / rate, Q)
    mean = np.sum(weight * target / Q) / np.sum(weight * weight / Q)
    sigma2 = max(np.mean((target - weight * mean) ** 2 / Q), np.finfo(float).tiny / Q.min())
    loglik = -0.5 * np.sum(np.log(2 * np.pi * sigma2 * Q) + 1)
    return Fit(rate, float(mean), float(np.sqrt(sigma2)), float(loglik))
