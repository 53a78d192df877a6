"""Error bars that allow for doubt about the noises.

On a short record the top of the likelihood is too sure of itself. The drift has absorbed some of the noise, and
often one variance is zero although the data allow far more. So its bars are drawn at *wary* noises: each
reading is discounted by its leverage, and each variance moves to the top of its posterior in logarithms, under a
flat prior. For a sample's mean that divides the squares by N − 3, which gives the variance of Student's t.
"""

import copy
from itertools import pairwise
from typing import Any

import numpy as np

from course_lib.models.sde.scoring import Search, best_step
from course_lib.numerics.validate import Array

ENTANGLED = 100  # times its error with the others known, beyond which a parameter is not its own
LOOSE = 0.1  # of a parameter: an error so large that the likelihood may be no parabola over it
STOPS = np.array([0, 3, 6, 10, 15, 22])  # of a walk along the likelihood, in errors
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


def stretched(top: Search) -> Array:
    """The covariance, stretched along each loose parameter whose likelihood falls more slowly than a parabola.

    A top may be steep on one side, and a plateau on the other. So we walk out both ways, for as long as the data
    allow it, and let the other parameters follow. A value that costs n² / 2 nats must lie within n errors.
    """
    u, drift, cov = top.point.u, ~top.problem.noisy, covariance(top)
    errors, extra = np.sqrt(cov.diagonal()), np.zeros_like(cov)
    plausible = 2 * (np.abs(u) + np.abs(top.problem.guess))  # a bar that reaches so far needs no help
    for i in np.flatnonzero(drift & (errors > LOOSE * np.abs(u)) & (top.information.diagonal() > 0)):
        way, beyond = cov[i] / errors[i] * drift, [0 * u]
        for sign in (1, -1):
            walker = copy.copy(top)
            for before, distance in pairwise(STOPS[STOPS * errors[i] <= plausible[i]]):
                trial = walker.tried(walker.point.u + sign * (distance - before) * way, top.point.record)
                if trial is None:
                    break
                walker.point = trial
                if before:  # most walks end at their first step, which need not be exact
                    list(walker.climb(drift & (np.arange(len(u)) != i)))
                if (fall := walker.point.cost - top.point.cost) > 4:
                    break
                beyond.append((walker.point.u - u) * np.sqrt(1 / (2 * max(fall, 2)) - 1 / distance**2))
        farthest = np.array(beyond)[np.abs(beyond)[:, i].argmax()]
        extra += np.outer(farthest, farthest)
    return cov + extra
