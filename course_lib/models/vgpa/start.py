"""Where the sweeps begin: a grid of steps that is fine enough, and a first linear SDE on it."""

import contextlib

import numpy as np

from course_lib.models import ode
from course_lib.models.extended_filter import System, Track, track
from course_lib.models.extended_filter.pulses import turns
from course_lib.models.vgpa.model import Problem
from course_lib.models.vgpa.sweep import Trial, forward, improve, placed, sweep
from course_lib.numerics.cubature import fifth_degree
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.splines import between
from course_lib.numerics.validate import Array

FEWEST_STEPS = 500
DRIFT_STEP = 0.05  # the longest step, as a share of the drift's time scale: a standard deviation errs by half
SPRING_STEP = 0.1  # likewise of the spring's, which is short just before a precise reading
SOLVER_ERROR = 1e-4  # of one step, in standard deviations of the state
LOST = 8  # standard deviations, of a filter's one-step error
ROUNDS = 25  # of refining; each may cut a step into ten


def from_prior(problem: Problem) -> Trial:
    """An Ornstein-Uhlenbeck process that keeps the prior of the first state, in whatever units it has."""
    model, dt = problem.model, np.diff(problem.grid)
    G = np.tile(model.D @ np.linalg.inv(model.Sigma0 + dt.max() * model.D) / 2, (len(dt), 1, 1))
    q = forward(problem, G, G @ model.mu0, model.mu0, model.Sigma0)
    if q is None:
        raise ValueError("drift and sensor must be finite for every state that N(mu0, Sigma0) makes likely.")
    return q


def from_path(problem: Problem, m: Array, P: Array) -> Trial | None:
    """The posterior of the model made linear around a path, which one sweep finds exactly."""
    u = np.diff(m, axis=0) / np.diff(problem.grid)[:, None]
    q = placed(problem, np.zeros_like(P[1:]), u, m, np.linalg.cholesky(P))
    points, weights = problem.rule
    best_line = (1 + points @ points.T) * weights  # least squares on 1 and ε
    return sweep(problem, q._replace(f=best_line @ q.f, expected=best_line @ q.expected), 1.0)


def rough_path(problem: Problem) -> tuple[Array, Array]:
    """The Gaussian filter's smoothed means and covariances on the grid."""
    model = problem.model

    def follow(louder: float, at: Array) -> Track:
        L = louder * np.linalg.cholesky(model.D)
        system = System(problem.drift, lambda t, x: L, model.R, problem.sensor)
        return track(system, model.mu0, model.Sigma0, problem.t, problem.y, t0=problem.grid[0], at=at)

    def lost(found: Track) -> bool:
        return bool((np.abs(found.errors) > LOST).any())

    with contextlib.suppress(Diverged):
        found = follow(1, problem.grid)
        if lost(found):  # on a chaotic path it trusts itself too much to recover, so it gets more noise
            enough = (louder for louder in (3, 10) if not lost(follow(louder, problem.t[:1])))
            found = follow(next(enough, 30), problem.grid)
        return found.smoothed
    q = from_prior(problem)  # a filter can blow up between two readings, where q is held by the next one
    for _ in range(ROUNDS):
        q = improve(problem, q, 1.0, 0.0)[0]
    return q.m, q.L @ q.L.mT


@np.errstate(all="ignore")  # a step that is far too long may overflow, and is cut
def resolved(problem: Problem) -> tuple[Problem, Array, Array]:
    """Cut steps until each is short for the drift and for the spring. Also returns a path on the new grid."""
    cheap = fifth_degree(len(problem.model.D))
    grid = np.union1d(
        problem.grid,
        turns([problem.drift], problem.grid, problem.model.mu0, np.diag(problem.model.Sigma0) ** 0.5),
    )
    problem = problem._replace(grid=grid, step=grid.searchsorted(problem.t)).cut(np.ptp(grid) / FEWEST_STEPS)
    m, P = rough_path(problem._replace(rule=cheap))
    for _ in range(ROUNDS):
        coarse, dt = problem.grid, np.diff(problem.grid)
        problem, J, error = _corrected(problem, m, np.sqrt(P.diagonal(axis1=1, axis2=2)))
        parts = np.maximum(dt * _rate(J) / DRIFT_STEP, (error / SOLVER_ERROR) ** (1 / 5))
        close = parts.max() < 4  # so close to suiting the drift that the path need not be drawn again
        if close and (q := from_path(problem._replace(rule=cheap), m, P)):
            parts = np.maximum(parts, dt * _rate(q.G) / SPRING_STEP)
        if parts.max() < 1.5:
            return problem, m, P
        problem = problem.cut(dt / np.clip(np.nan_to_num(parts, nan=10).round(), 1, 10))
        if close:
            m, P = between(coarse, m, problem.grid), between(coarse, P, problem.grid)
        else:
            m, P = rough_path(problem._replace(rule=cheap))
    raise Diverged("No time step is short enough. Does the drift blow up, or jump in time? Give dt.")


def _corrected(problem: Problem, m: Array, std: Array) -> tuple[Problem, Array, Array]:
    """Cancel Euler's error near the path m, by adding to f the line that turns its step into Runge-Kutta's.

    An RK4 step from every cubature point would cost four times as much, and blow up from the far ones.
    Also returns the drift's Jacobians, and the error that is left in each step, in standard deviations.
    """
    t, dt = problem.grid[:-1, None, None], np.diff(problem.grid)[:, None, None]
    d, nudges = m.shape[1], std[:-1, None] / 2
    x = m[:-1, None] + np.r_[np.zeros((1, d)), np.eye(d), -np.eye(d)] * nudges

    def jacobian(values: Array) -> Array:
        return (values[:, 1 : d + 1] - values[:, d + 1 :]).mT / (2 * nudges)

    f = problem.drift(t, x)
    landed = ode.rk4_step(problem.drift, t, x, dt)
    halfway = ode.rk4_step(problem.drift, t, x[:, :1], dt / 2)
    error = np.abs(landed[:, :1] - ode.rk4_step(problem.drift, t + dt / 2, halfway, dt / 2))[:, 0] / std[1:]
    missed = (landed - x) / dt - f
    slope = jacobian(missed).mT
    return problem._replace(line=(slope, missed[:, :1] - x[:, :1] @ slope)), jacobian(f), error.max(axis=1)


def _rate(matrices: Array) -> Array:
    """The size of each one's largest eigenvalue, which does not depend on the units of the state."""
    finite = np.where(np.isfinite(matrices), matrices, 1e100)
    return np.abs(np.linalg.eigvals(finite)).max(axis=1)
