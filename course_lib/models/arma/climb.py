"""From one starting point to the nearest maximum of an ARMA likelihood.

A point θ holds p free numbers that stand for a stationary AR part, then the MA coefficients, then the mean.
σ² is always at its best value, Σ(v²/V)/n, which leaves the cost −log p = n/2 log Σ(v²/V) + ½ Σ log V + const.
That is n/2 log Σ e² for the errors e = v/√V × (Π V)^(1/2n), so the fit is non-linear least squares.
"""

import numpy as np

from course_lib.models.arma.recursion import Indices, ar_coefficients, partial_correlations, sweep
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import multiply, solve
from course_lib.numerics.validate import Array

STEPS = 40  # of one climb
PATIENCE = 2e-3  # a climb is too slow if a step closes less than this share of its gap to the best
NEAR = 0.03  # two points this close, in every entry, lead to the same summit


@kernel
def measure(
    theta: Array, p: int, x: Array, ends: Indices, n: int, errors: Array, spread: Array
) -> tuple[float, float]:
    """The cost and the best σ². Fills `errors` so that the cost is n/2 log Σ errors²."""
    q = len(theta) - p - 1
    ar = ar_coefficients(theta[:p])
    a = np.zeros(max(p, q, 1))
    b = np.zeros(max(p, q, 1))
    for i in range(p):
        a[i] = ar[i]
    for j in range(q):
        b[j] = theta[p + j]
    log_det, squares, _ = sweep(a, b, theta[-1], x, ends, errors, spread)
    weight = np.exp(log_det / (2 * n))
    for t in range(len(x)):
        error = (x[t] - errors[t]) * weight / spread[t]
        errors[t] = 0.0 if np.isnan(error) else error
    cost = (n * np.log(squares) + log_det) / 2
    return (cost if np.isfinite(cost) else np.inf), squares / n


@kernel
def climb(
    start: Array, p: int, x: Array, ends: Indices, n: int, known: Array, best_cost: float, careful: bool
) -> tuple[Array, float, bool]:
    """Levenberg-Marquardt: the point reached, its cost, and whether the cost has stopped falling.

    Each row of `known` is the end of an earlier climb, followed by its cost. A climb is given up if it is
    only following one of those, or is too slow to catch up with `best_cost`. A `careful` climb is the last of
    a search, and goes to the very top.
    """
    size = len(start)
    T = len(x)
    theta = start.copy()
    trial = start.copy()
    rows = np.zeros((size + 1, T))  # the errors' slopes, then the errors
    spread = np.ones(T)
    step = np.zeros(size)
    gradient = np.zeros(size)
    curvature = np.zeros((size, size))
    errors = rows[size]
    cost = measure(theta, p, x, ends, n, errors, spread)[0]
    tolerance = 1e-7 if careful else 1e-3
    damping = 1e-3 * n
    fall = np.inf
    slow_steps = 0
    if cost == np.inf:
        return theta, cost, False
    for _ in range(STEPS):
        if not _fill_slopes(theta, p, x, ends, n, careful, rows, spread):
            return theta, cost, False
        _refresh_quadratic(gradient, curvature, np.dot(rows, rows.T), n, step, fall)

        for attempt in range(14):  # damp the step until it lowers the cost
            promised = _damped_step(gradient, curvature, damping, step)
            for i in range(size):
                trial[i] = theta[i] + step[i]
            fall = cost - measure(trial, p, x, ends, n, errors, spread)[0]
            if fall > 0:
                damping *= 0.2 if fall > 0.6 * promised else 2.0 if fall < 0.2 * promised else 1.0
                break
            damping = max(damping * 3.0 * (attempt + 1), 1e-3)
        if not fall > 0:
            return theta, cost, True
        theta, trial = trial, theta
        cost -= fall
        slow_steps = slow_steps + 1 if fall < tolerance + PATIENCE * max(cost - best_cost, 0.0) else 0
        if slow_steps == 2 or _follows(theta, cost, known):
            return theta, cost, True
    return theta, cost, False


@kernel
def _fill_slopes(
    theta: Array, p: int, x: Array, ends: Indices, n: int, careful: bool, rows: Array, spread: Array
) -> bool:
    """The slopes of the errors, which are in the last row, by differences. False if a nudge has no cost.

    Near a unit root the first `spread` is large and rounding makes the cost rough, so nudges must be wide.
    Only a central difference stays accurate then, but it is twice the work.
    """
    nudge = 1e-7 + 3e-9 * spread[0]
    if careful:
        nudge = min(100 * nudge, nudge + 1e-3)
    below = np.empty(len(x)) if careful else rows[-1]
    per_nudge = 1 / (2 * nudge if careful else nudge)
    for i in range(len(theta)):
        nudged = theta.copy()
        slopes = rows[i]
        nudged[i] = theta[i] + nudge
        cost = measure(nudged, p, x, ends, n, slopes, spread)[0]
        if careful:
            nudged[i] = theta[i] - nudge
            cost += measure(nudged, p, x, ends, n, below, spread)[0]
        if cost == np.inf:
            return False
        for t in range(len(x)):
            slopes[t] = (slopes[t] - below[t]) * per_nudge
    return True


@kernel
def _refresh_quadratic(
    gradient: Array, curvature: Array, products: Array, n: int, step: Array, fall: float
) -> None:
    """The cost's gradient and curvature after a `step`, from the products of the errors and their slopes.

    Gauss-Newton's curvature is good far from the top but misses what Σ log V does near the unit circle. So
    once the `fall` in cost is small, we correct the old curvature by BFGS instead (Fletcher and Xu, 1987).
    """
    size = len(step)
    scale = n / products[size, size]
    found = np.zeros(size)  # changes of the gradient over the step
    expected = np.zeros(size)
    multiply(curvature, step.reshape(size, 1), expected.reshape(size, 1))
    found_along = expected_along = 0.0
    for i in range(size):
        found[i] = scale * products[i, size] - gradient[i]
        gradient[i] = scale * products[i, size]
        found_along += found[i] * step[i]
        expected_along += expected[i] * step[i]
    for i in range(size):
        for j in range(size):
            if fall > 0.1 or found_along <= 0 or expected_along <= 0:
                curvature[i, j] = scale * products[i, j]
            else:
                curvature[i, j] += (
                    found[i] * found[j] / found_along - expected[i] * expected[j] / expected_along
                )


@kernel
def _damped_step(gradient: Array, curvature: Array, damping: float, step: Array) -> float:
    """Fill in Newton's step, damped and with no entry above 1. Returns the fall in cost that it promises."""
    system = curvature.copy()
    promised = 0.0
    longest = 1.0
    for i in range(len(step)):
        system[i, i] += damping
        step[i] = -gradient[i]
    solve(system, step.reshape(len(step), 1))
    for i in range(len(step)):
        longest = max(longest, abs(step[i]))
    for i in range(len(step)):
        step[i] /= longest
        promised -= gradient[i] * step[i] / 2
    return promised


@kernel
def _follows(theta: Array, cost: float, known: Array) -> bool:
    """Whether θ is just below the end of an earlier climb."""
    for k in range(len(known)):
        apart = 0.0
        for i in range(len(theta)):
            apart = max(apart, abs(theta[i] - known[k, i]))
        if apart < NEAR and cost > known[k, -1]:
            return True
    return False


@kernel
def scan(
    theta: Array, p: int, ar_factors: Array, ma_factors: Array, x: Array, ends: Indices, n: int
) -> Array:
    """The cost of θ `multiplied` by each row of factors in turn."""
    costs = np.zeros(len(ar_factors))
    errors = np.zeros(len(x))
    spread = np.ones(len(x))
    for k in range(len(costs)):
        point = multiplied(theta, p, ar_factors[k], ma_factors[k])
        costs[k] = measure(point, p + ar_factors.shape[1] - 1, x, ends, n, errors, spread)[0]
    return costs


@kernel
def multiplied(theta: Array, p: int, ar_factor: Array, ma_factor: Array) -> Array:
    """The point whose AR and MA polynomials are those of θ times these factors, which start with 1."""
    q = len(theta) - p - 1
    ar = ar_coefficients(theta[:p])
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
