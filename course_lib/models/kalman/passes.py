"""The Kalman filter's forward and backward passes, in square-root form.

Lesson 07 builds the textbook form. This one subtracts no covariances and inverts none, so vague priors,
exact sensors and any units are safe. Given the readings so far, write the state as s_t = m_t + L_t z_t with
z_t standard normal, so that P_t = L_t L_tᵀ. One step is linear in three independent standard shocks, and
`triangularise` trades them for three others:

                 sensor  z_(t−1)  state            u_t   z_t   w_t
    x_t       [   √R     B A L    B √Q  ]       [  √V     0     0  ]
    s_t       [   0       A L      √Q   ]   →   [  K √V  L_t    0  ]
    z_(t−1)   [   0        I       0    ]       [  F      G     H  ]

The reading reveals u_t = √V⁻¹ v_t, so the second row is the filter, m_t = m_t⁻ + K v_t. Later readings speak
of z_t and never of w_t, so the third row, z_(t−1) = F u_t + G z_t + H w_t, is the smoother and the sampler.
The table does not depend on the readings' values, and is reused while it and the gaps stay the same.
Exact sensors need one more precaution, which is in `kalman.rounding`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman.model import Roots
from course_lib.models.kalman.rounding import (
    EPSILON,
    ILL_CONDITIONED,
    IMPOSSIBLE,
    OVERFLOW,
    SOUND,
    TOO_FINE,
    Rounding,
    correct_rounding,
    fill_floors,
    no_rounding,
)
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.small_matrices import ROUNDING, multiply, square, triangularise
from course_lib.numerics.validate import Array

FAULTS = {
    OVERFLOW: "The filter overflows at row {t} of x. Is A explosive, or are the units extreme?",
    IMPOSSIBLE: (
        "x[{t}, {sensor}] is impossible: the model leaves that reading no variance, and predicts another "
        "value. Give R or Q some noise."
    ),
    ILL_CONDITIONED: (
        "The problem is ill-conditioned from x[{t}, {sensor}] on: R is singular, and the exact sensors make "
        "the answer depend on digits of x that rounding has lost. Give every sensor a little noise in R, "
        "such as 1e-10 times the variance of its readings."
    ),
    TOO_FINE: (
        "The noise that the model gives x[{t}, {sensor}] is smaller than the rounding of that number, so "
        "log p(x) would be meaningless. Give R more noise, or write an exact sensor's variance as 0."
    ),
}


class Trail(NamedTuple):
    """What the forward pass leaves behind. Step t uses L[table[t]], and likewise G, H and gains."""

    means: Array
    shifts: Array  # F u_t
    table: Any
    L: Array
    G: Array
    H: Array
    loglik: float
    counted: int  # readings in the likelihood: all but the missing and the exactly predictable
    u: Array  # (T, d): each reading's standardised error, given the sensors before it too; NaN if not counted
    log_densities: Array  # (T,): log p(x_t | the past), and 0 in a gap
    gains: Array  # √V above K √V


def forward(roots: Roots, x: Array, smoothing: bool, gains: bool = False) -> Trail:
    """Filter. Only when `smoothing` is the table's third row worked out, and only with `gains` are they kept."""
    T, d = x.shape
    n = len(roots.m0)
    means = np.empty((T, n))
    shifts = np.empty((T * smoothing, n))
    table = np.empty(T, np.int64)
    L = np.empty((T, n, n))
    G, H = np.empty((2, T * smoothing, n, n))
    steps = (np.empty((T, d)), np.empty(T), np.empty((T * gains, d + n, d)))
    loglik, counted, verdict, t, sensor = _forward(
        *roots, x, means, shifts, table, L, G, H, *steps, no_rounding(d, n)
    )
    if verdict != SOUND:
        raise ValueError(FAULTS[verdict].format(t=t, sensor=sensor))
    return Trail(means, shifts, table, L, G, H, float(loglik), counted, *steps)


def filtered_covs(trail: Trail) -> Array:
    return _squares(trail.L[: trail.table[-1] + 1]).take(trail.table, axis=0)


def backward(trail: Trail, lags: bool) -> tuple[Array, Array, Array]:
    """Smoothed means and covariances, and with `lags` Cov(S_(t+1), S_t | x)."""
    T, n = trail.means.shape
    P_smooth = np.empty((T, n, n))
    lag = np.empty(((T - 1) * lags, n, n))
    _backward_covs(trail.table, trail.L, trail.G, trail.H, P_smooth, lag)
    return backward_path(trail, np.empty((0, n))), P_smooth, lag


def backward_path(trail: Trail, shocks: Array) -> Array:
    """The path that (T, n) standard normal shocks select from the posterior; with no shocks, its mean."""
    path = np.empty_like(trail.means)
    _backward_path(*trail[:6], shocks, path)
    return path


@inlined
def _replace(old: Array, new: Array, corner: int) -> bool:
    """Copy into `old` the root at new[corner:, corner:], and say whether it has stopped changing."""
    settled = True
    for i in range(len(old)):
        for j in range(i + 1):
            entry = new[corner + i, corner + j]
            settled &= abs(entry - old[i, j]) <= ROUNDING * (abs(entry) + old[i, i])
            old[i, j] = entry
    return settled


@inlined
def _fill_table(A: Array, B: Array, L: Array, root_Q: Array, root_R: Array, x: Array, work: Array) -> None:
    """The left-hand table of the module's docstring. A missing reading gets a row of zeros."""
    d, n = B.shape
    work[:] = 0.0
    for i in range(n):
        for k in range(n):
            work[d + i, d + n + k] = root_Q[i, k]
            if A[i, k] != 0:  # lags and seasons make A mostly zeros
                for j in range(k + 1):
                    work[d + i, d + j] += A[i, k] * L[k, j]
        work[d + n + i, d + i] = 1.0
    for i in range(d):
        if not math.isnan(x[i]):
            for j in range(d):
                work[i, j] = root_R[i, j]
            for k in range(n):
                if B[i, k] != 0:
                    for j in range(2 * n):
                        work[i, d + j] += B[i, k] * work[d + k, d + j]


@kernel
def _forward(
    A: Array, B: Array, root_Q: Array, root_R: Array, m0: Array, root_P0: Array, x: Array,
    means: Array, shifts: Array, table: Any, Ls: Array, Gs: Array, Hs: Array,
    us: Array, log_densities: Array, gains: Array, rounding: Rounding,
) -> tuple[float, int, int, int, int]:  # fmt: skip
    """Fill the trail's arrays. Returns loglik and counted, then a verdict, with the row and sensor at fault."""
    T, d = x.shape
    n = len(m0)
    smoothing = len(shifts) > 0
    height = d + 2 * n if smoothing else d + n
    left = np.zeros((d + 2 * n, d + 2 * n))
    right = np.zeros((height, height))
    root_V = right[:d]
    K_root_V = right[d : d + n]
    F = right[d + n :]
    L = np.zeros((n, n))  # the root of P
    mean = np.zeros(d + n)
    x_pred = mean[:d]
    m = mean[d:]
    floors = np.zeros(height)
    exact = True  # whether R is singular, in which case the last column of its root is zero
    for i in range(d):
        exact &= root_R[i, d - 1] == 0
    loglik = lost = log_scale = 0.0  # `lost` is what rounding has dropped from loglik
    counted = 0
    newest = -1  # the number of the table in `right`
    settled = False  # whether it will serve again
    for t in range(T):
        k = t - 1 if t > 0 and len(A) > 1 else 0

        # The covariances: V, K and P.
        for i in range(d):
            settled = settled and math.isnan(x[t, i]) == math.isnan(x[t - 1, i])
        if not settled:
            # The first state has no past (L = 0), and its prior plays the part of the state noise.
            move = A[k] if t > 0 else L
            noise = root_Q[t - 1 if len(root_Q) > 1 else 0] if t > 0 else root_P0
            _fill_table(move, B, L, noise, root_R, x[t], left)
            if exact:
                fill_floors(move, B, L, noise, root_R, floors)
            triangularise(left, floors, right)
            settled = _replace(L, right, d) and t > 0 and len(A) == 1 and len(root_Q) == 1
            newest += 1
            log_scale = 0.0  # ½ log det 2πV
            for i in range(d):
                if root_V[i, i] != 0:
                    log_scale += math.log(math.sqrt(2 * math.pi) * root_V[i, i])
                for j in range(d + n if len(gains) else 0):
                    gains[newest, j, i] = right[j, i]
            for i in range(n):
                for j in range(n):
                    Ls[newest, i, j] = L[i, j]
                    if smoothing:
                        Gs[newest, i, j] = right[d + n + i, d + j]
                        Hs[newest, i, j] = right[d + n + i, d + n + j]
                if not L[i, i] < 1e154:  # its square, a variance, would overflow
                    return loglik, counted, OVERFLOW, t, 0
        table[t] = newest

        # Predict: m⁻ = A m, and the reading B m⁻.
        for i in range(n):
            total = m0[i] if t == 0 else 0.0
            for j in range(n if t > 0 else 0):
                total += A[k, i, j] * means[t - 1, j]
            m[i] = total
            if smoothing:
                shifts[t, i] = 0.0
        for i in range(d):
            total = 0.0
            for j in range(n):
                total += B[i, j] * m[j]
            x_pred[i] = total

        # Update: m = m⁻ + K v, one sensor at a time. Each also corrects the prediction of those after it.
        log_density = -log_scale
        for i in range(d):
            us[t, i] = math.nan
            if root_V[i, i] != 0:
                v = x[t, i] - x_pred[i]
                last_digit = EPSILON * abs(x[t, i])
                if root_V[i, i] < last_digit and abs(v) < 1000 * last_digit:
                    return loglik, counted, TOO_FINE, t, i
                u = v * (1 / root_V[i, i])  # this way the division need not wait for v
                us[t, i] = u
                log_density -= 0.5 * u * u
                counted += 1
                for j in range(i, d):
                    x_pred[j] += root_V[j, i] * u
                for j in range(n):
                    m[j] += K_root_V[j, i] * u
                    if smoothing:
                        shifts[t, j] += F[j, i] * u
        if exact:
            move = A[k] if t > 0 else np.eye(n)
            before = means[t - 1] if t > 0 else m0
            verdict, sensor = correct_rounding(move, B, before, x[t], right, floors, mean, rounding)
            if verdict != SOUND:
                return loglik, counted, verdict, t, sensor

        # Kahan's summation: EM compares log-likelihoods of long series down to their last digits.
        log_densities[t] = log_density
        total = loglik + (log_density + lost)
        lost = (log_density + lost) - (total - loglik)
        loglik = total
        finite = math.isfinite(loglik)
        for i in range(n):
            means[t, i] = m[i]
            finite &= math.isfinite(m[i])
        if not finite:
            return loglik, counted, OVERFLOW, t, 0
    return loglik, counted, SOUND, 0, 0


@kernel
def _squares(L: Array) -> Array:
    P = np.zeros(L.shape)
    for k in range(len(L)):
        square(L[k], P[k])
    return P


@kernel
def _backward_path(
    m: Array, shifts: Array, table: Any, L: Array, G: Array, H: Array, shocks: Array, path: Array
) -> None:
    """Run z_(t−1) = F u_t + G z_t + H w_t backwards, and read off s_t = m_t + L z_t."""
    T, n = m.shape
    random = len(shocks) > 0
    z = np.zeros((2, n))  # z_t and z_(t−1) take turns in the two rows
    for i in range(n if random else 0):
        z[(T - 1) & 1, i] = shocks[0, i]
    for t in range(T - 1, -1, -1):
        k = table[t]
        now = t & 1
        for i in range(n):
            s = m[t, i]
            earlier = shifts[t, i]
            for j in range(n):
                s += L[k, i, j] * z[now, j]
                earlier += G[k, i, j] * z[now, j]
            for j in range(n if random else 0):
                earlier += H[k, i, j] * shocks[t, j]
            path[t, i] = s
            z[1 - now, i] = earlier


@kernel
def _backward_covs(table: Any, L: Array, G: Array, H: Array, P_smooth: Array, lags: Array) -> None:
    """D is a root of the covariance of z_t given all the readings; [G D, H] is then one for z_(t−1).

    The states' roots are L D and L G D. Once D has settled, and while the table is the same, nothing changes.
    """
    T, n = P_smooth.shape[:2]
    D = np.eye(n)
    earlier = np.zeros((n, n))
    LD = np.zeros((n, n))
    LGD = np.zeros((n, n))
    P = np.zeros((n, n))
    lag = np.zeros((n, n))
    work = np.zeros((n, 2 * n))
    floors = np.zeros(n)
    settled = False
    for t in range(T - 1, -1, -1):
        k = table[t]
        if not (settled and t > 0 and table[t - 1] == table[t + 1]):
            multiply(L[k], D, LD)
            square(LD, P)
            multiply(G[k], D, work)
            if len(lags) and t > 0:
                multiply(L[table[t - 1]], work[:, :n], LGD)
                multiply(LD, LGD.T, lag)
            for i in range(n):
                for j in range(n):
                    work[i, n + j] = H[k, i, j]
            triangularise(work, floors, earlier)
            settled = _replace(D, earlier, 0)
        for i in range(n * n):  # most steps only copy, which is fastest flat
            P_smooth.flat[t * n * n + i] = P.flat[i]
        for i in range(n * n if len(lags) and t > 0 else 0):
            lags.flat[(t - 1) * n * n + i] = lag.flat[i]
