"""What a fit returns, and how the law that the search chose is measured."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from course_lib.models import dictionary, sde
from course_lib.models.dictionary import Dictionary, Equations
from course_lib.models.extended_filter import extended_filter
from course_lib.models.svise import doubts
from course_lib.models.svise.descent import Point
from course_lib.models.svise.problem import Grid, Problem
from course_lib.models.svise.record import as_input
from course_lib.models.svise.search import Search
from course_lib.numerics.results import quietly, summary, verdict
from course_lib.numerics.self_check import Check
from course_lib.numerics.validate import Array, as_array, as_count, as_ordered_times, as_vector


class State(NamedTuple):
    mean: Array  # (times, d)
    std: Array


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The equations, the noises and the path, and how far to believe them."""

    xi: Dictionary
    theta: Array  # (d, terms), zero where the law has no term
    covariance: Array  # of theta.ravel(), allowing for the uncertainty of the path
    q_covariance: (
        Array  # the same if the path were known, as a q(θ) that is independent of the path would have it
    )
    D: Array  # (d,)
    sigma: Array  # (sensors,)
    cost: float  # of the law in the search, with the prices of its terms: compare dictionaries by this
    message: str  # what the search has just done, or the verdict
    _problem: Problem
    _point: Point
    _smoothed: Callable[[Array, int], Any]  # at times of the common clock, in one stretch
    converged: bool = False
    loglik: float = np.nan  # from here on, only the last state of `train` has them
    check: Check | None = None
    rivals: tuple[doubts.Rival, ...] = ()
    alike: tuple[sp.Eq, ...] = ()
    centred: "Fit | None" = None  # this fit in x − c, if it was found so; theta multiplies it out

    @property
    def std(self) -> Array:
        """The error bars of theta. A term that was left out has one if a law of nearly the same cost holds it."""
        return np.sqrt(self.covariance.diagonal()).reshape(self.theta.shape)

    @property
    def q_std(self) -> Array:
        """The bars if the path were known, which are far too small."""
        return np.sqrt(self.q_covariance.diagonal()).reshape(self.theta.shape)

    @property
    def grid(self) -> Grid:
        return self._problem.grid

    @property
    def path(self) -> Array:
        """m and log s as the paper holds them: heights of cubic splines on `grid.intervals` equal intervals."""
        own = [stretch.t for stretch in self._problem.record.stretches if stretch.run == 0]
        m, s = self.state(np.linspace(own[0][0], own[-1][-1], self.grid.intervals + 1))
        values = np.pad(np.c_[m, np.log(s)], [(2, 2), (0, 0)], "reflect", reflect_type="odd")
        return values[1:-1] - np.diff(values, 2, axis=0) / 6

    def state(self, t: ArrayLike, run: int = 0) -> State:
        """The mean and standard deviation of x(t), each (len(t), d). NaN in a long gap or outside the record."""
        record = self._problem.record
        times = as_vector("t", record.clocks[self._run(run)].read("t", t))
        m, s = np.full((2, len(times), len(self.D)), np.nan)
        for k, stretch in enumerate(record.stretches):
            nearest = np.clip(times, stretch.t[0], stretch.t[-1])
            inside = np.abs(times - nearest) < 1e-6 * record.spacing
            if stretch.run == run and inside.any():
                found = self._smoothed(nearest[inside] - stretch.t[0] + stretch.start, k)
                m[inside], s[inside] = found.mean, found.std
        return State(m, s)

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None, *, run: int = 0, u: Any = None) -> State:
        """x at the rising times t, from the end of a run, or from x0 at t[0]. The band allows for doubt about θ.

        A measured input needs its future values `u`, as a function of time or a row for each time.
        """
        if self.centred:
            return self.centred.forecast(t, x0, run=run, u=u)
        record, d, law = self._problem.record, len(self.D), list(self._point.guess.law)
        times = as_ordered_times("t", record.clocks[self._run(run)].read("t", t))
        inputs = record.inputs[run] if u is None else as_input(u, times, slice(None))
        # The coefficients join the state, as coordinates that never move.
        slopes, P = np.zeros((d, len(law))), np.zeros((d, d))
        if x0 is None:
            last = [stretch for stretch in record.stretches if stretch.run == run][-1]
            node = np.searchsorted(self.grid.times, last.times[-1] + record.spacing / 2) - 1
            slopes, P = self._point.near.X[node, :, :-1], self._point.near.P[node]
            t0, x0 = last.t[-1], self.state(last.t[-1:], run).mean[0]
            if times[0] < t0:
                raise ValueError(
                    f"t must not come before the last reading, at {t0:g}. Use .state, or pass x0."
                )
        else:
            t0, x0 = times[0], as_vector("x0", x0, d)
        response = np.r_[slopes, np.eye(len(law))]
        P0 = response @ self.covariance[np.ix_(law, law)] @ response.T + np.pad(P, (0, len(law)))
        offered = self._problem.candidates

        def drift(time: float, z: Array) -> Array:
            now = np.full(len(z), time)
            forcing = np.vstack([now, inputs(now).T]) if inputs else now[None]
            return np.pad(offered.drift(tuple(law), z[:, d:], z[:, :d], forcing), [(0, 0), (0, len(law))])

        L, unseen = np.diag(np.pad(self.D**0.5, (0, len(law)))), np.full(len(times), np.nan)
        z0 = np.r_[x0, self.theta.flat[law]]
        ahead = extended_filter(drift, L, 1.0, z0, P0, times, unseen, observe=lambda z: z[:, :1], t0=t0)
        return State(ahead.means[:, :d], np.sqrt(np.einsum("nii->ni", ahead.covs)[:, :d].clip(0)))

    def _run(self, run: int) -> int:
        return as_count("run", run, minimum=0, maximum=len(self._problem.record.clocks) - 1)

    def drift(self, x: ArrayLike, t: ArrayLike | None = None, u: ArrayLike | None = None) -> Array:
        """The fitted f at states (..., d). A forced law needs the times or the inputs too."""
        x = as_array("x", x)
        if x.shape[-1:] != self.D.shape:
            raise ValueError(f"x must have shape (..., {len(self.D)}), got {x.shape}.")
        law = self.centred or self  # multiplied out, its terms are huge and nearly cancel
        return (
            law.xi.values(x, None if t is None else self._problem.record.clocks[0].read("t", t), u)
            @ law.theta.T
        )

    def equations(self) -> Equations:
        """The drift in SymPy, with error bars."""
        law = self.centred or self
        return dictionary.equations(law.xi, law.theta, law.std)

    def __repr__(self) -> str:
        rows = {"D": self.D, "sigma": self.sigma, "cost": self.cost}
        rows |= {f"rival {k}": repr(rival) for k, rival in enumerate(self.rivals[:3], 1)}
        return summary(repr(self.equations()), self.message, rows)


def glimpse(problem: Problem, point: Point, message: str) -> Fit:
    """The search's own view of a point."""
    offered, guess, near, d = problem.candidates, point.guess, point.near, len(problem.centre)
    slopes = np.concatenate(near.chain.links[..., 2 * d : -1])  # of the bending, in the coefficients
    scales = np.outer(*2 * [np.linalg.norm(slopes, axis=0).clip(1e-150)])

    def smoothed(times: Array, _: int) -> State:
        X = near.X[..., :-1]
        s = np.sqrt(np.einsum("nii->ni", near.P) + np.vecdot(X @ point.covariance, X))
        return State(problem.grid.between(guess.m, times), problem.grid.between(s, times))

    return Fit(
        xi=offered.xi,
        theta=offered.theta(guess.law, guess.mu),
        covariance=offered.covariance(guess.law, point.covariance),
        q_covariance=offered.covariance(guess.law, np.linalg.pinv(slopes.T @ slopes / scales) / scales),
        D=np.pad(guess.D, (d - len(guess.D), 0)),
        sigma=guess.sigma,
        cost=point.cost,
        message=message,
        _problem=problem,
        _point=point,
        _smoothed=smoothed,
    )


def measured(search: Search) -> Fit:
    """The best law with its coefficients, noises, bars and bands from the filter's likelihood of every reading."""
    problem, guess = search.problem, search.best.guess
    offered, record, law = problem.candidates, problem.record, guess.law
    quiet = np.zeros(len(problem.centre) - len(guess.D))  # the noise of positions
    forced = offered.xi.inputs or any(term.has(dictionary.TIME) for term in offered.xi.terms)

    def drift(t: Array, x: Array, p: Any) -> Array:
        return offered.drift(law, p.get("theta", 0), x, record.forcing(t) if forced else t[None])

    with quietly():
        found = sde.fit(
            drift,
            lambda t, x, p: np.concatenate([quiet, p["L"]]),
            ({"theta": guess.mu} if law else {}) | {"L": guess.D**0.5},
            [stretch.times for stretch in record.stretches],
            [stretch.y for stretch in record.stretches],
            observe=lambda x, p: x @ problem.B.T,
            sigma=guess.sigma if problem.least_sigma is None else None,
            path=[problem.grid.between(guess.m, stretch.times) for stretch in record.stretches],
            max_iter=search.max_steps,
            progress=False,
        )
    D = np.r_[quiet, found.params["L"] ** 2]
    rivals, alike = doubts.rivals(search), doubts.alike(search)
    failure = search.failure or ("" if found.converged else found.stopped)
    close = f", though the data hardly tell it from the similar {rivals[0]}" if rivals else ""
    stopped = failure or f"the best of {len(search.tried)} laws{close}"
    message = verdict(not failure, stopped, found.check.message, *doubts.worded(search, rivals, alike, D))
    return dataclasses.replace(
        glimpse(problem, search.best, message),
        theta=offered.theta(law, found.params.get("theta", ())),
        covariance=offered.covariance(law, found.cov[: len(law), : len(law)])
        + np.diag(doubts.left_out(search)),
        D=D,
        sigma=found.sigma,
        _smoothed=found.state,
        converged=not failure,
        loglik=found.loglik,
        check=found.check,
        rivals=tuple(rivals),
        alike=tuple(alike),
    )
