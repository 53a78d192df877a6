"""Solvers for dy/dt = f(t, y): the two fixed steps that lesson 09 shows, and two adaptive methods."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.ode import adaptive
from course_lib.models.ode.equation import MAX_STEPS, RTOL, Equation, Field, blown_up, guarded
from course_lib.models.ode.tracing import closed_in, reads, sweep, traceable
from course_lib.numerics.clock import Clock, subdivide
from course_lib.numerics.validate import Array, as_array, as_count, as_scalar, as_vector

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
ADAPTIVE = {"adaptive": adaptive.explicit, "stiff": adaptive.stiff}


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
    atol: ArrayLike | None = None,
    max_steps: int = MAX_STEPS,
) -> Array:
    """The solution of dy/dt = f(t, y), y(t[0]) = y0, at the times t: an array (len(t), *y0.shape).

    The times may rise or fall; dates count as days since the earliest. "adaptive" (explicit, of order 8) and
    "stiff" (implicit) choose steps whose errors are within atol + rtol |y|, where atol defaults to rtol / 1000
    of each entry's own size. They land where f switches with time, and notice any other pulse that lasts over
    half a gap of t or, if f reads the time, over a thousandth of the whole span. To find them, f is also
    called with stand-ins for t and y, which hold many points at once.
    "euler" and "rk4" take one step between two times, or equal steps no longer than `dt`.
    `max_steps` limits the extra steps. Raises Diverged, naming the time, on a blow-up.
    """
    y0 = as_array("y0", y0)
    t = as_vector("t", Clock.of(t).read("t", t))
    max_steps = as_count("max_steps", max_steps)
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
            return _fixed(FIXED[method], guarded(f, y0.shape), y0, *subdivide(t, dt, max_steps))
        equation = Equation(f, y0, adaptive.search_grid(f, t)[0], reads(f), rtol, atol)
        return equation.solved(lambda: ADAPTIVE[method](equation, t, max_steps)).reshape(len(t), *y0.shape)


def interpolant(f: Field, y0: ArrayLike, start: float, end: float) -> Callable[[float], Array]:
    """The adaptive solution as a function of one time."""
    ends = np.array([as_scalar("start", start), as_scalar("end", end)])
    return adaptive.interpolant(f, as_array("y0", y0), adaptive.search_grid(f, ends)[0])


@np.errstate(all="ignore")
def switches(fields: list[Field], y: Array, t: Array) -> Array:
    """Both sides of each time within the rising times t at which a field switches, while the state is held at y."""

    def of(f: Field) -> Array:
        grid, traced = adaptive.search_grid(f, t)[0], traceable(f)
        return closed_in(grid, lambda at: sweep(traced, at, y[None], False)[1], t[-1] - t[0])

    return np.unique(np.concatenate([t[:0], *map(of, filter(reads, fields))]))


def _fixed(step: Stepper, f: Field, y: Array, grid: Array, asked: np.ndarray) -> Array:
    """Step along the grid, and keep the states at the places `asked`."""
    path = np.empty((len(asked), *y.shape))
    path[0] = y
    for n in range(1, len(asked)):
        for start, end in pairwise(grid[asked[n - 1] : asked[n] + 1]):
            y = step(f, start, y, end - start)
            if not np.isfinite(y).all():
                raise blown_up(end, "Either it blows up, or the step is too long.")
        path[n] = y
    return path
