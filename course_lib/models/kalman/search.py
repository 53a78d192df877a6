"""From the ridge to the summit of the likelihood, and the standard errors there.

A quasi-Newton search also halts on a saddle, such as a variance near zero that ought to be large, or two
states that start alike. So wherever it halts we measure the curvature, and go on if that shows a way up.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from course_lib.models.kalman.chart import Chart
from course_lib.models.kalman.learning import Iterate
from course_lib.models.kalman.model import Model, Problem, as_roots
from course_lib.models.kalman.score import score
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import reported
from course_lib.numerics.trees import unflatten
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


def strides(problem: Problem) -> Iterator[Iterate]:
    """EM for covariances alone, in long strides (MacKay, 1992). It ends when one fails to climb.

    EM sets a variance to the square of its estimated shocks plus the doubt about them, over their number.
    The doubt holds it back. Here the square is divided by the number of shocks that the data determine.
    """
    model, series, learn, diagonal = problem
    roots = as_roots(model, len(series[0]))
    here = score(roots, series, weights=False)
    for iteration in itertools.count():
        yield Iterate(iteration, model, here.loglik)
        for name in learn:
            G = getattr(roots, f"root_{name}").reshape(getattr(model, name).shape)
            counts = G.T @ here.precisions[name] @ G + 1e-10 * np.eye(
                len(G)
            )  # a noise that is not felt stays
            squares = counts + 2 * G.T @ getattr(here.slopes, name) @ G
            if name in diagonal or len(G) == 1:
                W = G / np.sqrt(counts.diagonal().clip(1e-10))
                C = (W * squares.diagonal()) @ W.T
            else:
                values, axes = np.linalg.eigh(counts)
                W = G @ (axes / np.sqrt(values.clip(1e-10))) @ axes.T
                C = W @ squares @ W.T
            model = model._replace(**{name: (C + C.T) / 2 + 1e-6 * getattr(model, name)})
        before = here
        with contextlib.suppress(ValueError):  # rounding has left a model that the filter refuses
            roots = as_roots(model, len(series[0]))
            here = score(roots, series, weights=False)
        if here.loglik <= before.loglik or here.counted != before.counted:
            return


def climb(problem: Problem, model: Model, max_iter: int, progress: bool) -> Summit:
    """The nearest maximum, unless the steps run out or a variance collapses."""
    chart = Chart(problem, model, hold_basis=False)
    theta = chart.origin
    steps = halts = 0
    while True:
        costs = []
        try:
            path = lbfgs(chart.cost, theta, min(max(max_iter - steps, 0), STAGE))
            for step in reported(path, "Quasi-Newton", show=progress):
                costs.append(step.cost)
                if len(costs) > 2 and costs[-3] - costs[-1] < TOLERANCE:
                    break
            chart = Chart(problem, chart.model(step.params), hold_basis=True)
            lost = chart.collapsed
        except (Diverged, ValueError):  # rounding has left a model that the filter refuses
            lost = True
        steps += len(costs)
        if len(costs) > STAGE and steps < max_iter and not lost:
            theta = chart.origin
            continue
        curvatures, axes = _curvature(chart, progress)
        theta, gain, slope = _way_up(chart, curvatures, axes)
        halts += 1
        level = gain < (TOLERANCE if halts < 5 else 1e-3)  # a flat, bent ridge yields crumbs for ever
        if level or steps >= max_iter or lost:
            return Summit(chart, curvatures, axes, steps, bool(level and slope < 0.1 and not lost))


def _curvature(chart: Chart, progress: bool) -> tuple[Array, Array]:
    """By differences of the gradient. It takes both sides to tell a flat ridge from a gentle curve."""
    slope = chart.cost(chart.origin)[1]
    H = np.zeros((2, len(slope), len(slope)))
    for side, nudge in enumerate((1e-4, -1e-4)):
        for k, axis in enumerate(reported(chart.projector, "Curvature", len(slope), progress)):
            H[side, k] = (chart.cost(chart.origin + nudge * axis)[1] - slope) / nudge
        curvatures, axes = np.linalg.eigh((H + H.mT).sum(axis=0) / (2 + 2 * side))
        if (curvatures > 0.01).all():
            break
    return curvatures, axes


def _way_up(chart: Chart, curvatures: Array, axes: Array) -> tuple[Array, float, float]:
    """The best point among damped Newton steps and along the most convex axis, its gain, and the slope here."""
    cost, gradient = chart.cost(chart.origin)
    newton = -(gradient @ axes / (np.abs(curvatures) + FLAT * 30.0 ** np.arange(6)[:, None])) @ axes.T
    moves = list(newton[-newton @ gradient > TOLERANCE])
    if (curvatures < -FLAT).any():
        moves += [sign * 0.3**k * axes[:, 0] for k in range(-2, 5) for sign in (1, -1)]
    costs = [cost, *(chart.cost(chart.origin + move)[0] for move in moves)]
    return chart.origin + [0.0, *moves][np.argmin(costs)], cost - min(costs), float(np.linalg.norm(gradient))


def standard_errors(summit: Summit) -> Model:
    """Of each entry, by the delta method. It is 0 for a fixed entry, and NaN for one that a flat ridge moves."""
    chart = summit.chart

    def entries(move: Array) -> Array:
        return np.concatenate(chart.model(chart.origin + move), axis=None)

    firm = summit.curvatures > FLAT
    slopes = np.array([entries(axis) - entries(-axis) for axis in summit.axes.T]) / 2  # exact: C is quadratic
    variances = (slopes[firm] ** 2).T @ (1 / summit.curvatures[firm])

    # Within an error of zero, the likelihood of a variance is no parabola: it falls slowly on the upper side.
    # There the error is at least half of the rise that would cost two nats.
    near = chart.origin < 0.02 + 2 * np.sqrt(summit.axes[:, firm] ** 2 @ (1 / summit.curvatures[firm]))
    for block in chart.blocks:
        for k in np.arange(block.place.start, block.place.stop)[np.equal(*block.entries)]:
            if block.Z is None and near[k]:
                move = np.eye(len(firm))[k] * np.sqrt(4 / max(summit.axes[k] ** 2 @ summit.curvatures, 1))
                for _ in range(8):
                    fall = chart.cost(chart.origin + move)[0] + chart.here.loglik
                    if abs(fall - 2) < 0.1:
                        break
                    move *= (2 / np.clip(fall, 1e-3, 1e3)) ** 0.45
                variances = np.maximum(variances, (entries(move) - entries(0 * move)) ** 2 / 4)
    loose = (slopes[~firm] ** 2).sum(axis=0) > FLAT * variances
    errors = np.where(loose, np.nan, np.sqrt(variances))
    return unflatten(errors, chart.centre)
