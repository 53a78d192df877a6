"""Rounding errors in the Kalman filter's mean, when some sensor has no noise.

A filter forgets its errors because it is unsure of the state. Exact sensors can leave it sure, and then
nothing need damp them. Take X_t = ε_t + 2 ε_(t−1) with ε_0 known: the filter finds ε_t = x_t − 2 ε_(t−1),
which doubles the rounding in the data at every step.

So we treat rounding as one more noise, far smaller than the others, and filter it too. `slip` is a root of
the covariance of the error in the mean, in units of EPSILON. A reading that the model predicts exactly says
nothing new about the state, but its miss *measures* that error, and so corrects it. Where no reading does
and the error grows, the digits that the answer needs are not in the data, and we say so.
"""

import math
from typing import NamedTuple

import numpy as np

from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import multiply, triangularise
from course_lib.numerics.validate import Array

EPSILON = 1.1e-16  # the relative error of one rounding
EXACT = 1e-12  # a spread this small beside its ingredients counts as zero
MAX_GROWTH = 1e9  # of a rounding error: seven digits are then left
MAX_BLUR = 1e-5  # the most that rounding may be, as a share of a reading's standard deviation
SOUND, IMPOSSIBLE, ILL_CONDITIONED, TOO_FINE, OVERFLOW = range(5)  # verdicts on a step


class Rounding(NamedTuple):
    """What is carried from step to step, and room to work in."""

    slip: Array  # (n, n)
    reach: Array  # (d,): the largest number yet behind each sensor's readings
    errors: Array  # a table like the filter's: rows (x_t, s_t), columns (sensor, slip, state)
    gains: Array  # its triangular form


def no_rounding(d: int, n: int) -> Rounding:
    return Rounding(np.zeros((n, n)), np.zeros(d), np.zeros((d + n, d + 2 * n)), np.zeros((d + n, d + n)))


@kernel
def fill_floors(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, floors: Array) -> None:
    """For each reading and state, EXACT times the spread that it would have if nothing cancelled."""
    d, n = B.shape
    floors[:] = 0.0
    for i in range(n):
        for j in range(n):
            floors[d + i] += EXACT * abs(root_Q[i, j])
            for k in range(n):
                floors[d + i] += EXACT * abs(A[i, k] * L[k, j])
    for i in range(d):
        for j in range(d):
            floors[i] += EXACT * abs(root_R[i, j])
        for k in range(n):
            floors[i] += abs(B[i, k]) * floors[d + k]


@kernel
def correct_rounding(
    A: Array, B: Array, before: Array, x: Array, step: Array, floors: Array, mean: Array, rounding: Rounding
) -> tuple[int, int]:
    """Follow the filter's `step` from the mean `before`, and mend its new `mean` of (x_t, s_t).

    Returns a verdict, and the sensor that it concerns.
    """
    d, n = B.shape
    slip, reach, errors, gains = rounding

    # Predict. The old error moves with A, and each sum adds a new one in proportion to its terms.
    errors[:] = 0.0
    multiply(A, slip, errors[d:, d:])
    for i in range(n):
        size = abs(mean[d + i])
        for j in range(n):
            size += abs(A[i, j] * before[j])
        errors[d + i, d + n + i] = size
    multiply(B, errors[d:], errors[:d])
    for i in range(d):
        if math.isnan(x[i]):
            errors[i] = 0.0
            continue
        size = abs(x[i])
        for j in range(n):
            size += abs(errors[i, d + n + j])
        reach[i] = max(reach[i], size)
        # A predictable reading may hide a spread as large as its floor, so we trust it that much less.
        errors[i, i] = size if step[i, i] != 0 else size + floors[i] / EXACT

    # Update. A reading with variance moves the error just as it moved the mean.
    for i in range(d):
        error = 0.0
        for k in range(d + 2 * n):
            error = max(error, abs(errors[i, k]))
        grown = error > MAX_GROWTH * max(reach[i], floors[i] / EXACT)
        if grown or 0 < step[i, i] * MAX_BLUR < EPSILON * error:
            return ILL_CONDITIONED, i
        if step[i, i] != 0:
            for j in range(d + n - 1, i - 1, -1):  # row i goes last, and becomes zero
                gain = step[j, i] / step[i, i]
                for k in range(d + 2 * n):
                    errors[j, k] -= gain * errors[i, k]
        elif abs(x[i] - mean[i]) > 1e-6 * reach[i] + 100 * EXACT * error:  # x may have only seven digits
            return IMPOSSIBLE, i

    # Only the exactly predictable readings still have a row. Condition the error on their misses.
    triangularise(errors, np.zeros(d + n), gains)
    for i in range(d):
        if gains[i, i] != 0:
            miss = (x[i] - mean[i]) / gains[i, i]
            for j in range(i, d + n):
                mean[j] += gains[j, i] * miss
    for i in range(n):
        for j in range(n):
            slip[i, j] = gains[d + i, d + j]
    return SOUND, 0
