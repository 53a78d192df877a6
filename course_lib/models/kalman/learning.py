"""Expectation-maximisation for the linear Gaussian state-space model (lesson 08)."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman.model import Model, Roots, as_roots, root_of
from course_lib.models.kalman.passes import backward, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import copy, regress, roots_of, squares
from course_lib.numerics.validate import Array

NOISE_OF = {"A": "Q", "B": "R", "m0": "P0"}  # the model is three regressions, y = W u + N(0, noise)


class Iterate(NamedTuple):
    """The model after `iteration` steps of EM, and its log-likelihood."""

    iteration: int
    model: Model
    loglik: float

    @property
    def cost(self) -> float:
        return -self.loglik


class Filtered:
    """Every sequence after its forward pass: ready for the smoother, or else for the `score`."""

    def __init__(self, roots: Roots, series: list[Array], smoothing: bool = False) -> None:
        self.roots = roots
        self.trails = [forward(roots, x, smoothing, gains=not smoothing) for x in series]
        self.loglik = sum(trail.loglik for trail in self.trails)
        self.counted = sum(trail.counted for trail in self.trails)  # fewer once a variance has collapsed


@dataclass
class Problem:
    """What to learn, from which data. A variance that is zero in the guess stays zero."""

    guess: Model
    series: list[Array]
    learn: set[str]
    diagonal: set[str]
    last: tuple[Model, bool, Filtered] | None = None  # a search starts where EM's last pass ended

    def filtered(self, model: Model, smoothing: bool = False) -> Filtered:
        if not (self.last and self.last[0] is model and self.last[1] == smoothing):
            roots = as_roots(model, *map(len, self.series))
            self.last = model, smoothing, Filtered(roots, self.series, smoothing)
        return self.last[2]

    @cached_property
    def spans(self) -> dict[str, Array]:
        """For each covariance that matters, columns that span the directions in which the guess has variance."""
        names = [noise for weight, noise in NOISE_OF.items() if self.learn & {weight, noise}]
        roots = {name: root_of(name, getattr(self.guess, name)) for name in names}
        return {name: root[:, root.any(axis=0)] for name, root in roots.items()}

    @cached_property
    def roughness(self) -> Array:
        """The mean square of each sensor's change from one reading to the next."""
        changes = [np.diff(x[~np.isnan(x)]) for x in np.concatenate(self.series).T]
        return np.array([change @ change / max(len(change), 1) for change in changes])

    @cached_property
    def patterns(self) -> list[list[tuple[Any, Any, Array]]]:
        """Each sequence's rows, grouped by the sensors that they hold: (sensors, rows, readings)."""
        return [list(_by_sensors(x)) for x in self.series]


def _by_sensors(x: Array) -> Iterator[tuple[Any, Any, Array]]:
    seen = ~np.isnan(x)
    order = np.lexsort(seen.T)
    changes = np.flatnonzero(np.diff(seen[order], axis=0).any(axis=1)) + 1
    for rows in np.split(order, changes):
        if len(sensors := np.flatnonzero(seen[rows[0]])):
            yield sensors, rows if len(changes) else slice(None), np.nan_to_num(x[rows])


def iterates(
    problem: Problem, step: Callable[[Problem, Model, Filtered], Model], start: Model | None = None
) -> Iterator[Iterate]:
    """Yield the start or the guess, then the model after each step. It ends only when a step fails to climb."""
    model = start or problem.guess
    here = problem.filtered(model, smoothing=step is em_step)
    for iteration in itertools.count():
        yield Iterate(iteration, model, here.loglik)
        model = step(problem, model, here)
        for name in problem.diagonal:
            model = model._replace(**{name: np.diag(getattr(model, name).diagonal())})
        before = here
        try:
            here = problem.filtered(model, smoothing=step is em_step)
        except ValueError:  # rounding has left a model that the filter refuses
            return
        if before.loglik - here.loglik > 1e-7 + 1e-13 * abs(here.loglik) or here.counted != before.counted:
            return


@np.errstate(all="ignore")
def em_step(problem: Problem, model: Model, here: Filtered) -> Model:
    """Regress the first state on the constant 1, each state on the one before, and each reading on its state.

    Each regresses the *residual* of the current model, which keeps small noise accurate beside a large signal.
    """
    A, B, _, R, m0, _ = model
    moments: dict[str, Any] = dict.fromkeys(NOISE_OF, 0.0)
    for trail, patterns in zip(here.trails, problem.patterns):
        m, P, lags = backward(trail, lags=True)
        moments["m0"] += _moments(m0[:, None], np.ones((1, 1)), m[:1], P[:0], P[:0], P[:1])
        if problem.learn & {"A", "Q"}:
            moments["A"] += _moments(A, m[:-1], m[1:], P[:-1], lags, P[1:])
        for sensors, rows, x in patterns:
            # A missing reading is one more hidden variable. Its noise is a regression on the others', given by R.
            fill, rest = regress(R, sensors)
            moments["B"] += _moments(fill @ B, m[rows], x @ fill.T, P[rows], P[:0], len(x) * rest[None])
    new = {}
    for name, noise in NOISE_OF.items():
        if problem.learn & {name, noise}:
            W, C = getattr(model, name), getattr(model, noise)
            best, new[noise] = _refit(W.reshape(len(W), -1), C, moments[name], name in problem.learn)
            new[name] = best.reshape(W.shape)
    return model._replace(**{name: new[name] for name in problem.learn})


@kernel
def _sum(stack: Array, rows: int, columns: int) -> Array:
    """The sum of a stack of matrices, or of none, as one product."""
    return (np.ones(len(stack)) @ stack.reshape(len(stack), rows * columns)).reshape(rows, columns)


@kernel
def _moments(W: Array, u: Array, y: Array, covs_u: Array, covs_yu: Array, covs_y: Array) -> Array:
    """Σ E[z zᵀ] for z = (u, y − W u, 1), from the means of u and y in each row, and any covariances."""
    size, n = W.shape
    r = (y.ravel() - (u @ W.T).ravel()).reshape(y.shape)  # flat is quicker
    cov_u, cov_yu, cov_y = _sum(covs_u, n, n), _sum(covs_yu, size, n), _sum(covs_y, size, size)
    cov_ru = cov_yu - W @ cov_u
    total = np.zeros((n + size + 1, n + size + 1))
    copy(u.T @ u + cov_u, total[:n, :n])
    copy(r.T @ u + cov_ru, total[n:-1, :n])
    copy(total[n:-1, :n].T, total[:n, n:-1])
    copy(r.T @ r + cov_y - cov_ru @ W.T - W @ cov_yu.T, total[n:-1, n:-1])
    total[-1, -1] = len(u)
    return total


@kernel
def _refit(W: Array, noise: Array, moments: Array, learn_W: bool) -> tuple[Array, Array]:
    """The best W and noise in y = W u + N(0, noise)."""
    size, n = W.shape
    # Residuals lie where the old noise has variance. This projection clears away the rounding elsewhere.
    support = regress(noise, np.arange(size))[0]
    correction, rest = regress(moments / moments[-1, -1], np.arange(n if learn_W else 0))
    root = support @ roots_of(rest[n:-1, n:-1].copy().reshape(1, size, size))[0][0]
    return W + support @ correction[n:-1, :n].copy(), squares(root.reshape(1, size, size))[0]
