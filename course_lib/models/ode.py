"""Solvers for dy/dt = f(t, y) (lesson 09): two fixed steps, and adaptive solving through SciPy."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.clock import subdivide
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array, as_array, as_count, as_positive, as_scalar, as_vector

RTOL, MAX_STEPS = 1e-9, 100_000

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
    rtol: float = RTOL,
    atol: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Array:
    """The solution of dy/dt = f(t, y), y(t[0]) = y0, at the times t: an array (len(t), *y0.shape).

    The times may rise or fall. "adaptive" (explicit, of order 8) and "stiff" (implicit) choose steps
    whose errors are within atol + rtol |y|; atol defaults to rtol / 1000 of the largest entry of y0.
    "euler" and "rk4" take one step between two times, or equal steps no longer than `dt`.
    `max_steps` limits the extra steps. Raises Diverged, naming the time, on a blow-up.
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
    with np.errstate(all="ignore"):  # an overflow is reported with its time
        if method in FIXED:
            return _fixed(FIXED[method], _guarded(f, y0.shape), y0, *subdivide(t, dt, max_steps))
        return _adaptive(f, y0, t, method, rtol, atol, max_steps)


def interpolant(f: Field, y0: ArrayLike, start: float, end: float) -> Callable[[float], Array]:
    """The adaptive solution as a function of one time."""
    from scipy.integrate import OdeSolution

    y0, times, pieces = as_array("y0", y0), [as_scalar("start", start)], []
    with np.errstate(all="ignore"):
        for solver in _adaptive_steps(f, y0, times[0], as_scalar("end", end), "adaptive", RTOL, None):
            times.append(solver.t)
            pieces.append(solver.dense_output())
            if len(pieces) >= MAX_STEPS:
                raise _stuck(solver.t, MAX_STEPS)
    solution = OdeSolution(times, pieces)
    return lambda time: solution(time).reshape(y0.shape)


def _guarded(f: Field, shape: tuple[int, ...]) -> Field:
    """f, working on copies: it may overwrite its argument, or return the same array every time."""

    def slope(t: float, y: Array) -> Array:
        k = np.asarray(f(t, np.array(y).reshape(shape)))
        if k.shape != shape or k.dtype.kind not in "fiub":
            raise ValueError(f"f must return real numbers of y0's shape {shape}, got {k.dtype} {k.shape}.")
        return k.astype(np.float64).reshape(np.shape(y))

    return slope


def _fixed(step: Stepper, f: Field, y: Array, grid: Array, asked: np.ndarray) -> Array:
    """Step along the grid, and keep the states at the places `asked`."""
    path = np.empty((len(asked), *y.shape))
    path[0] = y
    for n in range(1, len(asked)):
        for start, end in pairwise(grid[asked[n - 1] : asked[n] + 1]):
            y = step(f, start, y, end - start)
            if not np.isfinite(y).all():
                raise _blown_up(end, "Either it blows up, or the step is too long.")
        path[n] = y
    return path


def _adaptive(
    f: Field, y0: Array, t: Array, method: str, rtol: float, atol: float | None, max_steps: int
) -> Array:
    """The solver chooses its own steps. After each, we read off the states at the times that it has passed."""
    path = np.tile(y0.ravel(), (len(t), 1))
    sign = 1 if t[-1] >= t[0] else -1
    rising = sign * t
    done, steps = np.searchsorted(rising, rising[0], "right"), 0  # rows filled, and steps since the last
    for solver in _adaptive_steps(f, y0, t[0], t[-1], method, rtol, atol):
        reached, steps = np.searchsorted(rising, sign * solver.t, "right"), steps + 1
        if reached > done:
            landed = t[done] == solver.t  # interpolating costs three more slopes
            path[done:reached] = solver.y if landed else solver.dense_output()(t[done:reached]).T
            done, steps = reached, 0
        elif steps >= max_steps:
            raise _stuck(solver.t, max_steps)
    return path.reshape(len(t), *y0.shape)


def _adaptive_steps(
    f: Field, y0: Array, start: float, end: float, method: str, rtol: float, atol: float | None
) -> Iterator[Any]:
    """SciPy's solver after each of its steps."""
    import scipy.integrate

    slope, rtol = _guarded(f, y0.shape), as_positive("rtol", rtol)
    speed = np.abs(slope(start, y0)).max()
    if not np.isfinite(speed):  # SciPy would try steps of length NaN for ever
        raise _blown_up(start, "f(t, y0) holds NaN or infinity.")
    size = np.abs(y0).max()
    if size == 0:  # only the slope can tell us that y comes in tiny units
        size = min(speed * abs(end - start), 1.0) or 1.0
    atol = as_positive("atol", 1e-3 * rtol * size if atol is None else atol)
    solver = getattr(scipy.integrate, ADAPTIVE[method])(slope, start, y0.ravel(), end, rtol=rtol, atol=atol)
    while solver.status == "running":
        solver.step()
        if solver.status == "failed" or not np.isfinite(solver.y).all():
            raise _blown_up(solver.t, "Either it blows up, or f returns NaN.")
        yield solver


def _blown_up(time: float, cause: str) -> Diverged:
    return Diverged(f"The solution cannot be followed past t = {time:.4g}. {cause}")


def _stuck(time: float, steps: int) -> Diverged:
    return Diverged(f"The solver is stuck at t = {time:.4g} after {steps} steps. Try method='stiff'.")
