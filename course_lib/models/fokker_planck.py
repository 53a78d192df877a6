"""The density of a scalar SDE, from ∂p/∂t = −∂(f p)/∂x + ½ ∂²(L² p)/∂x² on a grid (lesson 11)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.linear_sde import as_times
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_scalar, as_vector

Field = Callable[[float, Array], Any]
MIN_STEPS, MIN_POINTS, MAX_POINTS = 200, 400, 200_000
TOLERANCE = 1e-3  # of probability, between a step of first order and one of second
GAMMA = 1 - math.sqrt(0.5)  # makes two implicit stages accurate to second order, and stops them ringing


def density(drift: Field, diffusion: Field, x0: float, t: ArrayLike, x: ArrayLike) -> Array:
    """The density of dx = drift dt + diffusion dβ from x0, at times t and evenly spaced x: (len(t), len(x)).

    It takes its own steps in t and x. A density too narrow for x is averaged over each point's cell.
    The ends of x reflect, so put them out of reach.
    """
    t, x, x0 = as_times(t), as_vector("x", x), as_scalar("x0", x0)
    if len(x) < 3 or x[1] <= x[0] or not np.allclose(np.diff(x), x[1] - x[0], rtol=1e-6, atol=0):
        raise ValueError("x must hold at least 3 rising, evenly spaced points.")
    if not x[0] <= x0 <= x[-1]:
        raise ValueError(f"x0 must lie on the grid, between {x[0]:g} and {x[-1]:g}; got {x0:g}.")
    require_memory(len(t) * len(x), f"{len(t):,} times of {len(x):,} points", "Use a coarser t or x.")
    parts = math.ceil(MIN_POINTS / len(x)) | 1  # odd, so that a cell of x holds whole cells of the fine grid
    with np.errstate(all="ignore"):
        while (p := _solve(drift, diffusion, x0, t, x, parts)) is None:
            parts *= 3
            if parts * len(x) > MAX_POINTS:
                raise ValueError(
                    f"The noise is so small beside the drift that the density needs over {MAX_POINTS:,} points. "
                    "Narrow x, or use sde.simulate."
                )
    return p


def _solve(drift: Field, diffusion: Field, x0: float, t: Array, x: Array, parts: int) -> Array | None:
    """The density, by a grid with `parts` points for each of x; or None if that grid is too coarse."""
    fine, h = np.linspace(x[0], x[-1], (len(x) - 1) * parts + 1, retstep=True)
    mass = np.maximum(1 - np.abs(fine - x0) / h, 0)  # all at x0, shared by its two neighbours
    p = np.empty((len(t), len(x)))
    near = slice(*_reach(mass, 0))
    longest = step = (t[-1] - t[0]) / MIN_STEPS
    now = true = false = 0.0  # the time since t[0]; the variance from the noise, and from the grid
    for stop in np.union1d(t, ode.switches([drift, diffusion], np.array([x0]), t)).tolist():
        while now < (end := stop - t[0]):
            dt = min(step, end - now)
            f, L = np.empty((2, 2, len(mass[near])))
            for stage, time in enumerate((t[0] + now + GAMMA * dt, min(t[0] + now + dt, stop))):
                f[stage] = drift(time, fine[near].copy())
                L[stage] = diffusion(time, fine[near].copy())
            moved, error, noise, blur = _step(mass[near], f, L, dt, h)
            if not math.isfinite(error):
                where = fine[near][np.isfinite(f + L).all(axis=0).argmin()]
                raise Diverged(f"drift or diffusion is not finite at t = {time:.6g}, x = {where:.6g}.")
            if error <= TOLERANCE:
                mass[near] = moved
                near = slice(*_reach(moved, near.start))
                now = end if dt == end - now else now + dt
                true += noise
                false += blur
            if error > TOLERANCE or dt == step:
                step = min(dt * min(0.9 * math.sqrt(TOLERANCE / (error + 1e-300)), 4.0), longest)
        if false > 0.01 * true + 0.05 * (parts * h) ** 2 or (parts < 3 and 0 < true < (3 * h) ** 2):
            return None
        p[t.searchsorted(stop) : t.searchsorted(stop, "right")] = _sampled(mass, parts) / (parts * h)
    return p


@kernel
def _reach(mass: Array, offset: int) -> tuple[int, int]:
    """The part of the grid that one accurate step can matter in: where the mass is, and a margin."""
    held = np.flatnonzero(np.abs(mass) > 1e-30)
    margin = 20 + len(held) // 4
    return max(offset + held[0] - margin, 0), offset + held[-1] + margin


@kernel
def _sampled(mass: Array, parts: int) -> Array:
    """The density at every `parts`-th point, times their spacing. An end has half a cell."""
    values = np.maximum(mass[::parts], 0.0) * parts
    if abs(values.sum() - 1) > 0.02:  # the points miss the shape, so gather each cell's mass
        values[:] = 0.0
        for i in range(len(mass)):
            values[(i + parts // 2) // parts] += max(mass[i], 0.0)
    values /= values.sum()
    values[0] *= 2
    values[-1] *= 2
    return values


@kernel
def _step(mass: Array, f: Array, L: Array, dt: float, h: float) -> tuple[Array, float, float, float]:
    """The mass after two implicit stages, their error, and the variance added by the noise and by the grid."""
    first = _implicit(mass, f[0], L[0], GAMMA * dt, h)
    moved = _implicit(mass + (1 - GAMMA) / GAMMA * (first - mass), f[1], L[1], GAMMA * dt, h)
    error = noise = blur = 0.0
    for i in range(len(mass)):
        error += abs(moved[i] - mass[i] - (first[i] - mass[i]) / GAMMA)
        noise += dt * moved[i] * L[1, i] ** 2
        blur += dt * moved[i] * max(abs(f[1, i]) * h - L[1, i] ** 2, 0.0) * (0 < i < len(mass) - 1)
    return moved, error + 0 * (f.sum() + L.sum()), noise, blur


@kernel
def _implicit(mass: Array, f: Array, L: Array, dt: float, h: float) -> Array:
    """One backward Euler step. Mass hops up or down, at rates that give the SDE's mean f and variance L²."""
    n = len(mass)
    up = np.zeros(n + 2)  # point i is at index i + 1, between two empty ends
    down = np.zeros(n + 2)
    for i in range(n):
        D = max(L[i] ** 2, abs(f[i]) * h)  # no rate may be negative, which blurs a small noise
        up[i + 1] = dt * (D + f[i] * h) / (2 * h * h)
        down[i + 1] = dt * (D - f[i] * h) / (2 * h * h)
    up[n] = down[1] = 0.0
    # An end has half a cell. It takes no blur, which would push mass off an end where the noise vanishes.
    up[1] = dt * max(L[0] ** 2 + f[0] * h, 0.0) / (h * h)
    down[n] = dt * max(L[-1] ** 2 - f[-1] * h, 0.0) / (h * h)
    ratio = np.zeros(n + 1)
    solved = np.zeros(n + 2)
    for i in range(1, n + 1):  # a tridiagonal solve, forwards and then backwards
        scale = 1 / (1 + up[i] + down[i] - up[i - 1] * ratio[i - 1])
        ratio[i] = down[i + 1] * scale
        solved[i] = (mass[i - 1] + up[i - 1] * solved[i - 1]) * scale
    for i in range(n, 0, -1):
        solved[i] += ratio[i] * solved[i + 1]
    return solved[1:-1]
