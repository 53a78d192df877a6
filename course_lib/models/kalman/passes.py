"""The Kalman filter's forward and backward passes, in the symbols of `kalman.step`.

A table does not depend on the readings' values, so it is reused while it and the gaps stay the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman import step
from course_lib.models.kalman.model import Beliefs, Roots
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import multiply, squares, triangularise
from course_lib.numerics.validate import Array

SETTLED = 1e-14  # the relative change in a root, over one step, that counts as none


class Trail(NamedTuple):
    """What the forward pass leaves behind. Step t uses entry table[t] of L, GH and gains."""

    means: Array
    shifts: Array  # F u_t
    table: Any
    L: Array
    GH: Array  # G beside H
    gains: Array  # √V above K √V
    u: Array  # (T, d): each reading's standardised error, given the sensors before it too; NaN if it has none
    log_densities: Array  # (T,): log p(x_t | the past), and 0 in a gap
    loglik: float
    counted: int  # readings in the likelihood: all but the missing and the exactly predictable


def forward(roots: Roots, x: Array, smoothing: bool, gains: bool = False) -> Trail:
    """Filter. Only when `smoothing` is the table's third row worked out, and only with `gains` are they kept."""
    T, d = x.shape
    n = len(roots.m0)
    stacks = [matrix if matrix.ndim == 3 else matrix[None] for matrix in roots[:4]]
    c = np.zeros((1, n)) if roots.c is None else roots.c
    means, shifts, table = np.empty((T, n)), np.empty((T * smoothing, n)), np.empty(T, np.int64)
    tables = np.empty((T, n, n)), np.empty((T * smoothing, n, 2 * n)), np.empty((T * gains, d + n, d))
    u, log_densities = np.empty((T, d)), np.empty(T)
    arrays = (means, shifts, table, *tables, u, log_densities)
    verdict, t, sensor = _forward((*stacks, roots.m0, roots.root_P0, c), x, arrays)
    if verdict != step.SOUND:
        raise ValueError(step.FAULTS[verdict].format(t=t, sensor=sensor))
    return Trail(*arrays, float(np.add.reduce(log_densities)), u.size - int(np.count_nonzero(np.isnan(u))))


def beliefs(roots: Roots, x: Array, smoothing: bool) -> Beliefs:
    trail = forward(roots, x, smoothing)
    means, covs = backward(trail, lags=False)[:2] if smoothing else (trail.means, filtered_covs(trail))
    return Beliefs(means, covs, trail.loglik)


def filtered_covs(trail: Trail) -> Array:
    return squares(trail.L[: trail.table[-1] + 1]).take(trail.table, axis=0)


def backward(trail: Trail, lags: bool) -> tuple[Array, Array, Array]:
    """Smoothed means and covariances, and with `lags` Cov(S_(t+1), S_t | x)."""
    T, n = trail.means.shape
    covs, lagged = np.empty((T, n, n)), np.empty((T * lags, n, n))
    _backward_covs(trail.table, trail.L, trail.GH, covs, lagged)
    return backward_path(*trail[:5], np.empty((0, n))), covs, lagged[1:]


@kernel
def _replace(old: Array, new: Array, corner: int) -> bool:
    """Copy into `old` the root at new[corner:, corner:], and say whether it has stopped changing."""
    settled = True
    for i in range(len(old)):
        for j in range(i + 1):
            entry = new[corner + i, corner + j]
            settled &= abs(entry - old[i, j]) <= SETTLED * (abs(entry) + old[i, i])
            old[i, j] = entry
    return settled


@kernel
def _forward(model: tuple[Array, ...], x: Array, trail: tuple[Any, ...]) -> tuple[int, int, int]:
    """Fill the trail's arrays. Returns a verdict, with the row and the sensor at fault."""
    A, B, root_Q, root_R, m0, root_P0, c = model
    means, shifts, table, Ls, GHs, gains, us, log_densities = trail
    T, d = x.shape
    n = len(m0)
    smoothing = len(shifts) > 0
    constant = max(len(A), len(B), len(root_Q), len(root_R)) == 1
    exact = False  # whether R is singular, in which case the last column of its root is zero
    for blur in root_R:
        exact |= d > 0 and not blur[:, -1].any()
    left, right = np.zeros((d + n + n * smoothing, d + 2 * n)), np.zeros((d + 2 * n, d + 2 * n))
    identity, L, floors = np.eye(n), np.zeros((n, n)), np.zeros(d + n)
    m, v, u = np.zeros(n), np.zeros(d), np.zeros(d)
    slip, sizes, behind, reach = np.zeros((n, n)), np.zeros((n, n)), np.zeros((d, d)), np.zeros(d)
    errors, rounding = np.zeros((d + n, d + 2 * n)), np.zeros((d + n, d + n))
    log_scale = 0.0  # ½ log det 2πV
    newest = -1  # the number of the table in `right`
    settled = False  # whether it will serve again
    bounded = False  # whether the same holds of the exact sensors' rounding, until a reading is larger
    for t in range(T):
        k, k_B, k_c = min(t, len(A)) - 1, min(t, len(B) - 1), min(t, len(c)) - 1

        # The covariances: V, K and P.
        for i in range(d):
            settled = settled and math.isnan(x[t, i]) == math.isnan(x[t - 1, i])
            bounded = bounded and settled and not abs(x[t, i]) > behind[i, i]
        if not settled:
            # The first state has no past (L = 0), and its prior plays the part of the state noise.
            move = A[k] if t > 0 else identity
            noise = root_Q[min(t, len(root_Q)) - 1] if t > 0 else root_P0
            blur = root_R[min(t, len(root_R) - 1)]
            step.fill_table(move, B[k_B], L, noise, blur, x[t], left)
            if exact:
                step.fill_floors(move, B[k_B], L, noise, blur, floors)
            triangularise(left, floors, right)
            settled = _replace(L, right, d) and t > 0 and constant
            newest += 1
            log_scale = 0.0
            for i in range(d):
                log_scale += math.log(math.sqrt(2 * math.pi) * right[i, i]) if right[i, i] != 0 else 0.0
                for j in range(d + n if len(gains) else 0):
                    gains[newest, j, i] = right[j, i]
            for i in range(n):
                for j in range(n):
                    Ls[newest, i, j] = L[i, j]
                for j in range(2 * n if smoothing else 0):
                    GHs[newest, i, j] = right[d + n + i, d + j]
                if not L[i, i] < 1e154:  # its square, a variance, would overflow
                    return step.OVERFLOW, t, 0
        table[t] = newest

        # Predict: m⁻ = A m + c.
        for i in range(n):
            total = c[k_c, i] if t > 0 else m0[i]
            for j in range(n if t > 0 else 0):
                total += A[k, i, j] * means[t - 1, j]
            m[i] = total

        # The misses v = x − B m⁻, less what the sensors before each have revealed.
        log_density = -log_scale
        for i in range(d):
            miss = x[t, i]
            for j in range(n):
                miss -= B[k_B, i, j] * m[j]
            for j in range(i):
                miss -= right[i, j] * u[j]
            v[i] = miss
            u[i] = miss * (1 / right[i, i]) if right[i, i] != 0 else 0.0  # the division need not wait
            us[t, i] = u[i] if right[i, i] != 0 else math.nan
            log_density -= 0.5 * u[i] * u[i]
            last_digit = step.EPSILON * abs(x[t, i])
            if 0 < right[i, i] < last_digit and abs(miss) < 1000 * last_digit:
                return step.TOO_FINE, t, i
        log_densities[t] = log_density

        # Update: m = m⁻ + K √V u.
        for i in range(n):
            total = m[i]
            shift = 0.0
            for j in range(d):
                total += right[d + i, j] * u[j]
                shift += right[d + n + i, j] * u[j]
            means[t, i] = total
            if smoothing:
                shifts[t, i] = shift
            if not math.isfinite(total + log_density):
                return step.OVERFLOW, t, 0
        if exact and not bounded:
            move, before = (A[k], means[t - 1]) if t > 0 else (identity, m0)
            steady = t > 0 and table[t - 1] == newest
            for i in range(d):  # an exactly predictable reading must be checked at every step
                steady &= right[i, i] != 0 or math.isnan(x[t, i])
            step.fill_sizes(move, B[k_B], before, means[t], x[t], steady, sizes, behind)
            for i in range(d):
                reach[i] = max(reach[i], behind[i, i])
                if right[i, i] == 0 and not math.isnan(x[t, i]):  # it may hide a spread, so trust it less
                    behind[i, i] += floors[i] / step.EXACT
            step.fill_table(move, B[k_B], slip, sizes, behind, x[t], errors)
            verdict, sensor = step.correct_rounding(means[t], v, right, floors, reach, errors, rounding)
            if verdict != step.SOUND:
                return verdict, t, sensor
            bounded = _replace(slip, rounding, d) and steady
    return step.SOUND, 0, 0


@kernel
def backward_path(m: Array, shifts: Array, table: Any, L: Array, GH: Array, shocks: Array) -> Array:
    """The path that (T, n) standard normal shocks select from the posterior; with no shocks, its mean.

    Run z_(t−1) = F u_t + G z_t + H w_t backwards, and read off s_t = m_t + L z_t.
    """
    T, n = m.shape
    random = len(shocks) > 0
    path = np.empty((T, n))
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
                earlier += GH[k, i, j] * z[now, j]
            for j in range(n if random else 0):
                earlier += GH[k, i, n + j] * shocks[t, j]
            path[t, i] = s
            z[1 - now, i] = earlier
    return path


@kernel
def _backward_covs(table: Any, L: Array, GH: Array, P_smooth: Array, lags: Array) -> None:
    """D is a root of the covariance of z_t given all the readings; [G D, H] is then one for z_(t−1).

    The states' roots are L D and L G D. Once D has settled, and while the table is the same, nothing changes.
    """
    T, n = P_smooth.shape[:2]
    D = np.eye(n)
    earlier, LD, LGD, P, lag = [np.zeros((n, n)) for _ in range(5)]
    work, floors = np.zeros((n, 2 * n)), np.zeros(n)
    settled = False
    for t in range(T - 1, -1, -1):
        k = table[t]
        if not (settled and t > 0 and table[t - 1] == table[t + 1]):
            for i in range(n):
                for j in range(n):
                    in_LD = in_GD = 0.0
                    for h in range(np.uint64(j), np.uint64(n)):  # D is a triangle
                        in_LD += L[k, i, h] * D[h, j]
                        in_GD += GH[k, i, h] * D[h, j]
                    LD[i, j] = in_LD
                    work[i, j] = in_GD
                    work[i, n + j] = GH[k, i, n + j]
                for j in range(i + 1):  # and so is L D
                    total = 0.0
                    for h in range(j + 1):
                        total += LD[i, h] * LD[j, h]
                    P[i, j] = P[j, i] = total
            if len(lags) and t > 0:
                multiply(L[table[t - 1]], work[:, :n], LGD)
                multiply(LD, LGD.T, lag)
            triangularise(work, floors, earlier)
            settled = _replace(D, earlier, 0)
        for i in range(n * n):  # most steps only copy, which is fastest flat
            P_smooth.flat[t * n * n + i] = P.flat[i]
        for i in range(n * n if len(lags) else 0):
            lags.flat[t * n * n + i] = lag.flat[i]
