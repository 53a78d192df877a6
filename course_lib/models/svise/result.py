"""What a fit returns, and how the law that the search chose is measured."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from course_lib.models import dictionary, sde
from course_lib.models.dictionary import Dictionary, Equations
from course_lib.models.svise import doubts
from course_lib.models.svise.descent import Point
from course_lib.models.svise.problem import Problem
from course_lib.models.svise.record import Run, as_input
from course_lib.models.svise.search import Search
from course_lib.numerics.results import quietly, summary, verdict
from course_lib.numerics.self_check import Check
from course_lib.numerics.splines import between
from course_lib.numerics.validate import Array, as_array, as_count, as_ordered_times, as_vector


class State(NamedTuple):
    mean: Array  # (times, d)
    std: Array


class Fit:
    """The equations, the noises and the path as the search sees them. The last state of `train` is `Measured`."""

    converged = False
    loglik = np.nan
    check: Check | None = None
    rivals: tuple[doubts.Rival, ...] = ()
    alike: tuple[sp.Eq, ...] = ()
    centred: "Fit | None" = None  # this fit in x − c, if it was found so; theta multiplies it out

    def __init__(self, problem: Problem, point: Point, message: str) -> None:
        self._problem, self._point = problem, point
        guess, d = point.guess, len(problem.centre)
        self.xi, self.grid = problem.candidates.xi, problem.grid
        self.theta = problem.candidates.theta(guess.law, guess.mu)  # (d, terms)
        self._places = np.eye(self.theta.size)[:, guess.law]  # from the law's coefficients to theta.ravel()
        self.covariance = self._places @ point.covariance @ self._places.T  # of theta.ravel()
        self.D, self.sigma = np.pad(guess.D, (d - len(guess.D), 0)), guess.sigma
        self.cost = point.cost  # with the prices of the terms: compare dictionaries by this
        self.message = message  # what the search has just done, or the verdict

    def spelt(self, xi: Dictionary) -> "Fit":
        """A fit that was found in powers of x − c, multiplied out into the user's terms."""
        if xi == self.xi:
            return self
        same = dict(zip(xi.terms, np.eye(len(xi.terms))))
        spelling = np.array([same[k] if k in same else xi.coefficients(k)[0] for k in self.xi.terms])
        each_row, found = np.kron(np.eye(len(self.D)), spelling).T, copy.copy(self)
        found.xi, found.theta, found.centred = xi, self.theta @ spelling, self
        found.covariance, found._places = each_row @ self.covariance @ each_row.T, each_row @ self._places
        found.rivals = tuple(rival._replace(theta=rival.theta @ spelling) for rival in self.rivals)
        return found

    @property
    def std(self) -> Array:
        """The error bars of theta. A term that was left out has one if a law of nearly the same cost holds it."""
        return np.sqrt(self.covariance.diagonal()).reshape(self.theta.shape)

    @property
    def q_std(self) -> Array:
        """The bars if the path were known, as a q(θ) that is independent of it would have them: far too small."""
        d = len(self.D)
        slopes = np.concatenate(self._point.near.rows[:, :d, 2 * d : -1])  # of the bending
        lengths = np.linalg.norm(slopes, axis=0).clip(1e-150)
        root = self._places / lengths @ np.linalg.pinv(slopes / lengths)
        return np.linalg.norm(root, axis=1).reshape(self.theta.shape)

    @property
    def path(self) -> Array:
        """m and log s as the paper holds them: heights of cubic splines on `grid.intervals` equal intervals."""
        record = self._problem.record
        own = record.times[record.owners == 0] - record.runs[0].shift
        m, s = self.state(np.linspace(own[0], own[-1], self.grid.intervals + 1))
        values = np.pad(np.c_[m, np.log(s)], [(2, 2), (0, 0)], "reflect", reflect_type="odd")
        return values[1:-1] - np.diff(values, 2, axis=0) / 6

    def state(self, t: ArrayLike, run: int = 0) -> State:
        """The mean and standard deviation of x(t), each (len(t), d). NaN in a long gap or outside the record."""
        own, stretches = self._run(run)
        times = as_vector("t", own.clock.read("t", t)) + own.shift
        m, s = np.full((2, len(times), len(self.D)), np.nan)
        for k, read in stretches:
            nearest = np.clip(times, read[0], read[-1])
            if (inside := np.abs(times - nearest) < 1e-6 * self._problem.record.spacing).any():
                m[inside], s[inside] = self._smoothed(nearest[inside], k)
        return State(m, s)

    def _smoothed(self, times: Array, stretch: int) -> tuple[Array, Array]:
        point, d = self._point, len(self.D)
        X = point.near.X[:, d:, :-1]
        s = np.sqrt(np.einsum("nii->ni", point.near.P[:, d:, d:]) + np.vecdot(X @ point.covariance, X))
        return between(self.grid.times, point.guess.m, times), between(self.grid.times, s, times)

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None, *, run: int = 0, u: Any = None) -> State:
        """x at the rising times t, from the end of a run, or from x0 at t[0]. The band allows for doubt about θ and D.

        A measured input needs its future values `u`, as a function of time or a row for each time.
        """
        own, (*_, (k, read)) = self._run(run)
        times = as_ordered_times("t", own.clock.read("t", t))
        if x0 is None and times[0] + own.shift < read[-1]:
            last = read[-1] - own.shift
            raise ValueError(f"t must not come before the last reading, at {last:g}. Use .state, or pass x0.")
        future = own if u is None else own._replace(u=as_input(u, times, slice(None)))

        def forcing(now: Array) -> Array:
            past, coming = own.forcing(now.clip(read[0], read[-1])), future.forcing(now.clip(read[-1]))
            return np.where(now < read[-1], past, coming)

        drift = self._drift(forcing if x0 is None else future.forcing)
        # The coefficients absorb faint noise, so the likeliest D is too small, and often zero.
        ahead = self._likelihood.forecast(times + own.shift, k, x0, drift, wide=True)
        return State(ahead.mean, ahead.std)

    def _run(self, run: int) -> tuple[Run, list[tuple[int, Array]]]:
        """A run, and the number and the times of each of its stretches."""
        record = self._problem.record
        run = as_count("run", run, minimum=0, maximum=len(record.runs) - 1)
        stretches = zip(record.owners[record.fresh], enumerate(record.stretches(record.times)))
        return record.runs[run], [stretch for owner, stretch in stretches if owner == run]

    def _drift(self, forcing: Callable[[Array], Array]) -> Callable[..., Array]:
        """The law, as `sde.fit` takes it."""
        offered, law = self._problem.candidates, self._point.guess.law
        used = offered.used(law)
        forced = offered.xi.inputs or any(term.has(dictionary.TIME) for term in offered.xi.terms)

        def drift(t: Array, x: Array, p: Any) -> Array:
            # Unless it must, it leaves t alone, or the filter would search it for pulses.
            xi = offered.terms.at(x.T, forcing(t) if forced else np.zeros((1, len(x))), used, False)[0]
            return xi.T @ offered.theta(law, p["theta"])[:, used].T

        return drift

    @functools.cached_property
    def _likelihood(self) -> sde.learning.Fit:
        problem, record, guess = self._problem, self._problem.record, self._point.guess
        quiet = np.zeros(len(self.D) - len(guess.D))  # the noise of positions
        with quietly():
            return sde.fit(
                self._drift(record.forcing),
                lambda t, x, p: np.concatenate([quiet, p["L"]]),
                {"theta": guess.mu, "L": guess.D**0.5},
                record.stretches(record.times),
                record.stretches(record.y),
                observe=None
                if np.array_equal(problem.B, np.eye(len(self.D)))
                else lambda x, p: x @ problem.B.T,
                sigma=None if problem.least_sigma.any() else guess.sigma,
                path=record.stretches(between(self.grid.times, guess.m, record.times)),
                progress=False,
            )

    def drift(self, x: ArrayLike, t: ArrayLike | None = None, u: ArrayLike | None = None) -> Array:
        """The fitted f at states (..., d). A forced law needs the times or the inputs too."""
        x = as_array("x", x)
        if x.shape[-1:] != self.D.shape:
            raise ValueError(f"x must have shape (..., {len(self.D)}), got {x.shape}.")
        law = self.centred or self  # multiplied out, its terms are huge and nearly cancel
        t = None if t is None else self._problem.record.runs[0].clock.read("t", t)
        return law.xi.values(x, t, u) @ law.theta.T

    def equations(self) -> Equations:
        """The drift in SymPy, with error bars."""
        law = self.centred or self
        return dictionary.equations(law.xi, law.theta, law.std)

    def __repr__(self) -> str:
        rows = {"D": self.D, "sigma": self.sigma, "cost": self.cost}
        rows |= {f"rival {k}": repr(rival) for k, rival in enumerate(self.rivals[:3], 1)}
        return summary(repr(self.equations()), self.message, rows)


class Measured(Fit):
    """The best law, with its coefficients, noises, bars and bands from the filter's likelihood of every reading."""

    def __init__(self, search: Search) -> None:
        super().__init__(search.problem, search.best, "")
        found, law = self._likelihood, search.best.guess.law
        self.rivals, left_out = doubts.rivals(search)
        self.alike = doubts.alike(search)
        self.theta = search.problem.candidates.theta(law, found.params["theta"])
        own = found.cov[: len(law), : len(law)]
        self.covariance = self._places @ own @ self._places.T + np.diag(left_out)
        self.D[-len(found.params["L"]) :] = found.params["L"] ** 2
        self.sigma, self.loglik, self.check = found.sigma, found.loglik, found.check
        failure = search.failure or ("" if found.converged else found.stopped)
        self.converged = not failure
        close = f", though the data hardly tell it from the similar {self.rivals[0]}" if self.rivals else ""
        stopped = failure or f"the best of {len(search.tried)} laws{close}"
        said = doubts.worded(search, self.rivals, self.alike, self.D)
        self.message = verdict(self.converged, stopped, found.check.message, *said)

    def _smoothed(self, times: Array, stretch: int) -> tuple[Array, Array]:
        found = self._likelihood.state(times, stretch)
        return found.mean, found.std
