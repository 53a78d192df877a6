"""Climb the filter's likelihood by Fisher's scoring.

Each reading has a predicted mean μ and standard deviation s, and an error z = (y − μ) / s. A change of the
parameters changes the log-likelihood by Σ z δμ / s + (z² − 1) δ log s. That is Wᵀ r, for the residuals
r = (z, (z² − 1) / √2) and the slopes W = (δμ / s, √2 δ log s). Under the model r is white, so Wᵀ W is the
expected curvature. It gives both the steps and the standard errors.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.extended_filter import sweeps
from course_lib.models.extended_filter.gaps import AVERAGED, Method
from course_lib.models.kalman.passes import Trail
from course_lib.models.linear_sde import Moments
from course_lib.models.sde.problem import Problem, typical_gap
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.validate import Array

TOLERANCE = 2e-4  # nats still to gain, at which the estimate is 0.02 standard errors from the top
CLOSE = 0.01  # nats: a gain that the filter's own tolerances may hide
FLAT = 1e3  # sizes: the likelihood's prior for a start, so wide that it cannot stand in for a reading
THOROUGH = 4  # sweeps, in which the linearisation points follow a nudge
NUDGE = 1e-3  # standard errors, for a finite difference
SLACKS = (1.0, 1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 0.0)  # in units of the variance of the data's own steps


class Point(NamedTuple):
    u: Array
    record: sweeps.Record
    sweep: sweeps.Sweep
    trail: Trail  # from a flat prior
    cost: float  # minus the log-likelihood


class Search:
    """Iterate over `steps()`. Then `point` is the estimate, and `information` the curvature there."""

    def __init__(self, problem: Problem, max_iter: int) -> None:
        self.problem = problem
        self.max_iter = max_iter
        self.counted = np.isfinite(problem.record.y)
        self.nudges = np.where(problem.guess != 0, 1e-5 * np.abs(problem.guess), 1e-8)
        self.aim = NUDGE
        self.information = np.zeros((len(problem.guess),) * 2)
        self.converged = False
        self.stopped = ""

    def steps(self) -> Iterator[Point]:
        problem = self.problem
        slack = problem.stride**2 / typical_gap(problem.record)
        ready = False
        with contextlib.suppress(Diverged, ValueError):
            ready = problem.warm and self._begin(0 * slack) < 2
        if not ready:
            shares = list(SLACKS)
            before = np.inf
            # A level guessed 30% off may be millions of steps away: add noise for as long as that helps.
            while (miss := self._begin(shares[0] * slack)) >= 2 and (shares[0] < 1e3 or miss < before / 5):
                shares.insert(0, 10 * shares[0])
                before = miss
            yield from self._tighten(slack, shares[1:])
        record = _with_prior(_resized(self.point)._replace(slack=0.0), 10.0)
        self._move(self.point.u, record)
        yield from self._climb(np.ones_like(problem.noisy), final=True)

    def _begin(self, slack: Array) -> float:
        """Filter at the guess. The result is the mean of z², which is below 2 if it follows the data."""
        u = self.problem.guess
        record = _with_prior(self.problem.record._replace(slack=slack), 1.0)
        self.point = self._point(u, record, sweeps.begin(self.problem.system(u), AVERAGED, record))
        record = _with_prior(_resized(self.point), 1.0)
        self._spend_readings(record)
        self._move(u, record)
        return float(np.mean(self._errors(self.point.trail)[0] ** 2))

    def _tighten(self, slack: Array, shares: list[float]) -> Iterator[Point]:
        """A wrong model loses the data, and its likelihood has false summits. So take extra noise away slowly."""
        problem, record = self.problem, self.point.record
        for i, values in problem.waves.items():
            self._move(self._scanned(i, values), record)
        for share in shares:
            tighter = record._replace(slack=share * slack)
            trial = self._tried(self.point.u, tighter)
            if trial is None or trial.cost > self.point.cost + 2:
                yield from self._climb(~problem.noisy)
                trial = self._tried(self.point.u, tighter)
            if trial is None:
                continue
            worse = trial.cost - self.point.cost
            self.point = trial
            if abs(worse) < 0.05 and share < 1e-2:
                break
            if worse > 2 and share:
                yield from self._climb(np.ones_like(problem.noisy))

    def ranges(self, blur: float = 30.0) -> Array:
        """How far each parameter might plausibly move. It keeps steps finite where the likelihood is flat."""
        sharpness = np.sqrt(self.information.diagonal())
        extra = np.divide(blur, sharpness, out=np.ones(len(sharpness)), where=sharpness > 0)
        return (np.abs(self.point.u) + np.abs(self.problem.guess)) / 4 + extra

    def _climb(self, free: Any, final: bool = False) -> Iterator[Point]:
        """Quick slopes hold the linearisation points still, for as long as that leads uphill.

        The points of a hidden coordinate must move from the first: no reading pins them.
        """
        max_iter = self.max_iter if final else 10
        passes = 1 if self.problem.stride.all() else THOROUGH
        least = self.problem.least
        caution = 1.0
        gain = np.inf
        for count in range(max_iter + 1):
            point = self.point
            passes = THOROUGH if count == 15 else passes
            gradient, self.information = self._score(free, passes)
            lowest = np.where(np.isfinite(least), np.maximum(least, point.u / 100), -np.inf)
            limits = (self.ranges() if final else self.ranges(3.0), lowest - point.u)
            before = gain
            gain = _step(gradient, self.information, *limits, min(caution, 1.0))[1]
            crawling = before / 2 < gain < CLOSE  # along a ridge, which has no top worth finding
            self.converged = gain < (TOLERANCE if final else 0.5) or crawling
            self.stopped = f"after {count} steps, the likelihood has {gain:.2g} nats left to gain"
            if self.converged or count == max_iter:
                self.stopped += "" if self.converged else "; raise max_iter, or try another guess"
                return
            for share in 0.4 ** np.arange(2 if gain < 1 and (passes == 1 or gain < CLOSE) else 8):
                step = share * _step(gradient, self.information, *limits, caution)[0]
                trial = self._tried(point.u + step, point.record)
                gained = point.cost - trial.cost if trial else -np.inf
                promised = step @ gradient - step @ self.information @ step / 2
                if trial and gained > 0.2 * promised:
                    self.point = trial
                    held_back = gained > max(CLOSE, 1.2 * gain)  # by the ranges, on a real slope
                    caution = max(caution / 100, 1e-6) if held_back else max(caution / 10, min(caution, 1.0))
                    passes = THOROUGH if share < 0.1 else passes
                    yield trial
                    break
                caution *= 10
            else:
                self.converged = gain < CLOSE * (1 if passes == 1 else 10)
                if self.converged or self.aim > NUDGE or not final:
                    self.stopped += "" if self.converged else ", but no step gains any; try another guess"
                    return
                if passes > 1:  # a nudge may have changed a gap's steps, and a longer one drowns that jump
                    self.aim *= 50
                    self.nudges *= 50
                passes = THOROUGH
                caution = 1.0

    def _score(self, free: Any, passes: int) -> tuple[Array, Array]:
        """Wᵀ r and Wᵀ W."""
        z, s = self._errors(self.point.trail if passes == 1 else self._nudged(0, 0.0, passes))

        def change(i: int, nudge: float) -> Array:
            try:
                z_nudged, s_nudged = self._errors(self._nudged(i, nudge, passes))
            except (Diverged, ValueError):
                return np.full(2 * len(z), np.inf)
            return np.concatenate([z - z_nudged * s_nudged / s, np.sqrt(2) * np.log(s_nudged / s)])

        W = np.zeros((len(free), 2 * len(z)))
        for i in np.flatnonzero(free).tolist():
            W[i] = self._slopes(i, functools.partial(change, i))
        return W @ np.r_[z, (z * z - 1) / np.sqrt(2)], W @ W.T

    def _slopes(self, i: int, change: Callable[[float], Array]) -> Array | float:
        """A row of W. The nudge is resized until its effect is small, but far above rounding."""
        nudge = self.nudges[i]
        switch = self.problem.switches[i]  # it acts in jumps, which only a long nudge evens out
        aim, leeway = (1.0, 2) if switch else (self.aim, 30)
        for _ in range(8):
            slopes = change(nudge) / nudge
            effect = float(np.linalg.norm(slopes * nudge))
            if aim / leeway < effect < leeway * aim:
                break
            nudge *= np.clip(aim / (effect + 1e-300), 1e-3, 1e3)
        else:
            return 0.0
        self.nudges[i] = nudge = nudge * aim / effect
        # A parameter whose whole value hardly matters is either near zero, or has only the filter's errors for slopes.
        slight = nudge > 3 * aim * (abs(self.point.u[i]) + abs(self.problem.guess[i]))
        if slight and not (switch or self.problem.noisy[i]):
            return slopes if np.linalg.norm(change(nudge / aim) - slopes * nudge / aim) < 0.8 else 0.0
        return slopes

    def _nudged(self, i: int, nudge: float, passes: int) -> Trail:
        u, record, (guide, linear, _), _, _ = self.point
        system = self.problem.system(u + nudge * (np.arange(len(u)) == i))
        method = self._method()
        for _ in range(passes - 1):
            guide = sweeps.sweep(system, method, record, guide)[1]
        if passes > 1 or i < self.problem.count:
            linear = sweeps.linearise(system, method, record, guide)
        if linear.failed.sum() > self.point.sweep.linear.failed.sum():
            raise Diverged
        return sweeps.run_filter(linear, system.R, _with_prior(record, FLAT))

    def _method(self) -> Method:
        """A trial that needs far more steps than the present point is too far from it."""
        return Method(max_steps=4 * self.point.sweep.linear.steps + 30)

    def _tried(self, u: Array, record: sweeps.Record) -> Point | None:
        guide, linear, _ = self.point.sweep
        try:
            found = sweeps.settle(self.problem.system(u), self._method(), record, guide, 25)
        except (Diverged, ValueError):
            return None
        return self._point(u, record, found) if found.linear.failed.sum() <= linear.failed.sum() else None

    def _move(self, u: Array, record: sweeps.Record) -> None:
        """Go there, even if the filter will not settle from the present beliefs."""
        found = self._tried(u, record)
        self.point = found or self._point(u, record, sweeps.begin(self.problem.system(u), AVERAGED, record))

    def _scanned(self, i: int, values: Array) -> Array:
        """u with the best of these values for entry i."""
        u = self.point.u.copy()
        costs = np.full(len(values), np.inf)
        for k, value in enumerate(values):
            with contextlib.suppress(Diverged, ValueError):
                costs[k] = self._cost(self._nudged(i, value - u[i], 1))
        u[i] = values[costs.argmin()]
        return u

    def _point(self, u: Array, record: sweeps.Record, sweep: sweeps.Sweep) -> Point:
        trail = sweeps.run_filter(sweep.linear, self.problem.system(u).R, _with_prior(record, FLAT))
        return Point(u, record, sweep, trail, self._cost(trail))

    def _cost(self, trail: Trail) -> float:
        z, s = self._errors(trail)
        return float(np.sum(z * z / 2 + np.log(np.sqrt(2 * np.pi) * s)))

    def _errors(self, trail: Trail) -> tuple[Array, Array]:
        """z and s of the readings that count."""
        z, s = trail.u[self.counted], _stds(trail)[self.counted]
        return np.where(s > 0, z, 0.0), np.where(s > 0, s, 1.0)

    def _spend_readings(self, record: sweeps.Record) -> None:
        """Leave out the readings, d a run at most, whose predictions say only how vague the start was."""
        R = self.problem.system(self.point.u).R
        narrow, wide = (
            _stds(sweeps.run_filter(self.point.sweep.linear, R, _with_prior(record, k)))
            for k in (FLAT / 10, 10 * FLAT)
        )
        self.counted = np.isfinite(record.y) & ~(wide > 10 * narrow)


def _stds(trail: Trail) -> Array:
    return np.asarray(trail.gains.diagonal(axis1=1, axis2=2)[trail.table])


def _with_prior(record: sweeps.Record, width: float) -> sweeps.Record:
    covs = np.tile(np.diag((width * record.size) ** 2), (len(record.first), 1, 1))
    return record._replace(prior=Moments(record.prior.means, covs))


def _resized(point: Point) -> sweeps.Record:
    """A coordinate is at least as large as its travels."""
    travels = point.sweep.guide.after.means.std(axis=0)
    return point.record._replace(size=np.maximum(point.record.size, travels))


def _step(
    gradient: Array, information: Array, ranges: Array, lowest: Array, caution: float
) -> tuple[Array, float]:
    """The top of the quadratic model among steps no lower than `lowest`, and the gain that it promises."""
    H = information * np.outer(ranges, ranges)
    H += np.diag(caution + 1e-13 * H.diagonal())
    g, bound = gradient * ranges, lowest / ranges
    held = np.zeros(len(g), bool)
    for _ in range(2 * len(g) + 1):
        step = np.where(held, bound, 0.0)
        step[~held] = np.linalg.solve(H[~held][:, ~held], (g - H @ step)[~held])
        held, before = np.where(held, g < H @ step, step < bound), held
        if (held == before).all():
            break
    step = np.maximum(step, bound)
    return step * ranges, float(abs(step @ g - step @ H @ step / 2))
