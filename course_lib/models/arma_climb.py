"""From one starting point to the nearest maximum of an ARMA likelihood.

A point θ holds p free numbers that stand for a stationary AR part, then the MA coefficients, then the mean.
σ² is always at its best value, Σ(v²/V)/n, which leaves the cost −log p = n/2 log Σ(v²/V) + ½ Σ log V + const.
"""

import numpy as np

from course_lib.models.arma_recursion import (
    Indices,
    ar_coefficients,
    partial_correlations,
    solve_in_place,
    sweep,
)
from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array

STEPS = 40


@kernel
def measure(
    theta: Array, p: int, x: Array, ends: Indices, n: int, errors: Array, spread: Array
) -> tuple[float, float]:
    """The cost and the best σ². Fills `errors` so that the cost is n/2 log Σ errors²."""
    q = len(theta) - p - 1
    ar, a, b = ar_coefficients(theta[:p]), np.zeros(max(p, q)), np.zeros(max(p, q))
    for i in range(p):
        a[i] = ar[i]
    for j in range(q):
        b[j] = theta[p + j]
    log_det, squares = sweep(a, b, theta[-1], x, ends, errors, spread)
    weight = np.exp(log_det / (2 * n))
    for t in range(len(x)):
        error = (x[t] - errors[t]) * weight / spread[t]
        errors[t] = 0.0 if np.isnan(error) else error
    cost = (n * np.log(squares) + log_det) / 2
    return (cost if np.isfinite(cost) else np.inf), squares / n


@kernel
def climb(
    start: Array, p: int, x: Array, ends: Indices, n: int, rival: Array, rival_cost: float, tolerance: float
) -> tuple[Array, float, bool]:
    """Levenberg-Marquardt: the point reached, its cost, and whether the cost has stopped falling.

    Gauss-Newton's curvature is good far from the top but misses what Σ log V does near the unit circle, so
    once progress slows we correct it by BFGS (Fletcher and Xu, 1987). A climb is given up if it is only
    following `rival` to the same summit, or is too slow to catch it.
    """
    size, T = len(start), len(x)
    theta, trial = start.copy(), start.copy()
    rows, spread = np.zeros((size + 1, T)), np.ones(T)  # the errors' slopes, then the errors
    step, gradient, turn, pull = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    curvature, errors = np.zeros((size, size)), rows[size]
    cost = measure(theta, p, x, ends, n, errors, spread)[0]
    damping, fall, quiet = 1e-3 * n, np.inf, 0
    if cost == np.inf:
        return theta, cost, False
    for _ in range(STEPS):
        nudge = 1e-7 + 3e-9 * spread[0]  # for forward differences; a root near 1 makes the cost noisy
        for i in range(size):
            nudged, slopes = theta.copy(), rows[i]
            nudged[i] += nudge
            if measure(nudged, p, x, ends, n, slopes, spread)[0] == np.inf:
                return theta, cost, False
            for t in range(T):
                slopes[t] = (slopes[t] - errors[t]) * (1 / nudge)
        products = np.dot(rows, rows.T)
        scale, along, bent = n / products[size, size], 0.0, 0.0
        for i in range(size):
            turn[i] = scale * products[i, size] - gradient[i]
            gradient[i], pull[i] = scale * products[i, size], 0.0
            for j in range(size):
                pull[i] += curvature[i, j] * step[j]
            along, bent = along + turn[i] * step[i], bent + pull[i] * step[i]
        for i in range(size):
            for j in range(size):
                if fall > 0.1 or along <= 0 or bent <= 0:
                    curvature[i, j] = scale * products[i, j]
                else:
                    curvature[i, j] += turn[i] * turn[j] / along - pull[i] * pull[j] / bent

        for attempt in range(14):
            system, promised, longest = curvature.copy(), 0.0, 1.0
            for i in range(size):
                system[i, i] += damping
                step[i] = -gradient[i]
            solve_in_place(system, step)
            for i in range(size):
                longest = max(longest, abs(step[i]))
            for i in range(size):
                step[i] /= longest
                trial[i] = theta[i] + step[i]
                promised -= gradient[i] * step[i] / 2
            fall = cost - measure(trial, p, x, ends, n, errors, spread)[0]
            if fall > 0:
                damping *= 0.2 if fall > 0.6 * promised else 2.0 if fall < 0.2 * promised else 1.0
                break
            damping = max(damping * 3.0 * (attempt + 1), 1e-3)
        if not fall > 0:
            return theta, cost, True
        theta, trial, cost = trial, theta, cost - fall
        behind, apart = max(cost - rival_cost, 0.0), 0.0
        for i in range(size):
            apart = max(apart, abs(theta[i] - rival[i]))
        quiet = quiet + 1 if fall < tolerance + 2e-3 * behind else 0
        if quiet == 2 or (behind > 0 and apart < 0.03):
            return theta, cost, True
    return theta, cost, False


@kernel
def multiplied(theta: Array, p: int, ar_factor: Array, ma_factor: Array) -> Array:
    """The point whose AR and MA polynomials are those of θ times these factors, which start with 1."""
    q, ar = len(theta) - p - 1, ar_coefficients(theta[:p])
    new_p = p + len(ar_factor) - 1
    point = np.zeros(new_p + q + len(ma_factor))
    for i in range(p + 1):
        for k in range(int(i == 0), len(ar_factor)):
            point[i + k - 1] += (ar[i - 1] if i else -1.0) * ar_factor[k]
    for j in range(q + 1):
        for k in range(int(j == 0), len(ma_factor)):
            point[new_p + j + k - 1] += (theta[p + j - 1] if j else 1.0) * ma_factor[k]
    correlations = partial_correlations(point[:new_p])
    for i in range(new_p):
        point[i] = np.arctanh(correlations[i]) if abs(correlations[i]) < 1 else np.nan
    point[-1] = theta[-1]
    return point
