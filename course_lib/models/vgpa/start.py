"""Where the sweeps begin: a grid of steps that is fine enough, and a first linear SDE on it."""

import contextlib
from collections.abc import Callable

import numpy as np

from course_lib.models.extended_filter import System, track
from course_lib.models.vgpa.chain import Chain, corrected, knots
from course_lib.models.vgpa.model import Problem
from course_lib.models.vgpa.sweep import Trial, forward, improve, placed, sweep
from course_lib.numerics.cubature import Rule, fifth_degree
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array

FEWEST_STEPS = 500
DRIFT_STEP = 0.05  # the longest step, as a share of the drift's time scale: a standard deviation errs by half
SPRING_STEP = 0.1  # likewise of the spring's, which is short just before a precise reading
SOLVER_ERROR = 1e-4  # of one step, in standard deviations of the state
LOST = 8  # standard deviations, of a filter's one-step error
ROUNDS = 25  # of refining; each may cut a step into ten


def from_prior(chain: Chain, rule: Rule) -> Trial:
    """An Ornstein-Uhlenbeck process that keeps the prior of the first state, in whatever units it has."""
    model, dt = chain.problem.model, np.diff(chain.t)
    G = np.tile(model.D @ np.linalg.inv(model.Sigma0 + dt.max() * model.D) / 2, (len(dt), 1, 1))
    q = forward(chain, rule, G, G @ model.mu0, model.mu0, model.Sigma0)
    if q is None:
        raise ValueError("drift and sensor must be finite for every state that N(mu0, Sigma0) makes likely.")
    return q


def from_path(chain: Chain, rule: Rule, m: Array, P: Array) -> Trial | None:
    """The posterior of the model made linear around a path, which one sweep finds exactly."""
    u = np.diff(m, axis=0) / np.diff(chain.t)[:, None]
    q = placed(chain, rule, np.zeros_like(P[1:]), u, m, P)
    best_line = (1 + rule.points @ rule.points.T) * rule.weights  # least squares on 1 and ε
    return sweep(chain, rule, q._replace(f=best_line @ q.f, expected=best_line @ q.expected), 1.0)


def rough_path(chain: Chain, rule: Rule) -> tuple[Array, Array]:
    """The Gaussian filter's smoothed means and covariances on the grid.

    A filter that has lost a chaotic path trusts itself too much to find it again, so it is retried with more noise.
    """
    problem, model = chain.problem, chain.problem.model
    with contextlib.suppress(Diverged):
        for louder in (1, 3, 10, 30):
            system = System(
                problem.drift, _constant(louder * np.linalg.cholesky(model.D)), model.R, problem.sensor
            )
            found = track(system, model.mu0, model.Sigma0, problem.t, problem.y, t0=problem.start, at=chain.t)
            if not (np.abs(found.errors) > LOST).any():
                break
        return found.smoothed.means, found.smoothed.covs
    q = from_prior(chain, rule)  # a filter can blow up between two readings, where q is held by the next one
    for _ in range(ROUNDS):
        q = improve(chain, rule, q, 1.0, 0.0)[0]
    return q.m, q.P


@np.errstate(all="ignore")  # a step that is far too long may overflow, and is cut
def resolved(problem: Problem, points: int) -> tuple[Chain, Array, Array]:
    """Cut steps until each is short for the drift and for the spring. Returns the chain, and a path on it."""
    chain = knots(problem)
    chain = chain.cut(np.ptp(chain.t) / FEWEST_STEPS)
    rule = fifth_degree(len(problem.model.D))
    m, P = rough_path(chain, rule)
    for _ in range(ROUNDS):
        require_room(chain, points)
        dt = np.diff(chain.t)
        chain, J, error = corrected(chain, m, P)
        error = (np.abs(error) / np.sqrt(P[1:].diagonal(axis1=1, axis2=2))).max(axis=1)
        parts = np.maximum(dt * _rate(J) / DRIFT_STEP, (error / SOLVER_ERROR) ** (1 / 5))
        close = parts.max() < 4  # so close to suiting the drift that the path need not be drawn again
        if close and (q := from_path(chain, rule, m, P)):
            parts = np.maximum(parts, dt * _rate(q.G) / SPRING_STEP)
        if parts.max() < 1.5:
            return chain, m, P
        parts = np.clip(np.nan_to_num(parts, nan=10).round(), 1, 10)
        coarse, chain = chain.t, chain.cut(dt / parts)
        m, P = (
            (between(coarse, m, chain.t), between(coarse, P, chain.t)) if close else rough_path(chain, rule)
        )
    raise Diverged("No time step is short enough. Does the drift blow up, or jump in time? Give dt.")


def require_room(chain: Chain, points: int) -> None:
    d = len(chain.problem.model.D)
    request = f"{len(chain.t) - 1:,} steps of {points} cubature points"
    require_memory(len(chain.t) * d * (8 * points + 12 * d), request, "Fit a shorter record, or lower order.")


def between(t: Array, values: Array, at: Array) -> Array:
    """Straight lines between the values at the times t."""
    columns = [np.interp(at, t, column) for column in values.reshape(len(t), -1).T]
    return np.stack(columns, axis=-1).reshape(len(at), *values.shape[1:])


def _rate(matrices: Array) -> Array:
    """The size of each one's largest eigenvalue, which does not depend on the units of the state."""
    return np.abs(np.linalg.eigvals(np.nan_to_num(matrices, nan=1e100, posinf=1e100, neginf=1e100))).max(
        axis=1
    )


def _constant(L: Array) -> Callable[[Array, Array], Array]:
    return lambda t, x: L
