"""From the ridge to the summit of the likelihood, and the standard errors there.

A quasi-Newton search also halts on a saddle, such as a variance near zero that ought to be large, or two
states that start alike. So wherever it halts we measure the curvature, and go on if that shows a way up.
"""

from typing import NamedTuple

import numpy as np

from course_lib.models.kalman.chart import Chart
from course_lib.models.kalman.model import Model, Problem
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import reported
from course_lib.numerics.validate import Array

TOLERANCE = 1e-6  # nats: a summit is where no step gains more
STAGE = 100  # steps on one chart
FLAT = 1e-6  # a curvature below this, in a chart's units, is none


class Summit(NamedTuple):
    chart: Chart  # centred on it
    curvatures: Array
    axes: Array
    steps: int
    converged: bool


def climb(problem: Problem, model: Model, max_iter: int, progress: bool) -> Summit:
    """The nearest maximum, unless the steps run out or a variance collapses."""
    chart = Chart(problem, model, hold_basis=False)
    theta = chart.origin
    steps = halts = 0
    while True:
        costs = []
        try:
            path = lbfgs(chart.cost, theta, np.clip(max_iter - steps, 0, STAGE))
            for step in reported(path, "Quasi-Newton", show=progress):
                costs.append(step.cost)
                if len(costs) > 2 and costs[-3] - costs[-1] < TOLERANCE:
                    break
            chart = Chart(problem, chart.model(step.params), hold_basis=True)
            lost = chart.collapsed
        except (Diverged, ValueError):  # rounding has left a model that the filter refuses
            lost = True
        steps += len(costs)
        theta = chart.origin
        if len(costs) > STAGE and steps < max_iter and not lost:
            continue
        curvatures, axes = np.linalg.eigh(_hessian(chart, progress))
        theta, gain, slope = _way_up(chart, curvatures, axes)
        halts += 1
        level = gain < (TOLERANCE if halts < 5 else 1e-3)  # a flat, bent ridge yields crumbs for ever
        if level or steps >= max_iter or lost:
            return Summit(chart, curvatures, axes, steps, bool(level and slope < 0.1 and not lost))


def _hessian(chart: Chart, progress: bool) -> Array:
    nudges = 1e-4 * chart.projector
    rows = (chart.cost(chart.origin + h)[1] - chart.cost(chart.origin - h)[1] for h in nudges)
    H = np.reshape(list(reported(rows, "Curvature", len(nudges), progress)), nudges.shape) / 2e-4
    return (H + H.T) / 2


def _way_up(chart: Chart, curvatures: Array, axes: Array) -> tuple[Array, float, float]:
    """The best point among damped Newton steps and along the most convex axis, its gain, and the slope here."""
    cost, gradient = chart.cost(chart.origin)
    moves = [
        -axes @ (gradient @ axes / (np.abs(curvatures) + damping)) for damping in FLAT * 30.0 ** np.arange(6)
    ]
    moves = [move for move in moves if -gradient @ move > TOLERANCE]
    if (curvatures < -FLAT).any():
        moves += [sign * 0.3**k * axes[:, 0] for k in range(-2, 5) for sign in (1, -1)]
    costs = [cost, *(chart.cost(chart.origin + move)[0] for move in moves)]
    return chart.origin + [0.0, *moves][np.argmin(costs)], cost - min(costs), float(np.linalg.norm(gradient))


def standard_errors(summit: Summit) -> Model:
    """Of each entry, by the delta method. It is 0 for a fixed entry, and NaN for one that a flat ridge moves."""
    chart = summit.chart

    def entries(move: Array) -> Array:
        return np.concatenate([np.ravel(part) for part in chart.model(chart.origin + move)])

    firm = summit.curvatures > FLAT
    slopes = np.array([entries(axis) - entries(-axis) for axis in summit.axes.T]) / 2  # exact: C is quadratic
    variances = (slopes[firm] ** 2).T @ (1 / summit.curvatures[firm])

    # Within an error of zero, the likelihood of a variance is no parabola: it falls slowly on the upper side.
    # There the error is at least half of the rise that would cost two nats.
    near = chart.origin < 0.02 + 2 * np.sqrt(summit.axes[:, firm] ** 2 @ (1 / summit.curvatures[firm]))
    for block in chart.blocks:
        for k in np.arange(block.place.start, block.place.stop)[np.equal(*block.entries)]:
            if block.Z is None and near[k]:
                move = np.eye(len(firm))[k]
                for _ in range(8):
                    fall = chart.cost(chart.origin + move)[0] + chart.here.loglik
                    if abs(fall - 2) < 0.1:
                        break
                    move *= (2 / np.clip(fall, 1e-3, 1e3)) ** 0.4
                variances = np.maximum(variances, (entries(move) - entries(0 * move)) ** 2 / 4)
    loose = (slopes[~firm] ** 2).sum(axis=0) > FLAT * variances
    errors = np.where(loose, np.nan, np.sqrt(variances))
    parts = np.split(errors, np.cumsum([part.size for part in chart.centre])[:-1])
    return Model(*(part.reshape(like.shape) for part, like in zip(parts, chart.centre)))
