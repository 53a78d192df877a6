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

from course_lib.models import sde
from course_lib.models.linear_sde import Moments
from course_lib.models.vgpa import start as starting
from course_lib.models.vgpa.chain import Chain, knots
from course_lib.models.vgpa.errors import checked
from course_lib.models.vgpa.model import Model, pose
from course_lib.models.vgpa.sweep import Trial, backward, improve, placed
from course_lib.numerics.cubature import Rule, fifth_degree, gauss_hermite
from course_lib.numerics.limits import require_memory
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check
from course_lib.numerics.validate import Array, Seed, as_count, as_positive, as_rng, as_vector

__all__ = ["Model", "Posterior", "fit", "sample", "sweeps"]

ORDERS = {1: 30, 2: 8, 3: 5}  # by dimension; 5 is exact for a cubic drift
MAX_STATES = 10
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
    if d > MAX_STATES:
        raise ValueError(f"mu0 has {d} entries, but the state may have at most {MAX_STATES}.")
    if guess not in ("filter", "prior"):
        raise ValueError(f'guess must be "filter" or "prior", got {guess!r}.')
    order = ORDERS.get(d) if order is None else as_count("order", order, minimum=3)
    rule = gauss_hermite(d, order) if order else fifth_degree(d)
    if dt is None:
        chain, m, P = starting.resolved(problem, len(rule.weights))
    else:
        chain = knots(problem).cut(as_positive("dt", dt))
        starting.require_room(chain, len(rule.weights))
        if guess == "filter":
            m, P = starting.rough_path(chain, rule)
    q = starting.from_path(chain, rule, m, P) if guess == "filter" else None
    return _iterate(chain, rule, q or starting.from_prior(chain, rule), tol, max_iter)


def sample(q: "Posterior", n_paths: int = 1, seed: Seed = 0) -> Array:
    """Paths of q on its grid, of shape (K + 1, n_paths, d)."""
    n_paths, rng = as_count("n_paths", n_paths), as_rng(seed)
    require_memory(q.m.size * n_paths, f"n_paths = {n_paths:,}", "Ask for fewer paths.")
    x0 = rng.multivariate_normal(q.m[0], q.P[0], n_paths, method="cholesky")
    L = np.linalg.cholesky(q.D)

    def drift(t: float, x: Array) -> Array:
        k = q.t.searchsorted(t)
        return q.u[k] - x @ q.G[k].T

    return sde.simulate(
        drift, lambda t, x: L, x0, q.t, n_paths, int(rng.integers(2**63)), matrix=True, x0_per_path=True
    )


@dataclass(frozen=True, repr=False)
class Posterior:
    """The linear SDE q after some sweeps, on a grid of K steps."""

    t: Array  # (K + 1,); for dates, in days since the first
    m: Array  # (K + 1, d)
    P: Array  # (K + 1, d, d)
    G: Array  # (K, d, d)
    u: Array  # (K, d)
    D: Array  # (d, d)
    cost: float  # the free energy C, at least −log p(y)
    iteration: int
    omega: float  # the damping of the sweep that led here
    converged: bool
    chain: Chain
    rule: Rule

    @property
    def mean(self) -> Array:
        return self.m

    @property
    def std(self) -> Array:
        """Standard deviations, (K + 1, d)."""
        return Moments(self.m, self.P).std

    def state(self, t: ArrayLike) -> Moments:
        """The mean and covariance at any times or dates that the grid spans."""
        at = as_vector("t", self.chain.problem.clock.read("t", t))
        if ((at < self.t[0]) | (at > self.t[-1])).any():
            raise ValueError(
                f"t must lie from {self.t[0]:g} to {self.t[-1]:g}. To go on, end y with a row of NaN."
            )
        return Moments(starting.between(self.t, self.m, at), starting.between(self.t, self.P, at))

    @property
    def lam(self) -> Array:
        """∂C/∂m, (K + 1, d), the readings at each time included."""
        return self._prices[0]

    @property
    def Psi(self) -> Array:
        """∂C/∂P, (K + 1, d, d), likewise."""
        return self._prices[1]

    @cached_property
    def check(self) -> Check:
        return checked(self.chain, self.rule, self._placed())

    @property
    def message(self) -> str:
        stopped = f"the cost settled in {self.iteration} sweeps"
        if not self.converged and self.omega > 0:
            stopped = f"the cost was still falling after {self.iteration} sweeps. Raise max_iter"
        elif not self.converged:
            stopped = "no sweep lowers the cost, so its averages are too rough. Raise order, or leave dt out"
        return verdict(self.converged, stopped, self.check.message)

    def __repr__(self) -> str:
        rows = {"states": len(self.D), "steps": len(self.G), "cost": self.cost}
        return summary("The linear SDE closest to the posterior", self.message, rows)

    @cached_property
    def _prices(self) -> tuple[Array, Array]:
        return backward(self.chain, self.rule, self._placed(), 0.0)[2:]

    def _placed(self) -> Trial:
        return placed(self.chain, self.rule, self.G, self.u, self.m, self.P)


def _iterate(chain: Chain, rule: Rule, q: Trial, tol: float, max_iter: int) -> Iterator[Posterior]:
    omega, converged, D = 1.0, False, chain.problem.model.D
    for iteration in range(max_iter + 1):
        yield Posterior(chain.t, q.m, q.P, q.G, q.u, D, q.cost, iteration, omega, converged, chain, rule)
        if converged or omega == 0 or iteration == max_iter:
            return
        q, omega, converged = improve(chain, rule, q, min(1.0, 2 * omega), tol)
