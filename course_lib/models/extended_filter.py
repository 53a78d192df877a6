"""The continuous-discrete extended Kalman filter: a nonlinear model, linearised at the mean (lesson 12)."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import kalman
from course_lib.models.linear_sde import Posterior, diffusion_matrix, propagate
from course_lib.numerics.validate import (
    Array,
    as_covariance,
    as_ordered_times,
    as_readings,
    as_scalar,
    as_vector,
)


def extended_filter(
    drift: Callable[[float, Array], Any],
    L: ArrayLike,
    R: ArrayLike,
    m0: ArrayLike,
    P0: ArrayLike,
    t: ArrayLike,
    y: ArrayLike,
    *,
    observe: Callable[[Array], Any] = lambda x: x,
    t0: float = 0.0,
) -> Posterior:
    """Filter dx = drift(t, x) dt + L dβ, x(t0) ~ N(m0, P0), from y = observe(x) + N(0, R) at the times t.

    Both functions get several states at once, as the rows of x. A row of NaN in y gives the prediction
    at that time. The result is exact if both functions are linear, and otherwise has no guarantee.
    """
    t, m = as_ordered_times("t", t), as_vector("m0", m0)
    y = as_readings(y, t)
    n, d, now = len(m), y.shape[1], as_scalar("t0", t0)
    P, R, D = as_covariance("P0", P0, n), as_covariance("R", R, d), diffusion_matrix(L, n)
    if t[0] < now:
        raise ValueError(f"t must not come before t0 = {now:g}, got {t[0]:g}.")

    def local(time: float, mean: Array, cov: Array) -> tuple[Array, Array, Array]:
        """f and J at the mean, and D."""
        return *_linearise("drift", lambda x: drift(time, x), mean, cov, n), D

    means, covs, loglik, done = np.empty((len(t), n)), np.empty((len(t), n, n)), 0.0, 0
    with_a_reading = np.flatnonzero(~np.isnan(y).all(axis=1))
    for k in np.union1d(with_a_reading, [len(t) - 1]).tolist():
        # Predict up to row k, by dm/dt = f(m) and dP/dt = J P + P Jᵀ + D.
        ahead = propagate(local, m, P, np.append(now, t[done : k + 1]), rtol=1e-6)
        means[done : k + 1], covs[done : k + 1] = ahead.means[1:], ahead.covs[1:]
        expected, B = _linearise("observe", observe, means[k], covs[k], d)
        # One update of lesson 07's filter, on the state's distance from its predicted mean.
        linear = kalman.Model(np.eye(n), B, 0.0, R, np.zeros(n), _nearest_covariance(covs[k]))
        update = kalman.filter(linear, [y[k] - expected])
        means[k], covs[k] = means[k] + update.means[0], update.covs[0]
        m, P, now, done, loglik = means[k], covs[k], t[k], k + 1, loglik + update.loglik
    return Posterior(means, covs, loglik)


@functools.cache
def _stencil(n: int) -> Array:
    """No move, then one forwards along each axis, then one backwards."""
    return np.vstack([np.zeros(n), np.eye(n), -np.eye(n)])


def _linearise(
    name: str, function: Callable[[Array], Any], m: Array, P: Array, width: int
) -> tuple[Array, Array]:
    """The value and the Jacobian at m, by central differences in one call."""
    # Nudges far below the spread, in any units, and above the rounding of m. If both are 0, J is not needed.
    n, sizes = len(m), 1e-4 * np.sqrt(np.abs(P.diagonal())) + 1e-8 * np.abs(m) + 1e-100
    values = np.asarray(function(m + sizes * _stencil(n)), dtype=float)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (2 * n + 1, width):
        raise ValueError(
            f"{name} must map x of shape {(2 * n + 1, n)} to {(2 * n + 1, width)}, got {values.shape}."
        )
    return values[0], (values[1 : n + 1] - values[n + 1 :]).T / (2 * sizes)


def _nearest_covariance(P: Array) -> Array:
    """Where a variance is nearly zero, the ODE solver's error can make it negative."""
    variances, axes = np.linalg.eigh(P)
    return P if variances[0] > 0 else (axes * np.maximum(variances, 0.0)) @ axes.T
