"""Two gradients of a cost of an ODE's solution, for any field f(params, t, y) written for the tape.

`cost(path)` gets the states at the times t, stacked, and is written for the tape too.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.ode import adaptive
from course_lib.numerics import tape
from course_lib.numerics.clock import Clock, subdivide
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.trees import flatten, map_leaves, unflatten
from course_lib.numerics.validate import Array, as_array, as_vector

Field = Callable[[Any, Any, Any], Any]


def gradient_through_solver(
    f: Field, params: Any, y0: ArrayLike, t: ArrayLike, cost: Callable[[Any], Any], dt: float | None = None
) -> tuple[float, Any]:
    """The cost of RK4's path and its exact gradient, from a tape that holds every stage of every step.

    Without `dt`, the steps are halved until that path is within 10⁻⁵ of the exact one's size.
    """
    y0 = as_array("y0", y0)
    t = as_vector("t", Clock.of(t).read("t", t))
    dt = _short_enough(partial(f, _as_arrays(params)), y0, t) if dt is None else dt
    grid, asked = subdivide(t, dt, ode.MAX_STEPS)

    def cost_of(params: Any) -> Any:
        return cost(tape.stack(ode.unroll(ode.rk4_step, partial(f, params), y0, grid))[asked])

    with np.errstate(all="ignore"):
        value, gradient = tape.value_and_gradient(cost_of, params)
    if not (np.isfinite(value) and np.isfinite(flatten(gradient)).all()):
        ode.solve(partial(f, _as_arrays(params)), y0, grid, "rk4")  # names the time, if the path is at fault
        raise Diverged("The cost or its gradient is not finite.")
    return value, gradient


def gradient_by_adjoint(
    f: Field, params: Any, y0: ArrayLike, t: ArrayLike, cost: Callable[[Any], Any], rebuild: bool = False
) -> tuple[float, Any]:
    """The cost of the exact path and its gradient, by solving the adjoint equation backwards.

        dλ/dt = −Jᵀ λ, where J = ∂f/∂y        ∂C/∂θ = ∫ (∂f/∂θ)ᵀ λ dt

    Between two times, y is solved forwards again and remembered. With `rebuild` it is solved backwards
    from the later time instead, which can be unstable: Diverged is raised if it misses the earlier state.
    """
    params = _as_arrays(params)
    t = as_vector("t", Clock.of(t).read("t", t))
    field = partial(f, params)
    path = ode.solve(field, y0, t)
    value, jumps = tape.value_and_gradient(cost, path)  # the cost's own share of λ at each time
    lam = np.zeros_like(path[0])
    gradient = np.zeros(flatten(params).size)
    sizes = np.abs(path).max(axis=0)
    grid, asked = adaptive.search_grid(field, t)

    def slope(y_at: Callable[[float], Array], time: float, carried: Array) -> Array:
        """The rates −Jᵀ λ and −(∂f/∂θ)ᵀ λ. Both are gradients of the one number λᵀ f."""
        lam_now = carried[: lam.size].reshape(lam.shape)
        both = y_at(time), params
        return -flatten(tape.value_and_gradient(lambda v: (lam_now * f(v[1], time, v[0])).sum(), both)[1])

    for n in range(len(t) - 1, 0, -1):
        times = grid[asked[n - 1] : asked[n] + 1]
        if rebuild:
            y_at = adaptive.interpolant(field, path[n], times[::-1])
            miss = np.abs(y_at(t[n - 1]) - path[n - 1])
            if (miss > 1e-4 * sizes + 1e-15 * sizes.max()).any():
                raise Diverged(f"Solved backwards to t = {t[n - 1]:.4g}, y is wrong by {miss.max():.2g}.")
        else:
            y_at = adaptive.interpolant(field, path[n - 1], times)
        start = flatten((lam + jumps[n], 0 * gradient))
        with np.errstate(all="ignore"):
            equation = ode.Equation(partial(slope, y_at), start, times[::-1], ode.reads(field))
            lam, share = unflatten(adaptive.explicit(equation, t[[n, n - 1]])[1], (lam, gradient))
        gradient += share
    return value, unflatten(gradient, params)


def _short_enough(field: ode.Field, y0: Array, t: Array) -> float | None:
    exact = ode.solve(field, y0, t)
    dt = float(np.abs(np.diff(t)).max(initial=0))
    while dt:  # `solve` refuses it once the steps are too many
        with contextlib.suppress(Diverged):
            if np.abs(ode.solve(field, y0, t, "rk4", dt=dt) - exact).max() <= 1e-5 * np.abs(exact).max():
                break
        dt /= 2
    return dt or None


def _as_arrays(params: Any) -> Any:
    return map_leaves(partial(as_array, "params"), params)
