"""Maximum likelihood for any SDE, by a Gaussian filter (lesson 12)."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.extended_filter import sweeps
from course_lib.models.extended_filter.gaps import AVERAGED
from course_lib.models.linear_sde import Moments
from course_lib.models.sde import bars
from course_lib.models.sde.ensemble import correct
from course_lib.models.sde.problem import Function, Problem, as_runs
from course_lib.models.sde.scoring import Search
from course_lib.numerics.labels import by_name, columns_of
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, as_count, as_positive, as_vector

LOST = 5.0  # nats, by which extra noise betters a right model less than once in a thousand times


def fit(
    drift: Function,
    diffusion: Function,
    guess: Mapping[str, ArrayLike],
    t: Any,
    y: Any,
    *,
    x0: ArrayLike | None = None,
    observe: Function | None = None,
    sigma: ArrayLike | None = None,
    path: Any = None,
    max_iter: int = 100,
    tolerance: float = 2e-4,
    progress: bool = True,
) -> "Fit":
    """Fit dx = drift(t, x, p) dt + diffusion(t, x, p) dβ to readings y = observe(x, p) + N(0, sigma²).

    The functions get x of shape (n, d), t of shape (n,), and a dict p of numbers or arrays like `guess`.
    `diffusion` returns the noise scale L: a number, (d,) or (n, d) for a diagonal, or (d, m) or (n, d, m).
    Without `observe`, y is the state; with it, x0 is a rough first state. Without `sigma`, it is learned.
    NaN is missing, and several runs are lists of t and of y. `path` holds rough states to start from.
    The search ends with `tolerance` nats left to gain: by default, 0.02 standard errors from the top.
    """
    functions = {"drift": drift, "diffusion": diffusion, "observe": observe}
    sigma, x0 = (by_name(given, columns_of(y)) for given in (sigma, x0))
    problem = Problem(functions, guess, as_runs(t, y, x0, path, observe is not None), sigma)
    search = Search(problem, as_count("max_iter", max_iter, minimum=0), as_positive("tolerance", tolerance))
    for _ in reported(search.steps(warm=path is not None), "Fitting", show=progress):
        pass
    return concluded(Fit(search))


class Fit:
    """`params` and `std_errors` are shaped like the guess. `cov` is of its entries, then of a learned `sigma`.

    `loglik` is given the first readings of each run, about d of them, which are spent on finding its start.
    """

    def __init__(self, search: Search) -> None:
        problem, point, self._search = search.problem, search.point, search
        self.params = problem.named(problem.values(point.u))
        self.sigma = np.sqrt(problem.R(point.u).diagonal())
        self.loglik = -point.cost
        self.converged, self.stopped = search.converged, search.stopped
        try:
            sweeps.require_finite(point.linear)
        except Diverged as error:
            self.converged, self.stopped = False, str(error)[:-1].replace("The", "the", 1)

        errors, sharpness = np.sqrt([bars.covariance(search).diagonal(), search.information.diagonal()])
        names = np.array(problem.names, dtype=object)
        self._told = (sharpness > 0) & ~bars.ledges(search)
        idle = names[~self._told].tolist()
        limit = bars.ENTANGLED * np.where(problem.guess == 0, 30, 1)  # a term thought absent may simply be so
        alike = names[(errors * sharpness > limit) & (errors > np.abs(point.u))].tolist()
        self.confounded = alike + idle
        self.check = _checked(search)
        lost = point.cost - search.loosest
        doubts = {
            f"The data cannot tell apart {', '.join(alike)}: other values fit as well. Fix one.": alike,
            f"The data cannot tell {', '.join(idle)}: other values fit as well, perhaps from another start.": idle,
            f"With extra noise in the state, the likelihood was {lost:.0f} nats higher. So this is a false summit, "
            "or the model lacks a noise. Try another guess.": lost > LOST and self.check.passed,
        }
        held = [doubt for doubt, holds in doubts.items() if holds]
        self.message = verdict(self.converged, self.stopped, *held, self.check.message)

    @functools.cached_property
    def _wary(self) -> tuple[Search, Array]:
        return bars.wary(self._search)

    @property
    def _wary_cov(self) -> Array:
        wary, best = self._wary
        return bars.of_values(wary.problem, best, bars.covariance(wary), self._search.point.u)

    @functools.cached_property
    def cov(self) -> Array:
        """The inverse of the curvature at the wary noises, stretched where the likelihood is no parabola."""
        return bars.stretched(self._search, self._wary_cov)

    @property
    def std_errors(self) -> dict[str, Any]:
        return self._search.problem.named(np.where(self._told, np.sqrt(self.cov.diagonal()), np.inf))

    @property
    def sigma_error(self) -> Array:
        if self._search.problem.sigma is not None:
            return 0 * self.sigma
        return np.sqrt(self._wary_cov.diagonal()[-len(self.sigma) :])

    def __repr__(self) -> str:
        rows: dict[str, Any] = {str(k): (value, self.std_errors[k]) for k, value in self.params.items()}
        rows["sigma of y"] = (self.sigma, self.sigma_error) if self.sigma_error.any() else self.sigma
        return summary("SDE by maximum likelihood", self.message, rows | {"loglik": self.loglik})

    def state(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at the times t, given all of a run's readings. Its spread includes the parameters' doubt."""
        return self._beliefs(t, run, smoothing=True)

    def forecast(
        self, t: ArrayLike, run: int = 0, x0: Any = None, drift: Function | None = None, wide: bool = False
    ) -> Moments:
        """The state at each time t, given the readings up to then; or, with x0, given only x(t[0]) = x0.

        Another `drift` of the same parameters, such as one with a new force in future, replaces the fitted one.
        A noise that a long record cannot tell from zero is taken to be a little more; if `wide`, as in the bars.
        """
        return self._beliefs(t, run, False, x0, drift, wide)

    def _beliefs(
        self, t: ArrayLike, run: int, smoothing: bool, x0: Any = None, drift: Any = None, wide: bool = False
    ) -> Moments:
        """The beliefs, widened by their slopes in the parameters."""
        problem = self._search.problem
        # On a long record that shows no process noise, the wary noises would make a forecast twice too wide.
        wary, best = self._wary if wide or bars.is_short(self._search) else bars.lifted(self._search)
        u, whole, (start, after), linear, _, _ = wary.point
        clock = problem.clocks[as_count("run", run, minimum=0, maximum=len(problem.clocks) - 1)]
        at, rows = as_vector("t", clock.read("t", t)), whole.rows_of_run(run)
        record = whole.part(rows, whole.prior.rows([run]))
        guide = sweeps.Guide(start.rows([run]), after.rows(rows))
        if x0 is not None:
            known = Moments(as_vector("x0", x0, len(whole.size))[None], 0 * whole.prior.covs[:1])
            record = whole.part(slice(1), known)._replace(t=at[:1], y=np.nan * whole.y[:1], gap=0.0)
            guide = sweeps.Guide(known, known)
        times, asked = np.unique(np.r_[record.t[-1], at], return_inverse=True)

        def beliefs(u: Array) -> Moments:
            system = problem.system(u, drift)._replace(stops=None)  # there may be pulses beyond the record
            return sweeps.beliefs(system, AVERAGED, record, guide, times)[smoothing]

        found = beliefs(u)
        slopes = np.zeros((*found.means.shape, len(u)))
        for i in np.flatnonzero(~problem.noisy & (wary.information.diagonal() > 0)):
            nudged = u + wary.nudges[i] * (np.arange(len(u)) == i)
            slopes[..., i] = (beliefs(nudged).means - found.means) / wary.nudges[i]
        ahead, dt = slice(asked[0], None), whole.gap / (4 * linear.steps)
        correct(problem.system(u, drift), times[ahead], found.rows(ahead), whole.size, dt)
        cov = bars.covariance(wary, 1e-2) + np.outer(best - u, best - u)
        return Moments(found.means, found.covs + slopes @ cov @ slopes.mT).rows(asked[1:])


def _checked(search: Search) -> Check:
    problem, (u, record, _, linear, counted, _) = search.problem, search.point
    z = np.full(record.y.shape, np.nan)
    z[search.counted] = counted
    check = check_errors(*(np.split(rows, record.first[1:]) for rows in (z, linear.predicted.means)))
    if problem.sigma is None and (u < 2 * problem.least)[problem.count :].all() and check.size.max() < 0.5:
        return check._replace(message="")  # the model meets the readings, and its errors are only rounding
    squares = np.nan_to_num(z * z).max(axis=1)
    if squares.max() > max(25, 0.15 * np.nansum(z * z)):
        outlier = (
            f"The reading at t = {record.t[squares.argmax()]:.6g} misses its prediction by "
            f"{squares.max() ** 0.5:.2g} standard deviations, and sways the fit. It is an outlier, or the state "
            "could go two ways in the gap before it. Drop it, or start a new run there."
        )
        return check._replace(message=f"{outlier} {check.message}".strip())
    return check
