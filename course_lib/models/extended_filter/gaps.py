"""Carry Gaussian beliefs across many gaps at once, and find the linear step that does the same.

With J the slope of the drift f over the belief N(m, P), and averages taken over that belief,

    dm/dt = E[f],      dA/dt = J A,      dQ/dt = J Q + Q Jᵀ + E[D],      P = A P_start Aᵀ + Q.

A curved drift also scatters the state about that line. If one direction holds most of the doubt, the scatter
has variance 2 b bᵀ, where b is how far the curve has moved the mean: db/dt = J b + E[f] − f(m).
A *state* of these equations is a (2d + 2, d) array: m, then A, then Q, then b.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.cubature import mirrored
from course_lib.numerics.jit import inlined, kernel
from course_lib.numerics.small_matrices import multiply
from course_lib.numerics.validate import Array


class System(NamedTuple):
    """dx = drift(t, x) dt + diffusion(t, x) dβ, read as y = observe(x) + N(0, R); x is (n, d) and t is (n,)."""

    drift: Callable[[Array, Array], Any]
    diffusion: Callable[[Array, Array], Any]
    R: Any
    observe: Callable[[Array], Any] | None = None
    stops: Any = None  # rising times that no step may cross. By default they are looked for at each pass


class Method(NamedTuple):
    """Functions are averaged over cubature points along the axes of each belief."""

    width: float = 1.0  # of the points, beside the belief. Near zero, they give the tangent at its mean
    tolerance: float = 1e-3  # of a step's error, in standard deviations
    max_steps: int = 20_000  # across one gap
    corners: bool = False  # points between the axes too, for terms such as x² y in a wide belief


AVERAGED = Method()
TANGENT = Method(width=1e-4, tolerance=1e-6)  # the extended filter


def rows_of(name: str, value: Any, n: int, width: int) -> Array:
    """What a user's function returned for n states, as an (n, width) array."""
    array = np.asarray(value, dtype=float)
    if array.shape == (n, width):
        return np.require(array, requirements=["C", "W"])
    array = array[:, None] if array.shape == (n,) and (width == 1 or name == "diffusion") else array
    if array.shape not in ((), (1,), (width,), (n, 1 if name == "diffusion" else width)):
        raise ValueError(f"{name} must return shape {(n, width)} for x with {n} rows, got {array.shape}.")
    return np.full((n, width), array)


def diffusion_of(value: Any, n: int, d: int) -> Array:
    """D = L Lᵀ from a noise scale L. One row if it is the same for all n states; d columns if it is diagonal."""
    L = np.asarray(value, dtype=float)
    if L.ndim == 2 and len(L) == d:  # n is never d
        return (L @ L.T).reshape(1, d * d)
    if L.ndim == 3 and L.shape[:2] == (n, d):
        return (L @ L.mT).reshape(n, d * d)
    return np.full((1, d), L * L) if L.shape in ((), (1,), (d,)) else rows_of("diffusion", L * L, n, d)


def cross(
    system: System, method: Method, start: Array, gaps: Array, m: Array, P: Array, size: Array
) -> tuple[Array, Array, int]:
    """The state at the end of each gap, or NaN where it has none; the times reached; and the most steps taken.

    Each gap chooses its own steps of Kutta's 3/8 rule, and all share the calls of the user's functions.
    """
    n, d = m.shape
    ends = np.concatenate([m[:, None], np.tile(np.eye(2 * d + 1, d), (n, 1, 1))], axis=1)
    rule = mirrored(d, method.corners)

    def rates(t: Array, state: Array) -> Array:
        x, roots = points(state, P, size, method.width, rule.points)
        t = t.repeat(len(rule.points))
        D = diffusion_of(system.diffusion(t, x.copy()), len(x), d)
        return _rates(state, roots, rows_of("drift", system.drift(t, x), len(x), d), D, *rule)

    busy = np.flatnonzero(gaps > 0)
    reached = start.copy()
    steps = 0
    if not len(busy):
        return ends, reached, steps
    t, left, h, state, P = (part[busy] for part in (start, gaps, gaps, ends, P))
    ends[busy] = np.nan
    k1 = rates(t, state)
    stops = np.r_[system.stops, np.inf]
    inside = (stops.searchsorted(t + h) - stops.searchsorted(t, "right")).max()
    while len(busy) and steps < method.max_steps + 2 * inside:
        steps += 1
        wanted, jumping = h, False
        if inside:
            ulp = np.spacing(np.abs(t) + gaps[busy])
            h = np.minimum(h, stops[stops.searchsorted(t + 8 * ulp, "right")] - t)
            jumping = h < np.minimum(wanted, 1e-9 * gaps[busy] + 300 * ulp)  # no shorter step would help
        H = h[:, None, None]
        k2 = rates(t + h / 3, state + H / 3 * k1)
        k3 = rates(t + 2 * h / 3, state + H * (k2 - k1 / 3))
        k4 = rates(t + h, state + H * (k1 - k2 + k3))
        moved = state + H / 8 * (k1 + 3 * (k2 + k3) + k4)
        k5 = rates(t + h, moved)
        error = H / 24 * (k1 + 3 * (k3 - k2 + k4) - 4 * k5)  # the distance to a rule of third order
        ratio = _relative_error(error, state, moved, P, size) / method.tolerance
        good = (ratio <= 1) | jumping
        state[good] = moved[good]
        k1[good] = k5[good]
        t = reached[busy] = t + good * h
        left = left - good * h
        h = np.where(good & (h < wanted), wanted, h * np.clip(0.8 * ratio**-0.25, 0.2, 4.0)).clip(max=left)
        going = (h > np.minimum(1e-9 * gaps[busy], left / 2)) & np.isfinite(k1.sum(axis=(1, 2)))
        if not going.all():
            ends[busy[left == 0]] = state[left == 0]
            carried: tuple[Any, ...] = busy, t, left, h, state, P, k1
            busy, t, left, h, state, P, k1 = (part[going] for part in carried)
    return ends, reached, steps


@inlined
def _covariance(state: Array, start: Array, work: Array, P: Array) -> None:
    """The lower triangle of P = A P_start Aᵀ + Q."""
    d = len(P)
    multiply(state[1 : d + 1], start, work)
    for i in range(d):
        for j in range(i + 1):
            total = state[1 + d + i, j]
            for k in range(d):
                total += work[i, k] * state[1 + j, k]
            P[i, j] = total


@kernel
def points(states: Array, starts: Array, size: Array, width: float, eps: Array) -> tuple[Array, Array]:
    """The rows m + root ε for each belief in turn, and the triangular roots."""
    n, _, d = states.shape
    x = np.empty((n, len(eps), d))
    roots = np.zeros((n, d, d))
    work, P = np.empty((2, d, d))
    for g in range(n):
        _covariance(states[g], starts[g], work, P)
        for j in range(d):
            # A slope needs some width, even where the belief has none.
            floor = 1e-8 * width**2 * abs(P[j, j]) + (1e-9 * (abs(states[g, 0, j]) + size[j])) ** 2
            for i in range(j, d):
                rest = width**2 * P[i, j]
                for k in range(j):
                    rest -= roots[g, i, k] * roots[g, j, k]
                if i == j:
                    roots[g, j, j] = math.sqrt(abs(rest) + floor)
                else:
                    limit = width * math.sqrt(abs(P[i, i]))  # within a step, P need not be a covariance
                    roots[g, i, j] = min(max(rest / roots[g, j, j], -limit), limit)
        for p in range(len(eps)):
            for i in range(d):
                total = states[g, 0, i]
                for j in range(i + 1):
                    total += roots[g, i, j] * eps[p, j]
                x[g, p, i] = total
    return x.reshape(-1, d), roots


@kernel
def regression(values: Array, roots: Array, eps: Array, weights: Array) -> tuple[Array, Array, Array]:
    """A function's averages, slopes E[f εᵀ] root⁻¹ and weighted second differences, from its `points`.

    A point outside the function's domain takes the value that a straight line would give it.
    """
    n, d, _ = roots.shape
    width, half = values.shape[1], len(eps) // 2
    means = values[:: len(eps)].copy()
    slopes = np.zeros((n, width, d))
    bends = np.empty((n, width, half))
    for g in range(n):
        row = g * len(eps)
        for i in range(width):
            for p in range(1, half + 1):
                up = values[row + p, i] - values[row, i]
                down = values[row + half + p, i] - values[row, i]
                up = up if math.isfinite(up) else -down if math.isfinite(down) else 0.0
                down = down if math.isfinite(down) else -up
                bends[g, i, p - 1] = weights[p] * (up + down)
                means[g, i] += weights[p] * (up + down)
                for j in range(d):
                    slopes[g, i, j] += weights[p] * (up - down) * eps[p, j]
            for j in range(d - 1, -1, -1):
                for k in range(j + 1, d):
                    slopes[g, i, j] -= slopes[g, i, k] * roots[g, k, j]
                slopes[g, i, j] /= roots[g, j, j]
    return means, slopes, bends


@kernel
def _rates(states: Array, roots: Array, f: Array, D: Array, eps: Array, weights: Array) -> Array:
    """The right-hand sides of the module's docstring. Where the noise scale is undefined, there is no noise."""
    n, _, d = states.shape
    mean_f, J, _ = regression(f, roots, eps, weights)
    mean_D = regression(D, roots, eps, weights)[0] if len(D) > 1 else D
    rates = np.empty_like(states)
    for g in range(n):
        own = g if len(D) > 1 else 0
        for i in range(d):
            rates[g, 0, i] = mean_f[g, i]
            rates[g, -1, i] = mean_f[g, i] - f[g * len(eps), i]
            for j in range(d):
                rates[g, -1, i] += J[g, i, j] * states[g, -1, j]
                noise = mean_D[own, i * d + j] if D.shape[1] > d else mean_D[own, i] if i == j else 0.0
                dA = 0.0
                dQ = 0.0 if math.isnan(noise) or (i == j and noise < 0) else noise
                for k in range(d):
                    dA += J[g, i, k] * states[g, 1 + k, j]
                    dQ += J[g, i, k] * states[g, 1 + d + k, j] + J[g, j, k] * states[g, 1 + d + k, i]
                rates[g, 1 + i, j] = dA
                rates[g, 1 + d + i, j] = dQ
    return rates


@kernel
def _relative_error(errors: Array, before: Array, after: Array, starts: Array, size: Array) -> Array:
    """Each step's largest error, in units of the belief's standard deviations s."""
    n, _, d = errors.shape
    worst = np.empty(n)
    work, P = np.empty((2, d, d))
    s = np.empty(d)
    for g in range(n):
        _covariance(after[g], starts[g], work, P)
        for i in range(d):
            s[i] = math.sqrt(abs(P[i, i])) + 1e-3 * abs(after[g, 0, i] - before[g, 0, i]) + 1e-6 * size[i]
        total = 0.0
        for i in range(d):
            total += (errors[g, 0, i] / s[i]) ** 2
            for j in range(d):
                total += (errors[g, 1 + i, j] * s[j] / s[i]) ** 2
                total += (errors[g, 1 + d + i, j] / s[i] / s[j]) ** 2
        worst[g] = math.sqrt(total / d) if math.isfinite(total) else math.inf
    return worst
