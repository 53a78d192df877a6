"""The exact posterior of a scalar SDE's Euler chain, by brute force on a grid of states (lesson 13).

This is lesson 07's forward-backward recursion. With hundreds of states and steps of several lengths, it is
done here by matrix products, and not in logarithms as in `hmm`.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.vgpa.model import Model, Problem, pose
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_positive, as_vector

MAX_STATES = 2001


class Exact(NamedTuple):
    t: Array  # (K + 1,)
    states: Array  # (n,)
    density: Array  # (K + 1, n): p(x(t) | y)
    mean: Array  # (K + 1,)
    std: Array
    loglik: float


def smooth(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    states: ArrayLike,
    dt: float | None = None,
    start: Any = None,
) -> Exact:
    """p(x(t) | y) at evenly spaced `states`. The other arguments are those of `vgpa.sweeps`."""
    problem, x = pose(model, t, y, start), as_vector("states", states)
    model = problem.model
    if len(model.mu0) != 1:
        raise ValueError(f"mu0 must have one entry for a grid of states, got {len(model.mu0)}.")
    if not 3 <= len(x) <= MAX_STATES or x[1] <= x[0] or not np.allclose(np.diff(x) / (x[1] - x[0]), 1):
        raise ValueError(f"states must be 3 to {MAX_STATES:,} evenly spaced, rising numbers.")
    D, dx, expected = model.D.item(), x[1] - x[0], problem.sensor(x[:, None])
    problem = problem.cut(_step(problem, x) if dt is None else as_positive("dt", dt))
    grid, steps = problem.grid, np.diff(problem.grid)
    sharpness = np.median(np.abs(np.diff(expected, axis=0) @ problem.whiten.mT), axis=1).max() / dx
    finest = min(np.sqrt(D * steps.min()), np.sqrt(model.Sigma0.item()), 1 / max(sharpness, 1e-300))
    if dx > finest:
        raise ValueError(f"states must be at most {finest:.3g} apart to resolve the noise, got {dx:.3g}.")
    require_memory(3 * len(grid) * len(x), f"{len(x)} states at {len(grid):,} times", "Raise dt.")
    steps = np.round(steps / steps.max(), 9) * steps.max()  # so that equal steps share a matrix

    @functools.lru_cache(maxsize=2)
    def matrix(time: float, step: float) -> Array:
        """Row j: where one Euler step from state j lands, N(x_j + f Δt, D Δt)."""
        return dx * _normal(x, (x + step * _drift(problem, time, x))[:, None], step * D)

    def transition(k: int) -> Array:
        return matrix(grid[k if problem.timed else 0], steps[k])

    # p(readings at step k | state), over its peak so that it cannot underflow.
    evidence = -problem.misfit(expected[None])
    peaks = evidence.max(axis=1, keepdims=True)
    evidence = np.exp(evidence - peaks)

    alpha, totals, lam = np.empty_like(evidence), np.empty(len(evidence)), np.ones(len(x))
    with np.errstate(all="ignore"):  # reported below
        first = dx * _normal(x, model.mu0, model.Sigma0.item())
        for k in range(len(alpha)):
            predicted = alpha[k - 1] @ transition(k - 1) if k else first
            totals[k] = predicted @ evidence[k]
            alpha[k] = predicted * evidence[k] / totals[k]
        for k in range(len(alpha) - 1, 0, -1):
            lam = transition(k - 1) @ (evidence[k] * lam) / totals[k]
            alpha[k - 1] *= lam  # filtered becomes smoothed
    if not np.isfinite(alpha).all() or alpha[:, [0, -1]].max() > 1e-3:
        raise ValueError("states must cover the posterior, but it reaches their ends or the data lie beyond.")
    mean = alpha @ x
    std = np.sqrt((alpha * (x - mean[:, None]) ** 2).sum(axis=1))
    loglik = np.log(totals).sum() + peaks.sum() - problem.constant
    return Exact(grid, x, alpha / dx, mean, std, float(loglik))


def _drift(problem: Problem, time: float, x: Array) -> Array:
    f = problem.drift(np.array([time]), x[None, :, None]).ravel()
    if not np.isfinite(f).all():
        raise ValueError("drift must be finite at all the states.")
    return f


def _step(problem: Problem, x: Array) -> float:
    """A thousandth of the span or a twentieth of a gap; less if the drift is quick where the state settles."""
    f, dx = _drift(problem, problem.grid[0], x), x[1] - x[0]
    log_settled = 2 * np.cumsum(f) * dx / problem.model.D.item()
    rate = np.average(np.abs(np.gradient(f, dx)), weights=np.exp(log_settled - log_settled.max()))
    return min(np.ptp(problem.grid) / max(1000, 20 * len(problem.grid)), 0.1 / max(rate, 1e-300))


def _normal(x: Array, mean: Array | float, variance: float) -> Array:
    exponent = -0.5 * (x - mean) ** 2 / variance
    # Far tails become plain zeros, since products of subnormal numbers are slow.
    return np.exp(np.maximum(exponent, -200)) * (exponent > -200) / np.sqrt(2 * np.pi * variance)
