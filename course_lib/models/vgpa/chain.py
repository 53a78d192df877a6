"""The model as a chain of short steps: x ← x + dt f + N(0, dt D)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from course_lib.models import ode
from course_lib.models.vgpa.model import Problem
from course_lib.numerics.clock import subdivide
from course_lib.numerics.validate import Array

MAX_STEPS = 1_000_000


class Chain(NamedTuple):
    """Euler's chain; or, with `slope` and `shift`, that of the drift f + slope x + shift."""

    problem: Problem
    t: Array  # (K + 1,)
    step: NDArray[np.intp]  # the grid point of each reading
    slope: Array | None = None  # (K, d, d)
    shift: Array | None = None  # (K, d)

    def drift(self, x: Array) -> Array:
        """Each step's drift at its own states, (K, points, d)."""
        f = self.problem.drift(self.t[:-1], x)
        if self.slope is not None and self.shift is not None:
            f += x @ self.slope.mT
            f += self.shift[:, None]
        return f

    def cut(self, dt: float | Array) -> "Chain":
        """Euler's chain with every step cut into equal ones of at most dt."""
        grid, places = subdivide(self.t, dt, MAX_STEPS)
        return Chain(self.problem, grid, places[self.step])


def knots(problem: Problem) -> Chain:
    """The coarsest chain: one step from each reading to the next."""
    t = np.unique(np.r_[problem.start, problem.t])
    return Chain(problem, t, np.searchsorted(t, problem.t))


def corrected(chain: Chain, m: Array, P: Array) -> tuple[Chain, Array, Array]:
    """Cancel Euler's error near the path m, by adding to f the line that turns its step into Runge-Kutta's.

    An RK4 step from every cubature point would cost four times as much, and blow up from the far ones.
    Also returns the drift's Jacobians, and the error that is left in each step.
    """
    problem, t, dt = chain.problem, chain.t[:-1], np.diff(chain.t)[:, None, None]
    d, nudges = m.shape[1], np.sqrt(P[:-1].diagonal(axis1=1, axis2=2))[:, :, None] / 2
    x = m[:-1, None] + np.r_[np.zeros((1, d)), np.eye(d), -np.eye(d)] * nudges.mT

    def step(start: Array, x: Array, length: Array) -> Array:
        return ode.rk4_step(lambda time, x: problem.drift(time.ravel(), x), start, x, length)

    def jacobian(values: Array) -> Array:
        return ((values[:, 1 : d + 1] - values[:, d + 1 :]) / (2 * nudges)).mT

    start, f = t[:, None, None], problem.drift(t, x)
    landed = step(start, x, dt)
    halved = step(start + dt / 2, step(start, x[:, :1], dt / 2), dt / 2)
    missed = (landed - x) / dt - f
    slope = jacobian(missed)
    shift = missed[:, 0] - (slope @ m[:-1, :, None])[..., 0]
    return chain._replace(slope=slope, shift=shift), jacobian(f), (landed[:, :1] - halved)[:, 0]
