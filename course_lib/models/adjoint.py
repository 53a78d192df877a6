"""Two gradients of a cost of an ODE's solution, for any field f(params, t, y) written for the tape.

`cost(path)` gets the states at the times t, stacked, and is written for the tape too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.numerics import tape
from course_lib.numerics.clock import Clock, subdivide
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.trees import flatten, map_leaves, unflatten
from course_lib.numerics.validate import Array, as_array, as_vector

Field = Callable[[Any, Any, Any], Any]


def gradient_through_solver(
    f: Field, params: Any, y0: ArrayLike, t: ArrayLike, cost: Callable[[Any], Any], dt: float | None = None
) -> tuple[float, Any]:
    """The cost of RK4's path and its exact gradient, from a tape that holds every stage of every step."""
    y0 = as_array("y0", y0)
    grid, asked = subdivide(as_vector("t", Clock.of(t).read("t", t)), dt, ode.MAX_STEPS)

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
    shape, n_y = path[0].shape, path[0].size
    lam = np.zeros(n_y)
    gradient = np.zeros(flatten(params).size)
    sizes = np.abs(path).max(axis=0)

    def slope(y_at: Callable[[float], Array], time: float, carried: Array) -> Array:
        """The rates −Jᵀ λ and −(∂f/∂θ)ᵀ λ. Both are gradients of the one number λᵀ f."""

        def lam_dot_f(y_and_params: tuple[Any, Any]) -> Any:
            y, theta = y_and_params
            return (carried[:n_y].reshape(shape) * f(theta, time, y)).sum()

        _, gradients = tape.value_and_gradient(lam_dot_f, (y_at(time), params))
        return -flatten(gradients)

    for n in range(len(t) - 1, 0, -1):
        lam += jumps[n].ravel()
        if t[n] == t[n - 1]:
            continue
        if rebuild:
            y_at = ode.interpolant(field, path[n], t[n], t[n - 1])
            miss = np.abs(y_at(t[n - 1]) - path[n - 1])
            if (miss > 1e-4 * sizes + 1e-15 * sizes.max()).any():
                raise Diverged(
                    f"Solved backwards to t = {t[n - 1]:.4g}, the state is wrong by {miss.max():.2g}."
                )
        else:
            y_at = ode.interpolant(field, path[n - 1], t[n - 1], t[n])
        lam, share = np.split(
            ode.solve(partial(slope, y_at), np.r_[lam, 0 * gradient], t[[n, n - 1]])[1], [n_y]
        )
        gradient += share
    return value, unflatten(gradient, params)


def _as_arrays(params: Any) -> Any:
    return map_leaves(partial(as_array, "params"), params)
