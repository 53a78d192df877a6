"""Two gradients of a cost of an ODE's solution, for any field f(params, t, y) written for the tape.

`cost(path)` gets the states at the times t, stacked, and is written for the tape too.
"""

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

    Without `dt`, the steps land on f's switches, and are halved until the path and its slopes settle to about 10⁻⁵.
    """
    y0 = as_array("y0", y0)
    t = as_vector("t", Clock.of(t).read("t", t))
    with np.errstate(all="ignore"):
        grid, asked = _fine_enough(f, params, y0, t) if dt is None else subdivide(t, dt, ode.MAX_STEPS)
        value, gradient = tape.value_and_gradient(lambda p: cost(_by_rk4(f, p, y0, grid, asked)), params)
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
    stake = np.abs(jumps * sizes).sum() or 1.0  # the size of the cost's changes
    grid, asked = adaptive.search_grid(field, t)

    def slope(y_at: Callable[[float], Array], time: float, carried: Array) -> Array:
        """The rates −Jᵀ λ and −(∂f/∂θ)ᵀ λ. Both are gradients of the one number λᵀ f."""
        lam_now = carried[: lam.size].reshape(lam.shape)
        both = y_at(time), params
        return -flatten(tape.value_and_gradient(lambda v: (lam_now * f(v[1], time, v[0])).sum(), both)[1])

    for n in range(len(t) - 1, 0, -1):
        times = grid[asked[n - 1] : asked[n] + 1]
        lam = lam + jumps[n]
        if rebuild:
            y_at = adaptive.interpolant(field, path[n], times[::-1])
            miss = np.abs(y_at(t[n - 1]) - path[n - 1])
            if (miss > 1e-4 * sizes + 1e-15 * sizes.max()).any():
                raise Diverged(f"Solved backwards to t = {t[n - 1]:.4g}, y is wrong by {miss.max():.2g}.")
        else:
            # An error in y costs λ times as much, and λ is huge where y is about to regrow from nearly nothing.
            atol = 1e-12 * stake / np.maximum(np.abs(lam), 1e-200 * stake)
            y_at = adaptive.interpolant(field, path[n - 1], times, atol.ravel())
        start = flatten((lam, 0 * gradient))
        try:
            with np.errstate(all="ignore"):
                equation = ode.Equation(partial(slope, y_at), start, times[::-1], ode.reads(field))
                _, end = equation.solved(partial(adaptive.explicit, equation, t[[n, n - 1]]))
        except Diverged as error:
            raise Diverged(f"y is sound, but λ is not: a slope of f may be infinite. {error}") from None
        lam, share = unflatten(end, (lam, gradient))
        gradient += share
    return value, unflatten(gradient, params)


def _by_rk4(f: Field, params: Any, y0: Array, grid: Array, asked: Any) -> Any:
    return tape.stack(ode.unroll(ode.rk4_step, partial(f, params), y0, grid))[asked]


def _fine_enough(f: Field, params: Any, y0: Array, t: Array) -> tuple[Array, Any]:
    """A grid for RK4, and where in it the times t are.

    A path at rest is right even with unstable steps, so its slopes must settle too. They are those of a random
    mixture of its entries, whose size is known, where the cost's own may have any.
    """
    field = partial(f, params := _as_arrays(params))
    exact = ode.solve(field, y0, t)
    sizes = np.abs(exact).max(axis=0) + 1e-9 * (np.abs(exact).max() or 1.0)
    mixture = np.random.default_rng(0).uniform(0.5, 1.5, exact.shape) / sizes
    sign = 1 if t[-1] >= t[0] else -1
    marks = np.union1d(sign * t, sign * ode.switches([field], y0, t[::sign]))
    gaps, places = np.diff(marks), marks.searchsorted(sign * t)
    counts, dt = np.ones(len(gaps)), gaps.max(initial=0)
    negligible = 1e-5 / np.abs(flatten(params)).clip(1)
    before = np.nan * negligible
    while counts.sum() <= len(gaps) + ode.MAX_STEPS:
        grid, at_marks = subdivide(sign * marks, gaps / counts, ode.MAX_STEPS)
        path = partial(_by_rk4, f, y0=y0, grid=grid, asked=at_marks[places])
        if not (np.abs(path(params) - exact) <= 1e-4 * sizes).all():
            counts = np.maximum(counts, np.ceil(gaps / (dt := dt / 2)))
            continue
        slopes = flatten(tape.value_and_gradient(lambda p, path: (mixture * path(p)).sum(), params, path)[1])
        if (np.abs(slopes - before) <= 1e-4 * np.abs(slopes) + negligible).all():
            return grid, at_marks[places]  # halving the steps has left a sixteenth of that error
        counts, before = 2 * counts, slopes
    raise Diverged(
        f"RK4 is not accurate in {ode.MAX_STEPS:,} steps: the equation is stiff or chaotic, or f jumps with y. "
        "Give dt to take the gradient of a rough path."
    )


def _as_arrays(params: Any) -> Any:
    return map_leaves(partial(as_array, "params"), params)
