"""From the ridge to the summit of the likelihood, and the standard errors there.

A quasi-Newton search also halts on a saddle, such as a variance near zero that ought to be large, or two
states that start alike. So wherever it halts we measure the curvature, and go on if that shows a way up.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman.learning import NOISE_OF, Filtered, Problem, em_step, iterates
from course_lib.models.kalman.model import Model, Roots, root_of
from course_lib.models.kalman.passes import backward, forward
from course_lib.models.kalman.score import score
from course_lib.numerics.aliases import DECISIVE, sparse_gaps
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import final, reported
from course_lib.numerics.trees import flatten, unflatten
from course_lib.numerics.validate import Array

TOLERANCE = 1e-6  # nats: a summit is where no step gains more
STAGE = 100  # steps on one chart
FLAT = 1e-6  # a curvature below this, in a chart's units, is none
SPECK = 1e-8  # of a standard error, left in a variance so that it is not mistaken for an exact zero
SHARPEST = 1e17  # a reading predicted this many times better than by the last one has lost its variance


def _starts(problem: Problem, model: Model) -> Iterator[Model]:
    """The model; and if its B or R is far from the data's size, a copy in which each sensor has that size.

    With a B that is tiny beside the noise, EM is flat, and a search gives the state some false job.
    """
    yield model
    if not problem.learn & {"A", "B"} or not problem.roughness.any():
        return
    _, B, Q, R, _, _ = model
    span = root_of("R", problem.guess.R) / _sizes(problem.guess.R)[:, None]
    free = (problem.roughness > 0) & ((span @ np.linalg.pinv(span)).diagonal() > 1 - 1e-9)  # none is exact
    signal = B @ (Q.mean(axis=0) if Q.ndim == 3 else Q) @ B.T
    b, r = (np.where(free, np.sqrt(problem.roughness / 4) / _sizes(C), 1.0) for C in (signal, R))
    b, r = (scale if name in problem.learn else np.ones(len(R)) for name, scale in (("B", b), ("R", r)))
    if np.abs(np.log10([b, r])).max() > 1:
        yield model._replace(B=B * b[:, None], R=R * np.outer(r, r))


def stride(problem: Problem, model: Model, here: Filtered) -> Model:
    """A round of EM for covariances alone, made longer (MacKay, 1992).

    EM sets a variance to the square of its estimated shocks plus the doubt about them, over their number.
    The doubt holds it back. Here the square is divided by the number of shocks that the data determine.
    """
    slopes, precisions = score(here, weights=False)
    changes = {}
    for name in problem.learn:
        old = getattr(model, name)
        U, spreads = _noise_units(problem, name, old, precisions[name])
        root = U * spreads
        new = root @ (np.eye(len(spreads)) + 2 * U.T @ getattr(slopes, name) @ U) @ root.T
        changes[name] = (new + new.T) / 2 + 1e-6 * old
    return model._replace(**changes)


def _noise_units(problem: Problem, name: str, C: Array, precision: Array) -> tuple[Array, Array]:
    """U, whose columns are standard errors that span the guess's noise, and the spread of C along each."""
    G = problem.spans[name]
    felt = G.T.dot(precision).dot(G)
    if name in problem.diagonal or len(felt) <= 1:
        U = G / _sizes(felt)
        rows = np.abs(U).argmax(axis=0)
        return U, np.sqrt(C.diagonal()[rows]) / np.abs(U[rows].diagonal())
    U = G @ _whitener(felt)
    sizes = _sizes(U @ U.T)
    back = np.linalg.pinv(U / sizes[:, None]) / sizes
    variances, axes = np.linalg.eigh(back @ C @ back.T)
    return U @ axes[:, ::-1], np.sqrt(variances[::-1].clip(0))


def _sizes(M: Array) -> Array:
    return np.sqrt([variance if variance > 0 else 1.0 for variance in M.diagonal().tolist()])


def _whitener(M: Array) -> Array:
    """U with Uᵀ M U = I, as far as M is not singular."""
    sizes = _sizes(M)
    values, axes = np.linalg.eigh(M / np.outer(sizes, sizes))
    return axes / np.sqrt(np.where(values > 1e-13, values, 1.0)) / sizes[:, None]


class Chart:
    """Coordinates θ for the models around a `centre`, in which a step of 1 is roughly a standard error.

    Each of EM's regressions, y = W u + N(0, C), gets W = W₀ + U X Z and √C = √C₀ + U L, and θ lists the entries
    of X and of the triangle L. U and Z absorb the units. A variance that is best at zero is an ordinary summit.

    A change of the state's basis alters nothing but the meaning of a fixed prior. With few sequences, a search
    would in the end use it to fit the first readings exactly, at an infinite likelihood. `hold_basis` forbids it.
    """

    def __init__(self, problem: Problem, centre: Model, hold_basis: bool) -> None:
        self.problem = problem
        self.centre = centre
        self.here = problem.filtered(centre)
        self.weights = bool(problem.learn & {"A", "B"})
        self.blocks: dict[str, tuple[Array, Array, slice]] = {}  # a part is start + θ[place] @ basis
        self.specks: dict[str, Array] = {}
        self.spreads: list[float] = []  # for an entry of θ on the diagonal of an L, its distance from zero
        slopes, precisions = score(self.here, self.weights)
        Z = self._state_units() if self.weights else np.ones((1, 1))
        for weight, noise in NOISE_OF.items():
            if problem.learn & {weight, noise}:
                U, spreads = _noise_units(problem, noise, getattr(centre, noise), precisions[noise])
            if noise in problem.learn:
                axes = np.eye(len(U))
                free = [(i, j) for i in range(len(spreads)) for j in range(i + 1)]
                free = [(i, j) for i, j in free if i == j or noise not in problem.diagonal]
                self._add(noise, (U * spreads).dot(axes[: len(spreads)]), U, axes, free)
                self.specks[noise] = SPECK * U.dot(U.T)
                self.spreads += [spreads[i] if i == j else np.inf for i, j in free]
            if weight in problem.learn:
                U = U if U.size else _whitener(precisions[noise])  # no noise pins nothing down
                right = np.ones((1, 1)) if weight == "m0" else Z
                self._add(weight, getattr(centre, weight), U, right, list(np.ndindex(U.shape[1], len(right))))
                self.spreads += [np.inf] * U.shape[1] * len(right)
        self.origin = np.zeros(len(self.spreads))
        self.projector = np.eye(len(self.origin))
        hold_basis &= self.weights and "P0" not in problem.learn and centre.A.ndim == centre.Q.ndim == 2
        if hold_basis and len(problem.series) <= len(Z):
            turns = self._changes_of_basis(Z)
            self.projector -= turns @ turns.T
        self.gradient = self._pulled_back(slopes, self._parts(self.origin))
        self.collapsed = precisions["R"].diagonal().dot(problem.roughness) > SHARPEST / 10

    def model(self, theta: Array) -> Model:
        parts = self._parts(theta)
        noises = {name: parts[name].dot(parts[name].T) + speck for name, speck in self.specks.items()}
        return self.centre._replace(**parts | noises)

    def cost(self, theta: Array, gradient: bool = True) -> tuple[float, Array]:
        """−log p and its gradient. The cost is infinite where the filter fails or a reading loses its density."""
        if not np.count_nonzero(theta):
            return -self.here.loglik, self.gradient
        parts = self._parts(theta)
        roots: Any = map(parts.get, Model._fields, self.here.roots)
        try:
            there = Filtered(Roots(*roots), self.problem.series)
        except ValueError:
            return np.inf, self.origin
        cost = -there.loglik if there.counted == self.here.counted else np.inf
        if not gradient:
            return cost, self.origin
        slopes, precisions = score(there, self.weights)
        sound = precisions["R"].diagonal().dot(self.problem.roughness) < SHARPEST
        return cost if sound else np.inf, self._pulled_back(slopes, parts)

    def tangents(self) -> Model:
        """For each parameter, a stack that says how fast it changes with each entry of θ."""
        stacks = {
            name: np.zeros((len(self.origin), *part.shape)) for name, part in self.centre._asdict().items()
        }
        for name, (start, basis, place) in self.blocks.items():
            moves = basis.reshape(-1, *start.shape)
            stacks[name][place] = moves @ start.T + start @ moves.mT if name in self.specks else moves
        return Model(**stacks)

    def _add(self, name: str, start: Array, U: Array, Z: Array, free: list[Any]) -> None:
        basis = np.array([U[:, i, None] * Z[j] for i, j in free]).reshape(len(free), start.size)
        self.blocks[name] = start, basis, slice(len(self.spreads), len(self.spreads) + len(free))

    def _parts(self, theta: Array) -> dict[str, Array]:
        """The learnt weights, and a root of each learnt covariance."""
        blocks = self.blocks.items()
        return {
            name: start + theta[at].dot(basis).reshape(start.shape) for name, (start, basis, at) in blocks
        }

    def _pulled_back(self, slopes: Model, parts: dict[str, Array]) -> Array:
        gradient = np.empty(len(self.origin))
        for name, (_, basis, place) in self.blocks.items():
            slope = getattr(slopes, name)
            slope = slope.dot(2 * parts[name]) if name in self.specks else slope
            gradient[place] = basis.dot(slope.ravel())
        return -self.projector.dot(gradient)

    def _state_units(self) -> Array:
        """Z, which gives the smoothed states a mean square of one in every direction."""
        series = self.problem.series
        beliefs = [backward(forward(self.here.roots, x, smoothing=True), lags=False) for x in series]
        total = np.sum([m.T @ m + P.sum(axis=0) for m, P, _ in beliefs], axis=0)
        return _whitener(total / sum(map(len, series))).T

    def _changes_of_basis(self, Z: Array) -> Array:
        """Orthonormal directions in θ that change A, B and Q as s → (I + G) s would, for some small G."""
        A, B, Q = self.centre[:3]
        back = np.linalg.inv(Z)
        sensors = np.linalg.norm(B @ back, axis=1, keepdims=True) + 1e-300
        noise = np.linalg.norm(Z @ Q @ Z.T) + 1e-300

        def unit_free(parts: tuple[Array, ...]) -> Array:
            return flatten([Z @ parts[0] @ back, parts[1] @ back / sensors, Z @ parts[2] @ Z.T / noise])

        Gs = [np.outer(column, row) for column in back.T for row in Z]
        wanted = np.transpose([unit_free((G @ A - A @ G, -B @ G, G @ Q + Q @ G.T)) for G in Gs])
        slopes = np.transpose([unit_free(parts) for parts in zip(*self.tangents())])
        moves = np.linalg.lstsq(slopes, wanted, rcond=1e-9)[0]
        _, misses, mixtures = np.linalg.svd(wanted - slopes @ moves, full_matrices=False)
        turns, sizes, _ = np.linalg.svd(moves @ mixtures[misses < 1e-6].T, full_matrices=False)
        return turns[:, sizes > 1e-6]


class Summit(NamedTuple):
    chart: Chart  # centred on it
    curvatures: Array
    axes: Array
    steps: int
    converged: bool


@np.errstate(all="ignore")  # a start in the wrong units may overflow, and then loses
def highest(problem: Problem, model: Model, max_iter: int, progress: bool) -> Summit:
    """From each of the `_starts`, EM to the ridge and then a climb. The best end wins."""
    worthwhile = 1 + sum(x.size for x in problem.series) / 100  # a smaller gain means that EM is on the ridge
    ends = []
    for start in _starts(problem, model):
        height = -np.inf
        rounds = iterates(problem, em_step if problem.learn & {"A", "B", "m0"} else stride, start)
        for step in reported(islice(rounds, min(max_iter, 100)), "EM", show=progress):
            if step.loglik < height + worthwhile:
                break
            height = step.loglik
        end = climb(problem, step.model, max_iter - step.iteration, progress)
        ends.append(end._replace(steps=step.iteration + end.steps))
    return max(
        ends, key=lambda end: end.chart.here.loglik + end.converged
    )  # a near tie goes to a true summit


def climb(problem: Problem, model: Model, max_iter: int, progress: bool) -> Summit:
    """The nearest maximum, unless the steps run out or a variance collapses."""
    chart = Chart(problem, model, hold_basis=False)
    theta = chart.origin
    steps = halts = 0
    while True:
        taken = 0
        try:
            allowed = min(max(max_iter - steps, 0), STAGE)
            path = lbfgs(chart.cost, theta, allowed, tol=TOLERANCE / 10, scaled=True)
            step = final(reported(path, "Quasi-Newton", show=progress))
            taken = step.iteration + 1
            chart = Chart(problem, chart.model(step.params), hold_basis=True)
            lost = chart.collapsed
        except (Diverged, ValueError):  # rounding has left a model that the filter refuses
            lost = True
        steps += taken
        if taken > STAGE and steps < max_iter and not lost:
            theta = chart.origin
            continue
        curvatures, axes = _curvature(chart, progress)
        theta, gain = _way_up(chart, curvatures, axes)
        halts += 1
        level = gain < (TOLERANCE if halts < 5 else 1e-3)  # a flat, bent ridge yields crumbs for ever
        if level or steps >= max_iter or lost:
            converged = level and np.linalg.norm(chart.gradient) < 0.1 and not lost
            return Summit(chart, curvatures, axes, steps, bool(converged))


def against_twin(problem: Problem, summit: Summit, max_iter: int, progress: bool) -> tuple[Summit, bool]:
    """With sparse readings, the higher of this summit and the one near −A; and whether the data cannot choose."""
    if "A" not in problem.learn or not summit.converged or not len(gaps := sparse_gaps(problem.series)):
        return summit, False
    A, period = summit.chart.centre.A, np.gcd.reduce(gaps)
    if period % 2 == 0 or (
        period > 1 and np.linalg.eigvals(A).imag.any()
    ):  # the data see only A to that power
        return summit, True
    if problem.spans["Q"].shape[1] < len(A):  # part of A is fixed
        return summit, False
    twin = climb(problem, summit.chart.centre._replace(A=-A), max_iter, progress)
    gain = twin.chart.here.loglik - summit.chart.here.loglik
    if not twin.converged or np.allclose(np.poly(twin.chart.centre.A), np.poly(A), atol=0.05):
        return summit, False
    return twin if gain > 0 else summit, bool(abs(gain) < DECISIVE)


def _curvature(chart: Chart, progress: bool) -> tuple[Array, Array]:
    """By differences of the gradient. A vague prior leaves rounding in those, which shows as asymmetry."""

    def measured(nudge: float) -> Array:
        axes = reported(chart.projector, "Curvature", len(chart.origin), progress)
        H = np.array([chart.cost(nudge * axis)[1] - chart.gradient for axis in axes]) / nudge
        return np.where(np.isfinite(H), H, 0.0)

    def asymmetry(H: Array) -> float:
        return np.abs(H - H.T).max()

    H = measured(1e-4)
    if np.linalg.eigvalsh(H + H.T)[0] <= 0.02:  # it takes both sides to tell a flat ridge from a gentle curve
        H = (H + measured(-1e-4)) / 2
    if asymmetry(H) > 0.01:
        H = min(H, (measured(0.1) + measured(-0.1)) / 2, key=asymmetry)
    return np.linalg.eigh((H + H.T) / 2)


def _way_up(chart: Chart, curvatures: Array, axes: Array) -> tuple[Array, float]:
    """The best point among damped Newton steps and along the most convex axis, and its gain."""
    newton = -(chart.gradient @ axes / (np.abs(curvatures) + FLAT * 30.0 ** np.arange(6)[:, None])) @ axes.T
    moves = [chart.origin, *newton[-newton @ chart.gradient > TOLERANCE]]
    if (curvatures < -FLAT).any():
        moves += [sign * 0.3**k * axes[:, 0] for k in range(-2, 5) for sign in (1, -1)]
    costs = [chart.cost(move, gradient=False)[0] for move in moves]
    return moves[np.argmin(costs)], costs[0] - min(costs)


def standard_errors(summit: Summit) -> Model:
    """Of each entry, by the delta method. It is 0 for a fixed entry, and NaN for one that a flat ridge moves."""
    chart, curvatures, axes = summit[:3]
    firm = curvatures > FLAT
    slopes = axes.T @ np.concatenate([stack.reshape(len(axes), -1) for stack in chart.tangents()], axis=1)
    inverse = firm / np.maximum(curvatures, FLAT)
    variances = inverse @ slopes**2

    # Within an error of zero, the likelihood of a variance is no parabola: it falls slowly on the upper side.
    # There the error is at least half of the rise that would cost two nats.
    for k in np.flatnonzero(chart.spreads < 0.02 + 2 * np.sqrt(axes**2 @ inverse)):
        move = np.eye(len(firm))[k] * np.sqrt(4 / max(axes[k] ** 2 @ curvatures, 1))
        power, before, stretch = 2.0, np.nan, 1.0
        for _ in range(8):  # the fall goes as some power of the move, which two tries reveal
            fall = np.clip(chart.cost(move, gradient=False)[0] + chart.here.loglik, 1e-3, 1e3)
            if stretch != 1:
                power = np.clip(np.log(fall / before) / np.log(stretch), 1, 4)
            before, stretch = fall, (2 / fall) ** (1 / power)
            move *= stretch
            if abs(fall - 2) < (0.4 if power != 2 else 0.1):
                break
        rise = flatten(chart.model(move)) - flatten(chart.model(chart.origin))
        variances = np.maximum(variances, rise**2 / 4)
    loose = ~firm @ slopes**2 > FLAT * variances
    return unflatten(np.where(loose, np.nan, np.sqrt(variances)), chart.centre)
