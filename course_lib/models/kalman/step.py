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

import numpy as np

from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.small_matrices import copy, triangularise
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


@inlined
def fill_table(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, x: Array, left: Array) -> None:
    """The table on the left. A missing reading gets a row of zeros."""
    d, n = B.shape
    left[:] = 0.0
    for i in range(n):
        for k in range(n):
            left[d + i, d + n + k] = root_Q[i, k]
            if A[i, k] != 0:  # lags and seasons make A mostly zeros
                for j in range(k + 1):
                    left[d + i, d + j] += A[i, k] * L[k, j]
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
def _uncancelled(M: Array, v: Array) -> Array:
    """|M| |v|, the size that M v would have if nothing cancelled."""
    sizes = np.zeros(len(M))
    for i in range(len(M)):
        for j in range(M.shape[1]):
            sizes[i] += abs(M[i, j] * v[j])
    return sizes


@kernel
def fill_floors(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, floors: Array) -> None:
    """For each reading and state, EXACT times the spread that it would have if nothing cancelled."""
    d, n = B.shape
    tiny = np.full(d + n, EXACT)
    floors[d:] = _uncancelled(A, _uncancelled(L, tiny)) + _uncancelled(root_Q, tiny)
    floors[:d] = _uncancelled(B, floors[d:]) + _uncancelled(root_R, tiny)


@kernel
def correct_rounding(
    A: Array, B: Array, before: Array, m: Array, x: Array, v: Array,
    right: Array, floors: Array, slip: Array, reach: Array,
) -> tuple[int, int]:  # fmt: skip
    """Mend the mean m that the table `right` has made of `before`, with misses v. Returns a verdict and a sensor.

    A filter forgets its errors because it is unsure of the state. Exact sensors can leave it sure. Take
    X_t = ε_t + 2 ε_(t−1) with ε_0 known: ε_t = x_t − 2 ε_(t−1) doubles the data's rounding at every step.
    So we filter the rounding too, as one more noise. `slip` is a root of its covariance, in units of EPSILON,
    and `reach` the largest number yet behind each sensor's readings. The miss of an exactly predicted reading
    measures the error, and so corrects it. Where none does and it grows, the data lack the digits we need.
    """
    d, n = B.shape

    # Predict. The old error moves with A, and each sum adds a new one in proportion to its terms.
    sizes = np.abs(m) + _uncancelled(A, before)
    behind = np.abs(x) + _uncancelled(B, sizes)
    for i in range(d):
        reach[i] = np.fmax(reach[i], behind[i])
        behind[i] += floors[i] / EXACT if right[i, i] == 0 else 0.0  # it may hide a spread, so trust it less
    errors = np.empty((d + 2 * n, d + 2 * n))
    fill_table(A, B, slip, np.diag(sizes), np.diag(behind), x, errors)

    # Update. A reading with variance moves the error just as it moved the mean.
    for i in range(d):
        error = np.abs(errors[i]).max()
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
    gains = np.zeros((d + n, d + n))
    triangularise(errors, np.zeros(d + n), gains)
    moved = np.zeros(d + n)
    for i in range(d):
        miss = (v[i] - moved[i]) / gains[i, i] if gains[i, i] != 0 else 0.0
        for j in range(d + n):
            moved[j] += gains[j, i] * miss
    m += moved[d:]
    copy(gains[d:, d:], slip)
    return SOUND, 0
