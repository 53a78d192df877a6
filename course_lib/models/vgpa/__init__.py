"""The variational Gaussian-process approximation of Archambeau et al. (2007).

Among the linear SDEs dx = (−G(t) x + u(t)) dt + L dβ, find the one closest to the posterior of a
nonlinear SDE. Both are chains on one grid, so the cost is a true bound for the model's chain.
Lesson 13 builds the scalar form, from "A spring that moves" to "A sweep".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman.model import Roots
from course_lib.models.kalman.passes import forward
from course_lib.models.linear_sde import Moments
from course_lib.models.vgpa.model import Model, Problem, pose
from course_lib.models.vgpa.start import from_path, from_prior, resolved, rough_path
from course_lib.models.vgpa.sweep import Trial, backward, improve, placed
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.limits import require_memory
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.small_matrices import squares
from course_lib.numerics.splines import between
from course_lib.numerics.validate import Array, Seed, as_count, as_positive, as_rng, as_vector

__all__ = ["Model", "Posterior", "fit", "sample", "sweeps"]

ORDERS = {1: 30, 2: 8, 3: 5}  # by dimension; 5 is exact for a cubic drift
Guess = Literal["filter", "prior"]


def fit(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    dt: float | None = None,
    start: Any = None,
    order: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 200,
    progress: bool = True,
    guess: Guess = "filter",
) -> "Posterior":
    """Sweep until the cost settles, and check the result. The arguments are those of `sweeps`."""
    states = sweeps(model, t, y, dt, start, order, tol, max_iter, guess)
    return concluded(final(reported(states, "Sweeps", show=progress)))


def sweeps(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    dt: float | None = None,
    start: Any = None,
    order: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 200,
    guess: Guess = "filter",
) -> Iterator["Posterior"]:
    """Yield a first guess, then q after each sweep. The cost never rises.

    The first guess follows the Gaussian filter's smoothed path, or with guess="prior" ignores the readings.
    With `dt` the model is the lesson's Euler chain. Without, the steps are chosen, and Euler's error is
    cancelled. The prior holds at `start`, or else at the first time. Averages use `order` points on each axis.
    """
    problem, tol = pose(model, t, y, start), as_positive("tol", tol)
    max_iter, d = as_count("max_iter", max_iter, minimum=0), len(problem.model.D)
    if guess not in ("filter", "prior"):
        raise ValueError(f'guess must be "filter" or "prior", got {guess!r}.')
    order = ORDERS.get(d) if order is None else as_count("order", order, minimum=3)
    problem = problem._replace(rule=gauss_hermite(d, order)) if order else problem
    problem, *path = resolved(problem) if dt is None else [problem.cut(as_positive("dt", dt))]
    q = from_path(problem, *(path or rough_path(problem))) if guess == "filter" else None
    return _iterate(problem, q or from_prior(problem), tol, max_iter)


def sample(q: "Posterior", n_paths: int = 1, seed: Seed = 0) -> Array:
    """Paths of q on its grid, of shape (K + 1, n_paths, d)."""
    n_paths, rng = as_count("n_paths", n_paths), as_rng(seed)
    require_memory(2 * q.m.size * n_paths, f"n_paths = {n_paths:,}", "Ask for fewer paths.")
    shocks = rng.standard_normal((len(q.t), n_paths, q.m.shape[1]))
    x = np.tensordot(shocks, np.linalg.cholesky(q.problem.model.D).T, 1)
    x[0] = q.m[0] + shocks[0] @ np.linalg.cholesky(q.P[0]).T
    for k, dt in enumerate(np.diff(q.t)):
        x[k + 1] = x[k] + dt * (q.u[k] - x[k].dot(q.G[k].T)) + np.sqrt(dt) * x[k + 1]
    return x


@dataclass(frozen=True, repr=False)
class Posterior:
    """The linear SDE q after some sweeps, on a grid of K steps."""

    t: Array  # (K + 1,); for dates, in days since the first
    m: Array  # (K + 1, d)
    P: Array  # (K + 1, d, d)
    G: Array  # (K, d, d)
    u: Array  # (K, d)
    cost: float  # the free energy C, at least −log p(y)
    iteration: int
    omega: float  # the damping of the sweep that led here
    converged: bool
    problem: Problem

    @property
    def mean(self) -> Array:
        return self.m

    @property
    def std(self) -> Array:
        """Standard deviations, (K + 1, d)."""
        return Moments(self.m, self.P).std

    def state(self, t: ArrayLike) -> Moments:
        """The mean and covariance at any times or dates that the grid spans."""
        at = as_vector("t", self.problem.clock.read("t", t))
        if ((at < self.t[0]) | (at > self.t[-1])).any():
            raise ValueError(f"t must be in [{self.t[0]:g}, {self.t[-1]:g}]. To go on, give y a row of NaN.")
        return Moments(between(self.t, self.m, at), between(self.t, self.P, at))

    @cached_property
    def lam(self) -> Array:
        """∂C/∂m, (K + 1, d), the readings at each time included."""
        return backward(self.problem, self._placed(), 0.0)[2]

    @cached_property
    def Psi(self) -> Array:
        """∂C/∂P, (K + 1, d, d), likewise."""
        return backward(self.problem, self._placed(), 0.0)[3]

    @cached_property
    def check(self) -> Check:
        return _checked(self.problem, self._placed())

    @property
    def message(self) -> str:
        stopped = f"the cost settled at sweep {self.iteration}"
        if not self.converged and self.omega > 0:
            stopped = f"the cost was still falling after {self.iteration} sweeps. Raise max_iter"
        elif not self.converged:
            stopped = "no sweep lowers the cost, so its averages are too rough. Raise order, or leave dt out"
        return verdict(self.converged, stopped, self.check.message)

    def __repr__(self) -> str:
        rows = {"states": self.m.shape[1], "steps": len(self.G), "cost": self.cost}
        return summary("The linear SDE closest to the posterior", self.message, rows)

    def _placed(self) -> Trial:
        return placed(self.problem, self.G, self.u, self.m, np.linalg.cholesky(self.P))


def _iterate(problem: Problem, q: Trial, tol: float, max_iter: int) -> Iterator[Posterior]:
    omega, converged = 1.0, False
    for iteration in range(max_iter + 1):
        P = squares(q.L)
        yield Posterior(problem.grid, q.m, P, q.G, q.u, q.cost, iteration, omega, converged, problem)
        if converged or omega == 0 or iteration == max_iter:
            return
        q, omega, converged = improve(problem, q, min(1.0, 2 * omega), tol)


def _checked(problem: Problem, q: Trial) -> Check:
    """The one-step errors of lesson 07's filter for x − m, on the model made linear along q.

    A filter that linearises as it goes would blame a right model for every crossing between two valleys.
    """
    model, step, (points, weights) = problem.model, problem.step, problem.rule
    dt, identity = np.diff(problem.grid)[:, None, None], np.eye(len(model.D))
    slopes = weights[:, None] * points @ np.linalg.inv(q.L)  # values.mT @ slopes is their mean slope
    # Readings may share a time, so each gets a step of no length to itself.
    A = np.insert(identity + dt * q.f.mT @ slopes[:-1], step, identity, axis=0)
    c = np.insert(dt[:, 0] * (weights @ q.f) - np.diff(q.m, axis=0), step, 0.0, axis=0)
    noise = np.insert(np.sqrt(dt) * np.linalg.cholesky(model.D), step, 0.0, axis=0)
    rows = step + np.arange(len(step)) + 1
    B, y = np.zeros((len(A) + 1, len(model.R), len(identity))), np.full((len(A) + 1, len(model.R)), np.nan)
    B[rows], y[rows] = q.expected.mT @ slopes[step], problem.y - weights @ q.expected
    root_R, root_P0 = np.linalg.cholesky(model.R), np.linalg.cholesky(model.Sigma0)
    trail = forward(Roots(A, B, noise, root_R, model.mu0 - q.m[0], root_P0, c), y, smoothing=False)
    return check_errors([trail.u[rows]], [q.m[step] + trail.means[rows - 1]])
