"""Solvers for dy/dt = f(t, y) (lesson 09): two fixed steps, and adaptive solving through SciPy."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_array, as_count, as_positive, as_vector

Field = Callable[[Any, Any], Any]
Stepper = Callable[[Field, Any, Any, Any], Any]


def euler_step(f: Field, t: Any, y: Any, dt: Any) -> Any:
    """Follow the slope at the start of the step. Order 1."""
    return y + dt * f(t, y)


def rk4_step(f: Field, t: Any, y: Any, dt: Any) -> Any:
    """Average four slopes, each taken where the last points. Order 4."""
    k1 = f(t, y)
    k2 = f(t + dt / 2, y + dt / 2 * k1)
    k3 = f(t + dt / 2, y + dt / 2 * k2)
    k4 = f(t + dt, y + dt * k3)
    return y + dt / 6 * (k1 + 2 * (k2 + k3) + k4)


FIXED = {"euler": euler_step, "rk4": rk4_step}
ADAPTIVE = {"adaptive": "DOP853", "stiff": "Radau"}


def unroll(step: Stepper, f: Field, y0: Any, t: Any) -> list[Any]:
    """The states at the times t, one step apart. Nothing is checked, so y0 and f may be on the tape."""
    path = [y0]
    for start, end in pairwise(t):
        path.append(step(f, start, path[-1], end - start))
    return path


def solve(
    f: Field,
    y0: ArrayLike,
    t: ArrayLike,
    method: str = "adaptive",
    *,
    dt: float | None = None,
    rtol: float = 1e-9,
    atol: float | None = None,
    max_steps: int = 100_000,
) -> Array:
    """The solution of dy/dt = f(t, y), y(t[0]) = y0, at the times t: an array (len(t), *y0.shape).

    The times may rise or fall. "adaptive" (explicit, of order 8) and "stiff" (implicit) choose steps
    whose errors are within atol + rtol |y|; atol defaults to rtol / 1000 of the largest entry of y0.
    "euler" and "rk4" take one step between two times, or equal steps no longer than `dt`.
    `max_steps` limits the steps between two times. Raises Diverged, naming the time, on a blow-up.
    """
    y0, t, max_steps = as_array("y0", y0), as_vector("t", t), as_count("max_steps", max_steps)
    gaps = np.diff(t)
    if t.size == 0 or ((gaps > 0).any() and (gaps < 0).any()):
        raise ValueError("t must hold at least one time, and be in rising or in falling order.")
    if y0.size == 0:
        raise ValueError("y0 is empty: expected at least one number.")
    if method not in FIXED | ADAPTIVE:
        raise ValueError(f"method must be one of {', '.join(ADAPTIVE | FIXED)}; got {method!r}.")
    if dt is not None and method in ADAPTIVE:
        raise ValueError(f"dt needs method 'euler' or 'rk4': {method!r} chooses its own steps.")
    slope = _guarded(f, y0.shape)
    with np.errstate(all="ignore"):  # an overflow is reported below, with its time
        if method in FIXED:
            longest = math.inf if dt is None else as_positive("dt", dt)
            return _fixed(FIXED[method], slope, y0, t, longest, max_steps)
        rtol = as_positive("rtol", rtol)
        atol = as_positive("atol", 1e-3 * rtol * (np.abs(y0).max() or 1.0) if atol is None else atol)
        return _adaptive(ADAPTIVE[method], slope, y0, t, rtol, atol, max_steps)


def _guarded(f: Field, shape: tuple[int, ...]) -> Field:
    """f, working on copies: it may overwrite its argument, or return the same array every time."""

    def slope(t: float, y: Array) -> Array:
        k = np.asarray(f(t, np.array(y).reshape(shape)))
        if k.shape != shape or k.dtype.kind not in "fiub":
            raise ValueError(f"f must return real numbers of y0's shape {shape}, got {k.dtype} {k.shape}.")
        return k.astype(np.float64).reshape(np.shape(y))

    return slope


def _fixed(step: Stepper, f: Field, y: Array, t: Array, longest: float, max_steps: int) -> Array:
    counts = np.maximum(np.ceil(np.abs(np.diff(t)) / longest - 1e-9), 1)
    if counts.max(initial=1) > max_steps:
        raise ValueError(f"dt = {longest:g} needs {counts.max():.3g} steps, over max_steps = {max_steps}.")
    path = np.empty((len(t), *y.shape))
    path[0] = y
    for n, count in enumerate(counts):
        dt = (t[n + 1] - t[n]) / count
        for k in range(int(count)):
            y = step(f, t[n] + k * dt, y, dt)
            if not np.isfinite(y).all():
                raise blown_up(t[n] + (k + 1) * dt, "Either it blows up, or the step is too long.")
        path[n + 1] = y
    return path


def _adaptive(name: str, f: Field, y0: Array, t: Array, rtol: float, atol: float, max_steps: int) -> Array:
    import scipy.integrate

    if not np.isfinite(f(t[0], y0)).all():  # SciPy would try steps of length NaN for ever
        raise blown_up(t[0], "f(t, y0) holds NaN or infinity.")
    solver = getattr(scipy.integrate, name)(f, t[0], y0.ravel(), t[-1], rtol=rtol, atol=atol)
    path, ahead = np.tile(y0.ravel(), (len(t), 1)), solver.direction * t
    done, steps = np.searchsorted(ahead, ahead[0], "right"), 0
    while done < len(t):
        solver.step()
        steps += 1
        if solver.status == "failed" or not np.isfinite(solver.y).all():
            raise blown_up(solver.t, "Either it blows up, or f returns NaN.")
        reached = np.searchsorted(ahead, solver.direction * solver.t, "right")
        if reached > done:
            path[done:reached] = solver.dense_output()(t[done:reached]).T
            done, steps = reached, 0
        elif steps >= max_steps:
            raise Diverged(
                f"The solver is stuck at t = {solver.t:.4g} after max_steps = {max_steps} steps. "
                "If the equation is stiff, try method='stiff'."
            )
    return path.reshape(len(t), *y0.shape)


def blown_up(time: float, cause: str) -> Diverged:
    """The error for a solution that leaves the finite numbers."""
    return Diverged(f"The solution cannot be followed past t = {time:.4g}. {cause}")
