"""One step of the Kalman filter, in square-root form. Lesson 07 builds the textbook form.

This one subtracts no covariances and inverts none, so vague priors, exact sensors and any units are safe.
Given the readings so far, write the state as s_t = m_t + L_t z_t with z_t standard normal, so that
P_t = L_t L_tᵀ. A step is linear in three standard shocks, and `triangularise` trades them for three others:

                 sensor  z_(t−1)  state            u_t   z_t   w_t
    x_t       [   √R     B A L    B √Q  ]       [  √V     0     0  ]
    s_t       [   0       A L      √Q   ]   →   [  K √V  L_t    0  ]
    z_(t−1)   [   0        I       0    ]       [  F      G     H  ]

The reading reveals u_t = √V⁻¹ v_t, so the second row is the filter, m_t = m_t⁻ + K v_t. Later readings speak
of z_t and never of w_t, so the third row, z_(t−1) = F u_t + G z_t + H w_t, is the smoother and the sampler.
"""

import math

from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import triangularise
from course_lib.numerics.validate import Array

EPSILON = 1.1e-16  # the relative error of one rounding
EXACT = 1e-12  # a spread this small beside its ingredients counts as zero
MAX_GROWTH = 1e9  # of a rounding error: seven digits are then left
MAX_BLUR = 1e-5  # the most that rounding may be, as a share of a reading's standard deviation
SOUND, IMPOSSIBLE, ILL_CONDITIONED, TOO_FINE, OVERFLOW = range(5)  # verdicts on a step
FAULTS = {
    OVERFLOW: "The filter overflows at row {t} of x. Is A explosive, or are the units extreme?",
    IMPOSSIBLE: "x[{t}, {sensor}] is impossible: the model leaves that reading no variance, and predicts "
    "another value. Give R or Q some noise.",
    ILL_CONDITIONED: "The problem is ill-conditioned from x[{t}, {sensor}] on: R is singular, and the exact "
    "sensors make the answer depend on digits of x that rounding has lost. Give every sensor a little noise "
    "in R, such as 1e-10 times the variance of its readings.",
    TOO_FINE: "The noise that the model gives x[{t}, {sensor}] is smaller than the rounding of that number, "
    "so log p(x) would be meaningless. Give R more noise, or write an exact sensor's variance as 0.",
}


@kernel
def fill_table(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, x: Array, left: Array) -> None:
    """As much of the table on the left as `left` has room for. A missing reading gets a row of zeros."""
    d, n = B.shape
    for i in range(left.size):
        left.flat[i] = 0.0
    for i in range(n):
        for k in range(n):
            left[d + i, d + n + k] = root_Q[i, k]
            factor = A[i, k]
            if factor != 0:  # lags and seasons make A mostly zeros
                for j in range(k + 1):
                    left[d + i, d + j] += factor * L[k, j]
    for i in range(len(left) - d - n):
        left[d + n + i, d + i] = 1.0
    for i in range(d):
        if not math.isnan(x[i]):
            for j in range(d):
                left[i, j] = root_R[i, j]
            for k in range(n):
                if B[i, k] != 0:
                    for j in range(2 * n):
                        left[i, d + j] += B[i, k] * left[d + k, d + j]


@kernel
def _uncancelled(M: Array, i: int, v: Array) -> float:
    """The size that entry i of M v would have if nothing cancelled."""
    size = 0.0
    for j in range(M.shape[1]):
        size += abs(M[i, j] * v[j])
    return size


@kernel
def fill_floors(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, floors: Array) -> None:
    """For each reading and state, EXACT times the spread that it would have if nothing cancelled."""
    d, n = B.shape
    for i in range(n):
        floors[d + i] = 0.0
        for k in range(n):
            floors[d + i] += EXACT * abs(root_Q[i, k])
            for j in range(k + 1 if A[i, k] != 0 else 0):
                floors[d + i] += EXACT * abs(A[i, k] * L[k, j])
    for i in range(d):
        floors[i] = _uncancelled(B, i, floors[d:])
        for j in range(d):
            floors[i] += EXACT * abs(root_R[i, j])


@kernel
def fill_sizes(
    A: Array, B: Array, before: Array, m: Array, x: Array, hold: bool, states: Array, readings: Array
) -> None:
    """On two diagonals, the rounding that a step from `before` to m adds, in units of EPSILON.

    Each sum adds some in proportion to its terms. With `hold` the sizes seldom change, and only rise.
    """
    d, n = B.shape
    for i in range(n):
        size = abs(m[i]) + _uncancelled(A, i, before)
        if not hold or size > states[i, i]:
            states[i, i] = size * (1 + hold)
    for i in range(d):
        size = 0.0 if math.isnan(x[i]) else abs(x[i])
        for j in range(n):
            size += abs(B[i, j]) * states[j, j]
        if not hold or size > readings[i, i]:
            readings[i, i] = size * (1 + hold)


@kernel
def correct_rounding(
    m: Array, v: Array, right: Array, floors: Array, reach: Array, errors: Array, gains: Array
) -> tuple[int, int]:
    """Mend the mean m that the table `right` has made with misses v. Returns a verdict and a sensor.

    A filter forgets its errors because it is unsure of the state. Exact sensors can leave it sure. Take
    X_t = ε_t + 2 ε_(t−1) with ε_0 known: ε_t = x_t − 2 ε_(t−1) doubles the data's rounding at every step.
    So we filter the rounding too, as one more noise, with `errors` for its left table and `gains` for its right.
    `reach` is the largest number yet behind each sensor's readings. The miss of an exactly predicted reading
    measures the error, and so corrects it. Where none does and it grows, the data lack the digits we need.
    """
    d, n = len(v), len(m)

    # A reading with variance moves the error just as it moved the mean.
    for i in range(d):
        error = 0.0
        for k in range(d + 2 * n):
            error = max(error, abs(errors[i, k]))
        grown = error > MAX_GROWTH * max(reach[i], floors[i] / EXACT)
        if grown or 0 < right[i, i] * MAX_BLUR < EPSILON * error:
            return ILL_CONDITIONED, i
        if right[i, i] != 0:
            for j in range(d + n - 1, i - 1, -1):  # row i goes last, and becomes zero
                gain = right[j, i] / right[i, i]
                for k in range(d + 2 * n):
                    errors[j, k] -= gain * errors[i, k]
        elif abs(v[i]) > 1e-6 * reach[i] + 100 * EXACT * error:  # x may have only seven digits
            return IMPOSSIBLE, i

    # Only the exactly predictable readings still have a row. Condition the error on their misses.
    triangularise(errors, floors[:0], gains)
    for i in range(d):
        if gains[i, i] != 0:
            miss = v[i] / gains[i, i]
            for j in range(i + 1, d):
                v[j] -= gains[j, i] * miss
            for j in range(n):
                m[j] += gains[d + j, i] * miss
    return SOUND, 0
