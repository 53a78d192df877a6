"""The density of a scalar SDE, from ∂p/∂t = −∂(f p)/∂x + ½ ∂²(L² p)/∂x² on a grid (lesson 11)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_ordered_times, as_scalar, as_vector

MIN_STEPS = 200


def density(
    drift: Callable[[float, Array], Any],
    diffusion: Callable[[float, Array], Any],
    x0: float,
    t: ArrayLike,
    x: ArrayLike,
) -> Array:
    """The density of dx = drift dt + diffusion dβ from x0, at times t and evenly spaced x: (len(t), len(x)).

    It steps from each time to the next, in equal parts if there are under 200 such steps.
    The ends of the grid reflect, so put them out of reach.
    """
    t, x, x0 = as_ordered_times("t", t), as_vector("x", x), as_scalar("x0", x0)
    if len(x) < 3 or x[1] <= x[0] or not np.allclose(np.diff(x), x[1] - x[0], rtol=1e-6, atol=0):
        raise ValueError("x must hold at least 3 rising, evenly spaced points.")
    if not x[0] <= x0 <= x[-1]:
        raise ValueError(f"x0 must lie on the grid, between {x[0]:g} and {x[-1]:g}; got {x0:g}.")
    parts = math.ceil(MIN_STEPS / max(len(t) - 1, 1))
    t = np.interp(np.arange((len(t) - 1) * parts + 1) / parts, np.arange(len(t)), t)
    require_memory(4 * len(t) * len(x), f"{len(t):,} times of {len(x):,} points", "Use a coarser t or x.")
    dx, middles = x[1] - x[0], (t[:-1] + t[1:]) / 2
    f, L = np.empty((2, len(middles), len(x)))
    with np.errstate(all="ignore"):
        for k, now in enumerate(middles.tolist()):
            f[k], L[k] = drift(now, x.copy()), diffusion(now, x.copy())
    if not (np.isfinite(f).all() and np.isfinite(L).all()):
        k, i = np.argwhere(~(np.isfinite(f) & np.isfinite(L)))[0]
        raise Diverged(f"The drift or the diffusion is not finite at t = {middles[k]:.6g}, x = {x[i]:.6g}.")
    p = np.empty((len(t), len(x)))
    p[0] = np.maximum(1 - np.abs(x - x0) / dx, 0) / dx  # all at x0, shared by its two neighbours
    _evolve(f, L, np.diff(t), dx, p)
    return np.maximum(p[::parts], 0.0)


@kernel
def _evolve(f: Array, L: Array, dts: Array, dx: float, p: Array) -> None:
    """Mass hops to the next point up or down, at rates that give the SDE's mean f and variance L²."""
    n = p.shape[1]
    up, down, ratio, solved = np.zeros(n + 2), np.zeros(n + 2), np.zeros(n + 1), np.zeros(n + 2)
    for k in range(len(dts)):
        # Crank-Nicolson is half implicit. It would ring after a sharp start, so begin wholly implicit.
        implicit = 1.0 if k < 2 else 0.5
        for i in range(n):  # point i is at index i + 1, between two empty ends
            D = max(L[k, i] ** 2, abs(f[k, i]) * dx)  # no rate may be negative
            up[i + 1] = implicit * dts[k] * (D + f[k, i] * dx) / (2 * dx * dx)
            down[i + 1] = implicit * dts[k] * (D - f[k, i] * dx) / (2 * dx * dx)
        up[n] = down[1] = 0.0
        for i in range(1, n + 1):  # a tridiagonal solve, forwards and then backwards
            scale = 1 / (1 + up[i] + down[i] - up[i - 1] * ratio[i - 1])
            ratio[i], solved[i] = down[i + 1] * scale, (p[k, i - 1] + up[i - 1] * solved[i - 1]) * scale
        for i in range(n, 0, -1):
            solved[i] += ratio[i] * solved[i + 1]
            p[k + 1, i - 1] = p[k, i - 1] + (solved[i] - p[k, i - 1]) / implicit
