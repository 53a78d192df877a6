"""Error bars that allow for doubt about the noises.

On a short record the top of the likelihood is too sure of itself. The drift has absorbed some of the noise, and
often one variance is zero although the data allow far more. So its bars are drawn at *wary* noises: each
reading is discounted by its leverage, and each variance moves to the top of its posterior in logarithms, under a
flat prior. For a sample's mean that divides the squares by N − 3, which gives the variance of Student's t.
"""

import copy
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from course_lib.models.sde.problem import Problem
from course_lib.models.sde.scoring import Point, Search, best_step
from course_lib.numerics.validate import Array

ENTANGLED = 100  # times its error with the others known, beyond which a parameter is not its own
LOOSE = 0.1  # of a parameter: an error so large that the likelihood may be no parabola over it
STOPS = np.array([0, 3, 4.5, 7, 10, 15, 22])  # of a walk along the likelihood, in errors
GRID = np.array([-2, -1, 0, 1, 2, 3.5, 5.5, 8, 12])  # of a noise, in errors
SHORT = 15  # readings for each parameter
TOO_LOW = 4.0  # nats below the top, where a walk ends
FAR_TOO_LOW = 8.0  # the same where plateaus are broad: along a noise, or under blurred readings
KNOWN = 0.2  # of a variance: an error so small that the bars need not allow for it


def covariance(search: Search, caution: float = 1e-6) -> Array:
    """The inverse of the curvature, with flat directions held to `1 / √caution` times the parameters' ranges."""
    scales = np.outer(search.ranges(), search.ranges())
    H = search.information * scales
    return np.asarray(np.linalg.inv(H + np.diag(caution + 1e-14 * H.diagonal())) * scales)


def _noises(top: Search) -> tuple[Any, Array]:
    """Which parameters are variances that the data can tell, and the errors of all."""
    errors, sharpness = np.sqrt([covariance(top).diagonal(), top.information.diagonal()])
    told = (sharpness > 0) & (errors * sharpness < ENTANGLED)
    return top.problem.noisy & np.isfinite(top.problem.least) & told, errors


def lifted(top: Search) -> tuple[Search, Array]:
    """Like `wary`, but a variance near zero only takes its mean above zero."""
    (free, errors), search = _noises(top), copy.copy(top)
    u = np.maximum(top.point.u, np.where(free, np.sqrt(2 / np.pi) * errors, -np.inf))
    search.point = top.point._replace(u=u)
    return search, u


def wary(top: Search) -> tuple[Search, Array]:
    """A copy of a finished search, moved to the wary noises; and the parameters that are best there."""
    problem, cov, u, (free, errors) = top.problem, covariance(top), top.point.u, _noises(top)
    if (errors < KNOWN * u)[free].all():
        return top, u
    search, drift = copy.copy(top), ~problem.noisy
    of_means = top.slopes[drift, : len(top.point.z)]
    leverage = (of_means * (cov[drift][:, drift] @ of_means)).sum(axis=0)
    u = np.where(free, np.maximum(u, errors), u)
    for _ in range(8):
        search.point = search.tried(u, top.point.record) or search.point
        u, gradient = search.point.u.copy(), search.score(free, 1)
        gradient += search.slopes[:, len(leverage) :] @ leverage / np.sqrt(2)
        W, gradient = search.slopes[free] * u[free, None], (gradient * u)[free] + 1
        step = np.linalg.solve(W @ W.T + np.eye(len(W)), gradient)
        if step @ gradient < 0.05:
            break
        u[free] = np.maximum(u[free] * np.exp(step.clip(-1.5, 1.5)), problem.least[free])
    u, gradient = search.point.u, search.score(np.ones_like(free), top.passes)
    H = search.information * np.outer(drift, drift)
    return search, u + best_step(gradient * drift, H, search.ranges(), problem.least - u, 1.0)[0]


def of_values(problem: Problem, u: Array, cov: Array, top: Array) -> Array:
    """A covariance about u as one of the user's parameters, about the top."""
    shift = problem.values(u) - problem.values(top)
    # From a square to its root. Near zero, two standard errors should reach as far as they do for the square.
    roots = np.sqrt(np.maximum(4 * np.abs(u), 2 * np.sqrt(cov.diagonal())))
    slopes = np.where(problem.squared, problem.signs / roots, 1.0)
    return cov * np.outer(slopes, slopes) + np.outer(shift, shift)


def is_short(top: Search) -> bool:
    return len(top.point.z) < SHORT * len(top.point.u)


def stretched(top: Search, cov: Array) -> Array:
    """A covariance of the user's parameters, stretched until a value that costs n² / 2 nats lies within n errors.

    On a short record it is also at least as wide as the posterior.
    """
    problem, u, moves = top.problem, top.point.u, []
    own, values = np.arange(len(u)) < problem.count, problem.values(u)
    size = np.abs(values) + np.abs(problem.values(problem.guess))  # a bar so long needs no help
    for point in (*top.summits, *_walks(top, np.sqrt(cov.diagonal()), 2 * size)):
        if (fall := point.cost - top.point.cost) < FAR_TOO_LOW:
            moves.append((problem.values(point.u) - values) * own / np.sqrt(2 * max(fall, 2)))
    for move in sorted(moves, key=lambda move: -(move**2 / cov.diagonal()).max()):
        if (excess := (move**2 / cov.diagonal())[~problem.noisy].max(initial=0)) > 1:
            cov = cov + np.outer(move, move) * (1 - 1 / excess)
    free, errors = _noises(top)
    for i in np.flatnonzero(own & free & (errors >= KNOWN * u) & is_short(top)).tolist():
        ratios = _posterior(top, i, errors[i], size) / cov.diagonal()
        cov = cov * np.sqrt(np.outer(ratios.clip(1), ratios.clip(1)))
    return cov


def _posterior(top: Search, i: int, error: float, size: Array) -> Array:
    """The mean square distance from the top under flat priors, by a grid in noise i and Laplace's rule in the rest.

    A summit with no noise in the state is sharp, so it may be the highest and yet hold little of the mass.
    """
    problem, u, others = top.problem, top.point.u, np.arange(len(top.point.u)) != i
    roots = np.sqrt(u[i]) + (np.sqrt(u[i] + error) - np.sqrt(u[i])) * GRID
    roots, walker, logs, squares = roots[roots >= 0], _walker(top), [], []
    for root, width in zip(roots, np.gradient(roots)):
        if not _walked(walker, np.where(others, walker.point.u, root**2), others):
            continue
        at, fall = walker.point.u, walker.point.cost - top.point.cost
        cov = of_values(problem, at, covariance(walker, 1.0), at)
        if (cov.diagonal() < size**2)[~problem.noisy].all():  # on a plateau, Laplace's rule has no bound
            logs.append(np.log(width) + np.linalg.slogdet(cov[others][:, others])[1] / 2 - fall)
            squares.append(cov.diagonal() * others + (problem.values(at) - problem.values(u)) ** 2)
        if root**2 > u[i] and fall > FAR_TOO_LOW:
            break
    return np.asarray(softmax(logs) @ squares) if logs else 0 * u


def _walks(top: Search, errors: Array, plausible: Array) -> Iterator[Point]:
    """Out both ways along each loose parameter, for as long as the data allow it, with the others following.

    A top may be steep on one side and a plateau on the other.
    """
    problem, u, cov = top.problem, top.point.u, covariance(top)
    blurred = bool(top.summits)
    lowest = FAR_TOO_LOW if blurred else TOO_LOW
    for i in np.flatnonzero(~problem.noisy & (errors > LOOSE * np.abs(u)) & (top.information.diagonal() > 0)):
        others = (problem.noisy | (errors < plausible)) & (np.arange(len(u)) != i)
        for way in np.outer([1, -1], cov[i] / cov[i, i] * errors[i]):
            walker = _walker(top)
            for before, distance in pairwise(STOPS[STOPS * errors[i] <= plausible[i]]):
                ahead = np.maximum(walker.point.u + (distance - before) * way, problem.least)
                # Most walks end at their first step, which need not be exact.
                free = others & (blurred or before > 0)
                if not _walked(walker, ahead, free) or walker.point.cost > top.point.cost + lowest:
                    break
                yield walker.point


def ledges(top: Search) -> Any:
    """Which parameters fit as well eight errors away. The likelihood has a kink where a dose meets a reading."""
    problem, u, cov = top.problem, top.point.u, covariance(top)
    found, errors = np.zeros(len(u), bool), np.sqrt(cov.diagonal())
    for i in np.flatnonzero(~problem.noisy & (errors < LOOSE * np.abs(u)) & (problem.stops is None)):
        for way in np.outer([8, -8], cov[i] / errors[i]):
            walker, others = _walker(top), np.arange(len(u)) != i
            went = _walked(walker, np.maximum(u + way, problem.least), others)
            found[i] |= went and walker.point.cost < top.point.cost + 2
    return found


def _walker(top: Search) -> Search:
    walker = copy.copy(top)
    walker.max_steps = 2 * top.point.linear.steps + 10  # a plateau may run on to infinite rates
    return walker


def _walked(walker: Search, u: Array, free: Any) -> bool:
    """Go to u, if the filter can, and let the `free` parameters follow."""
    if (trial := walker.tried(u, walker.point.record)) is not None:
        walker.point = trial
        if free.any():
            list(islice(walker.climb(free), 4))
    return trial is not None
