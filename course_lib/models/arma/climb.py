"""From one starting point to the nearest maximum of an ARMA likelihood.

σ² is always at its best value, Σ(v²/V)/n, which leaves the cost −log p = n/2 log Σ(v²/V) + ½ Σ log V + const.
That is n/2 log Σ e² for the errors e = v/√V × (Π V)^(1/2n), so the fit is non-linear least squares.

A point θ holds p numbers for the AR part, q for the MA part, and the mean. Their tanh and their sine are
partial correlations. So every point is stationary, and its MA roots can reach the unit circle but not cross it.
"""

from typing import NamedTuple

import numpy as np

from course_lib.models.arma.recursion import Indices, coefficients, partial_correlations, sweep
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import solve
from course_lib.numerics.validate import Array

STEPS = 400  # of one climb
PATIENCE = 5e-3  # a climb is too slow if a step closes less than this share of its gap to the best
NEAR = 0.015  # two models this close, in every entry, lead to the same summit


class Record(NamedTuple):
    x: Array  # standardised sequences, end to end
    ends: Indices  # where each one finishes
    n: int  # the values observed
    spread: Array  # room for `sweep` to write in


@kernel
def unfolded(theta: Array, p: int) -> Array:
    """The AR coefficients, the MA coefficients and the mean that θ stands for, in one vector."""
    model = theta.copy()
    for i in range(len(theta) - 1):
        model[i] = np.tanh(theta[i]) if i < p else np.sin(theta[i])
    coefficients(model[:p])
    coefficients(model[p:-1])
    model[p:-1] *= -1
    return model


@kernel
def measure(model: Array, p: int, record: Record, errors: Array) -> tuple[float, float]:
    """The cost and the best σ² of an `unfolded` point. Fills `errors` so that the cost is n/2 log Σ errors²."""
    x, ends, n, spread = record
    log_det, squares, _ = sweep(model[:p], model[p:-1], model[-1], x, ends, errors, spread)
    weight = np.exp(log_det / (2 * n))
    for t in range(len(x)):
        error = (x[t] - errors[t]) * weight / spread[t]
        errors[t] = 0.0 if np.isnan(error) else error
    cost = (n * np.log(squares) + log_det) / 2
    return (cost if np.isfinite(cost) else np.inf), squares / n


@kernel
def climb(theta: Array, p: int, record: Record, known: Array, tolerance: float) -> tuple[float, Array, bool]:
    """Levenberg-Marquardt: the cost reached, the point, and whether the cost has stopped falling.

    Each row of `known` is the cost and the `unfolded` end of an earlier climb. A climb is given up if it is
    only following one of those, or is too slow to catch up with the best of them.
    """
    size = len(theta)
    rows = np.zeros((size + 1, len(record.x)))  # the errors' slopes, then the errors
    step = gradient = np.zeros(size)
    curvature = np.zeros((size, size))
    cost = measure(unfolded(theta, p), p, record, rows[-1])[0]
    damping = 0.01 * record.n
    fall = np.inf
    was_slow = False
    for _ in range(STEPS):
        if cost == np.inf or not _fill_slopes(theta, p, record, rows):
            break
        products = np.dot(rows, rows.T)
        products *= record.n / products[-1, -1]
        change = products[-1, :-1] - gradient
        gradient = products[-1, :-1]
        # Gauss-Newton's curvature is good far from the top, but misses what Σ log V does near the unit circle.
        # So once the cost falls slowly, we correct the old curvature by BFGS (Fletcher and Xu, 1987).
        expected = curvature @ step
        if fall > 0.3 or change @ step <= 0 or expected @ step <= 0:
            curvature = products[:-1, :-1].copy()
        else:
            curvature += np.outer(change, change / (change @ step))
            curvature -= np.outer(expected, expected / (expected @ step))
        for attempt in range(14):  # damp Newton's step until it lowers the cost
            step = -gradient
            solve(curvature + damping * np.eye(size), step.reshape(size, 1))
            step /= max(1.0, np.abs(step).max())
            model = unfolded(theta + step, p)
            fall = cost - measure(model, p, record, rows[-1])[0]
            if fall > 0:
                break
            damping = max(damping * 3.0 * (attempt + 1), 1e-3)
        else:
            return cost, theta, True
        promised = -(gradient @ step) / 2
        damping *= 0.2 if fall > 0.6 * promised else 2.0 if fall < 0.2 * promised else 1.0
        theta = theta + step
        cost -= fall
        slow = fall < tolerance
        for end in known:
            slow |= fall < tolerance + PATIENCE * (cost - end[0])
            if cost > end[0] and abs(model[0] - end[1]) < NEAR and np.abs(model - end[1:]).max() < NEAR:
                return cost, theta, True
        if slow and was_slow:
            return cost, theta, True
        was_slow = slow
    return cost, theta, False


@kernel
def _fill_slopes(theta: Array, p: int, record: Record, rows: Array) -> bool:
    """The slopes of the errors, which are in the last row, by differences. False if a nudge has no cost.

    Near a unit root the first `spread` is large and rounding makes the cost rough, so nudges must be wide.
    Only a central difference stays accurate then, but it is twice the work.
    """
    central = record.spread[0] > 10
    nudge = min(1e-6 * record.spread[0], 1e-3) if central else 3e-7
    below = np.empty(len(record.x)) if central else rows[-1]
    for i in range(len(theta)):
        nudged = theta.copy()
        nudged[i] += nudge
        cost = measure(unfolded(nudged, p), p, record, rows[i])[0]
        if central:
            nudged[i] -= 2 * nudge
            cost += measure(unfolded(nudged, p), p, record, below)[0]
        if cost == np.inf:
            return False
        for t in range(len(below)):
            rows[i, t] = (rows[i, t] - below[t]) * (0.5 / nudge if central else 1 / nudge)
    return True


@kernel
def grown(theta: Array, p: int, degree: int, ar: complex, ma: complex, shrink: float) -> Array:
    """θ with one more AR root and MA root (0 for none), and for degree 2 with their conjugates too.

    All the MA roots are then times `shrink`: on the circle, the cost has no slope that would lead away.
    """
    model = unfolded(theta, p)
    new_ar = np.arctanh(_with_root(-model[:p], degree, ar, 1.0))
    new_ma = np.arcsin(_with_root(model[p:-1], degree, ma, shrink))
    return np.concatenate((new_ar, new_ma, theta[-1:]))


@kernel
def _with_root(c: Array, degree: int, root: complex, shrink: float) -> Array:
    """The partial correlations of the polynomial (1, c_1, c_2, …) times the factor that has this root."""
    factor = (1.0, -degree * root.real, abs(root) ** 2)
    added = degree if root != 0 else 0
    product = np.zeros(len(c) + added + 1)
    for i, k in np.ndindex(len(c) + 1, added + 1):
        product[i + k] += (c[i - 1] if i else 1.0) * factor[k] * shrink ** (i + k)
    return partial_correlations(-product[1:])
