"""Maximum likelihood for any SDE, by a Gaussian filter (lesson 12)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.extended_filter import System, sweeps, track
from course_lib.models.extended_filter.gaps import Method
from course_lib.models.linear_sde import Moments
from course_lib.models.sde.ensemble import corrected
from course_lib.models.sde.problem import Function, Problem, typical_gap
from course_lib.models.sde.scoring import Search
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, as_count, as_vector

ENTANGLED = 100  # times its error with the others known, beyond which a parameter is not its own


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
    progress: bool = True,
) -> "Fit":
    """Fit dx = drift(t, x, p) dt + diffusion(t, x, p) dβ to readings y = observe(x, p) + N(0, sigma²).

    The functions get x of shape (n, d), t of shape (n,), and a dict p of numbers or arrays like `guess`.
    `diffusion` returns the noise scale L: a number, (d,) or (n, d) for a diagonal, or (d, m) or (n, d, m).
    Without `observe`, y is the state; with it, x0 is a rough first state. Without `sigma`, it is learned.
    NaN is missing, and several runs are lists of t and of y. `path` holds rough states to start from.
    """
    problem = Problem(drift, diffusion, observe, guess, t, y, x0, sigma, path)
    search = Search(problem, as_count("max_iter", max_iter, minimum=0))
    for _ in reported(search.steps(), "Fitting", show=progress):
        pass
    return concluded(Fit(search))


class Fit:
    """`params` and `std_errors` are shaped like the guess. `cov` is of its entries, then of a learned `sigma`.

    `loglik` is given the first readings of each run, about d of them, which are spent on finding its start.
    """

    def __init__(self, search: Search) -> None:
        problem = self._problem = search.problem
        u, record, sweep, _, cost = search.point
        self._search = search
        self.loglik = -cost
        self.converged = search.converged
        self.stopped = search.stopped
        try:
            sweeps.require_finite(sweep.linear, record)
        except Diverged as error:
            self.converged = False
            self.stopped = str(error)[:-1].replace("The", "the", 1)

        cov = _covariance(search, 1e-6)
        errors = np.sqrt(cov.diagonal())
        sharpness = np.sqrt(search.information.diagonal())
        # From a square to its root. Near zero, two standard errors should reach as far as they do for the square.
        roots = np.sqrt(np.maximum(4 * np.abs(u), 2 * errors))
        slopes = np.where(problem.squared, problem.signs / roots, 1.0)
        self.cov = cov * np.outer(slopes, slopes)
        std_errors = np.where(sharpness > 0, errors * np.abs(slopes), np.inf)
        self.params = problem.named(problem.values(u))
        self.std_errors = problem.named(std_errors)
        self.sigma = np.sqrt(problem.system(u).R.diagonal())
        self.sigma_error = std_errors[problem.count :] if problem.sigma is None else 0 * self.sigma

        names = np.array(problem.names, dtype=object)
        idle = names[sharpness == 0].tolist()
        limit = ENTANGLED * np.where(problem.guess == 0, 30, 1)  # a term thought absent may simply be so
        alike = names[(errors * sharpness > limit) & (errors > np.abs(u))].tolist()
        self.confounded = alike + idle
        self.check = _checked(search)
        doubts = {
            f"The data cannot tell apart {', '.join(alike)}: other values fit as well. Fix one.": alike,
            f"The data cannot tell {', '.join(idle)}: other values fit as well, perhaps from another start.": idle,
        }
        held = [doubt for doubt, named in doubts.items() if named]
        self.message = verdict(self.converged, self.stopped, *held, self.check.message)

    def __repr__(self) -> str:
        rows: dict[str, Any] = {str(k): (value, self.std_errors[k]) for k, value in self.params.items()}
        rows["sigma of y"] = (self.sigma, self.sigma_error) if self._problem.sigma is None else self.sigma
        return summary("SDE by maximum likelihood", self.message, rows | {"loglik": self.loglik})

    def state(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at the times t, given all of a run's readings. Its spread includes the parameters' doubt."""
        return self._beliefs(t, run, smoothing=True)

    def forecast(self, t: ArrayLike, run: int = 0, x0: ArrayLike | None = None) -> Moments:
        """The state at each time t, given the readings up to then; or, with x0, given only x(t[0]) = x0."""
        if x0 is None:
            return self._beliefs(t, run, smoothing=False)
        at, start = self._times(t, run), as_vector("x0", x0, len(self._problem.stride))
        blank = np.full((1, self._problem.columns), np.nan)
        times, asked = np.unique(at, return_inverse=True)
        found = self._with_doubt(
            lambda system: track(system, start, 0.0, at[:1], blank, at=times).filtered, times, 0
        )
        return found.rows(asked)

    def _times(self, t: ArrayLike, run: int) -> Array:
        clocks = self._problem.clocks
        return as_vector("t", clocks[as_count("run", run, minimum=0, maximum=len(clocks) - 1)].read("t", t))

    def _beliefs(self, t: ArrayLike, run: int, smoothing: bool) -> Moments:
        at = self._times(t, run)
        _, whole, ((start, after), _, _), _, _ = self._search.point
        rows = whole.rows_of_run(run)
        guide = sweeps.Guide(start.rows([run]), after.rows(rows))
        record, guide, asked = sweeps.asking(whole.part(rows, whole.prior.rows([run])), guide, at)

        def beliefs(system: System) -> Moments:
            linear = sweeps.require_finite(sweeps.linearise(system, Method(), record, guide), record)
            trail = sweeps.run_filter(linear, system.R, record, smoothing)
            return (sweeps.smoothed if smoothing else sweeps.filtered)(trail, len(record.size))

        last = int(np.searchsorted(record.t, whole.t[rows][-1], "right")) - 1
        return self._with_doubt(beliefs, record.t, last).rows(asked)

    def _with_doubt(self, beliefs: Function, t: Array, last: int) -> Moments:
        """Widen the beliefs at the times t by their slopes in the parameters. Past row `last` they are forecasts.

        A variance that the data cannot tell from zero may well be more, so it takes its mean above zero.
        """
        from scipy.special import erfcx

        problem, search = self._problem, self._search
        u, cov = search.point.u, _covariance(search, 1e-2)
        errors = np.sqrt(cov.diagonal())
        lift = errors * np.sqrt(2 / np.pi) / erfcx(-np.minimum(np.abs(u) / errors, 20) / np.sqrt(2))
        sharpness = np.sqrt(search.information.diagonal())
        told = (sharpness > 0) & (errors * sharpness < ENTANGLED)
        u = u + np.where(problem.noisy & np.isfinite(problem.least) & told, lift, 0.0)
        means, covs = beliefs(problem.system(u))
        slopes = np.zeros((*means.shape, len(u)))
        for i in np.flatnonzero(~problem.noisy & (sharpness > 0)):
            nudged = u + search.nudges[i] * (np.arange(len(u)) == i)
            slopes[..., i] = (beliefs(problem.system(nudged)).means - means) / search.nudges[i]
        record, sweep = search.point[1:3]
        dt = typical_gap(record) / (4 * sweep.linear.steps)
        ahead = Moments(means[last:], covs[last:])
        means[last:], covs[last:] = corrected(problem.system(u), t[last:], ahead, record.size, dt)
        return Moments(means, covs + slopes @ cov @ slopes.mT)


def _checked(search: Search) -> Check:
    problem = search.problem
    u, record, sweep, trail, _ = search.point
    z = np.where(search.counted, trail.u, np.nan)
    check = check_errors(*(np.split(rows, record.first[1:]) for rows in (z, sweep.linear.predicted.means)))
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


def _covariance(search: Search, caution: float) -> Array:
    """The inverse of the curvature, with flat directions held to `1 / √caution` times the parameters' ranges."""
    scales = np.outer(search.ranges(), search.ranges())
    H = search.information * scales
    return np.asarray(np.linalg.inv(H + np.diag(caution + 1e-14 * H.diagonal())) * scales)
