"""The loops behind `arma`, for shocks of variance 1.

The state s_t lists what the past has already contributed to X_t, X_t+1, ..., so that

    X_t − μ = s_t[0] + ε_t        s_t+1[i] = s_t[i+1] + a[i] (X_t − μ) + b[i] ε_t.

a and b are `ar` and `ma`, padded with zeros to one length r ≥ 1. The last entry s_t[r] is always zero.
"""

import numpy as np
from numpy.typing import NDArray

from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import solve
from course_lib.numerics.validate import Array

Indices = NDArray[np.int64]

# The most that Var X may exceed σ² by. The recursion subtracts numbers of that size to get ones near 1.
MAX_VARIANCE = 1e13


@kernel
def sweep(
    ar: Array, ma: Array, mean: float, x: Array, ends: Indices, predicted: Array, spread: Array
) -> tuple[float, float, int]:
    """Fill in the mean and standard deviation of each x_t given its past.

    This is a Kalman filter: the state has mean m and covariance P, and the error v_t of a prediction has
    variance V_t. `x` holds the sequences end to end. Returns Σ log V_t, Σ v_t²/V_t and how many terms they
    have. Both sums are NaN if the model is too near a unit root.
    """
    a, b, prior = stationary(ar, ma)
    r = len(a)
    if not 0.5 < prior[0, 0] + 1 < MAX_VARIANCE:
        return np.nan, np.nan, 0
    k = np.zeros(r)  # k[i] = Cov(s_t[i+1] + b[i] ε_t, v_t)
    gain = np.zeros(r)
    log_det = squares = 0.0
    det = V = std = precision = 1.0
    n = start = 0
    for end in ends:
        m = np.zeros(r + 1)
        P = prior.copy()
        settled = False
        guess = 0.0  # m[0]: each step waits for it, and a variable is quicker to reach than an array
        values = x[start:end]
        means = predicted[start:end]
        stds = spread[start:end]
        for t in range(len(values)):
            seen = not np.isnan(values[t])
            if not (settled and seen):  # P does not depend on the data: once still, it waits for a gap
                V = P[0, 0] + 1
                std = np.sqrt(V)
                precision = 1 / V
                change = 0.0
                unseen = 0.0 if seen else V  # a missing v_t stays in the state as noise
                for i in range(r):
                    k[i] = P[0, i + 1] + b[i]
                    gain[i] = a[i] + k[i] * precision
                    for j in range(i + 1):
                        new = P[j + 1, i + 1] + b[i] * b[j] - k[i] * k[j] * precision
                        new += gain[i] * gain[j] * unseen
                        change += abs(new - P[j, i])
                        P[j, i] = new
                settled = seen and change < 1e-14 * V
            means[t] = mean + guess
            stds[t] = std
            v = 0.0
            if seen:
                v = values[t] - mean - guess
                squares = squares + v * v * precision
                det = det * V
                n = n + 1
                if det > 1e100:  # a logarithm costs more than all the rest of a step
                    log_det = log_det + np.log(det)
                    det = 1.0
            following = m[1] + a[0] * guess + gain[0] * v
            for i in range(1, r):
                m[i] = m[i + 1] + a[i] * guess + gain[i] * v
            guess = following
        start = end
    return log_det + np.log(det), squares, n


@kernel
def stationary(ar: Array, ma: Array) -> tuple[Array, Array, Array]:
    """a, b, and the upper triangle of the covariance P that a step with nothing observed leaves unchanged:

        P[i,j] = P[i+1,j+1] + (a[i] + b[i])(a[j] + b[j]) + a[i] c[j+1] + a[j] c[i+1] + a[i] a[j] c[0],

    where c is the first row of P. Summing down each diagonal leaves r linear equations for c.
    """
    r = max(len(ar), len(ma), 1)
    a = np.zeros(r)
    b = np.zeros(r)
    for i in range(r):
        a[i] = ar[i] if i < len(ar) else 0.0
        b[i] = ma[i] if i < len(ma) else 0.0
    system = np.zeros((r + 1, r + 1))
    c = np.zeros(r + 1)
    for lag in range(r + 1):
        system[lag, lag] += 1
        for i in range(r - lag):
            j = i + lag
            c[lag] += (a[i] + b[i]) * (a[j] + b[j])
            system[lag, j + 1] -= a[i]
            system[lag, i + 1] -= a[j]
            system[lag, 0] -= a[i] * a[j]
    solve(system, c.reshape(r + 1, 1))
    P = np.zeros((r + 1, r + 1))
    for i in range(r - 1, -1, -1):
        for j in range(i, r):
            feedback = a[i] * c[j + 1] + a[j] * c[i + 1] + a[i] * a[j] * c[0]
            P[i, j] = P[i + 1, j + 1] + (a[i] + b[i]) * (a[j] + b[j]) + feedback
    return a, b, P


@kernel
def coefficients(c: Array) -> None:
    """Levinson's recursion: replace partial correlations by the AR coefficients that have them."""
    for n in range(len(c)):
        for i in range((n + 1) // 2):
            j = n - 1 - i
            c[i], c[j] = c[i] - c[n] * c[j], c[j] - c[n] * c[i]


@kernel
def partial_correlations(ar: Array) -> Array:
    """Levinson's recursion backwards. The model is stationary exactly when every result is within ±1."""
    c = ar.copy()
    for n in range(len(c) - 1, 0, -1):
        shrink = 1 - c[n] * c[n]
        for i in range((n + 1) // 2):
            j = n - 1 - i
            c[i], c[j] = (c[i] + c[n] * c[j]) / shrink, (c[j] + c[n] * c[i]) / shrink
    return c


@kernel
def is_stationary(ar: Array, ma: Array) -> bool:
    """Whether the model is stationary, by a margin that `sweep` can work with."""
    inside = True
    for c in partial_correlations(ar):
        inside &= abs(c) < 1
    return inside and 0.5 < stationary(ar, ma)[2][0, 0] + 1 < MAX_VARIANCE
