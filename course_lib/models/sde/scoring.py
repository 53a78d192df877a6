"""Climb the filter's likelihood by Fisher's scoring.

Each reading has a predicted mean μ and standard deviation s, and an error z = (y − μ) / s. A change of the
parameters changes the log-likelihood by Σ z δμ / s + (z² − 1) δ log s. That is Wᵀ r, for the residuals
r = (z, (z² − 1) / √2) and the slopes W = (δμ / s, √2 δ log s). Under the model r is white, so Wᵀ W is the
expected curvature. It gives both the steps and the standard errors.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.extended_filter import sweeps
from course_lib.models.extended_filter.gaps import AVERAGED, Method
from course_lib.models.sde.problem import Problem
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array

BLURRED = 0.5  # of the readings' spread: a noise under which the likelihood may have several summits
CLOSE = 0.01  # nats: a gain that the filter's own tolerances may hide
FLAT = 1e3  # sizes: the likelihood's prior for a start, so wide that it cannot stand in for a reading
THOROUGH = 4  # sweeps, in which the linearisation points follow a nudge
NUDGE = 1e-3  # standard errors, for a finite difference
SLACKS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 0.0)  # in units of the variance of the data's own steps


class Point(NamedTuple):
    u: Array
    record: sweeps.Record
    guide: sweeps.Guide
    linear: sweeps.Linear
    z: Array  # of the readings that count, from a flat prior
    s: Array

    @property
    def cost(self) -> float:
        """Minus the log-likelihood."""
        return float(np.sum(self.z**2 / 2 + np.log(np.sqrt(2 * np.pi) * self.s)))


class Search:
    """Iterate over `steps()`. Then `point` is the estimate, and `information` the curvature there."""

    point: Point
    information: Array

    def __init__(self, problem: Problem, max_iter: int, tolerance: float) -> None:
        self.problem = problem
        self.max_iter = max_iter
        self.tolerance = tolerance
        self.nudges = np.where(problem.guess != 0, 1e-5 * np.abs(problem.guess), 1e-8)
        self.aim = NUDGE
        self.max_steps = AVERAGED.max_steps  # across a gap
        self.passes = 1 if problem.stride.all() else THOROUGH  # no reading pins a hidden coordinate's points
        self.summits: list[Point] = []  # all that were found, if there may be several
        self.loosest = np.inf  # the least cost that extra noise has given

    def steps(self, warm: bool) -> Iterator[Point]:
        """A `warm` start, along a given path, needs no extra noise if it follows the data."""
        ready = False
        with contextlib.suppress(Diverged, ValueError):
            ready = warm and self._begin(0.0) < 2
        if not ready:
            yield from self._tighten()
        self.point = self._moved(self.point.u, self._resized()._replace(slack=0.0).widened(10.0))
        yield from self.climb(np.ones_like(self.problem.noisy), final=True)
        readings = Units.of(self.point.record.y).scale
        if not ready and (self.problem.R(self.point.u).diagonal() > (BLURRED * readings) ** 2).all():
            yield from self._look_around()

    def _begin(self, slack: Any) -> float:
        """Filter at the guess. The result is the mean of z², which is below 2 if it follows the data."""
        u, record = self.problem.guess, self.problem.record._replace(slack=slack).widened(1.0)
        system, self.counted = self.problem.system(u), np.isfinite(record.y)
        self.point = self._point(u, record, *sweeps.begin(system, AVERAGED, record)[:2])
        record = self._resized().widened(1.0)
        # Leave out the readings, d a run at most, whose predictions say only how vague the start was.
        narrow, wide = (_errors(self.point.linear, system.R, record, k * FLAT)[1] for k in (0.1, 10))
        self.counted &= ~(wide > 10 * narrow)
        self.point = self._moved(u, record)
        return float(np.mean(self.point.z**2))

    def _tighten(self) -> Iterator[Point]:
        """A wrong model loses the data, and its likelihood has false summits. So take extra noise away slowly."""
        problem, slack = self.problem, self.problem.stride**2 / self.problem.record.gap
        shares, before = [1.0, *SLACKS], np.inf
        # A level guessed 30% off may be millions of steps away: add noise for as long as that helps.
        while (miss := self._begin(shares[0] * slack)) >= 2 and (shares[0] < 1e3 or miss < before / 5):
            shares.insert(0, 10 * shares[0])
            before = miss
        for i, values in problem.waves.items():
            trials = (self._nudged(i, value - self.point.u[i], 1) for value in values)
            best = min(filter(None, trials), key=lambda trial: trial.cost, default=self.point)
            self.point = self._moved(best.u, best.record)
        for share in shares[1:]:
            tighter = self.point.record._replace(slack=share * slack)
            trial = self.tried(self.point.u, tighter)
            if trial is None or trial.cost > self.point.cost + 2:
                yield from self.climb(~problem.noisy)
                trial = self._moved(self.point.u, tighter)
            self.loosest = min(self.loosest, self.point.cost)
            worse, self.point = trial.cost - self.point.cost, trial
            if abs(worse) < 0.05 and share < 1e-2:
                break
            if worse > 2 and share:
                yield from self.climb(np.ones_like(problem.noisy))

    def _look_around(self) -> Iterator[Point]:
        """Blurred readings may suit a quiet law as well as a noisy one, which the slack favours. Try both."""
        problem, top = self.problem, self.point
        kicks = problem.noisy & (problem.least == 0)
        self.summits = [top]
        for u in (top.u * ~kicks, np.r_[problem.guess[: problem.count], top.u[problem.count :]]):
            with contextlib.suppress(Diverged, ValueError):
                rival = copy.copy(self)
                rival.point = self._moved(u, top.record)
                yield from rival.climb(~problem.noisy)
                yield from rival.climb(np.ones_like(kicks))
                self.summits.append(rival.point)
        self.point = min(self.summits, key=lambda summit: (summit.linear.failed.sum(), summit.cost))
        if self.point is not top:
            yield from self.climb(np.ones_like(kicks), final=True)

    def climb(self, free: Any, final: bool = False) -> Iterator[Point]:
        """Quick slopes hold the linearisation points still, for as long as that leads uphill."""
        max_iter = self.max_iter if final else 10
        least, passes, caution, gain = self.problem.least, self.passes, 1.0, np.inf
        for count in range(max_iter + 1):
            point, before = self.point, gain
            passes = THOROUGH if count == 15 else passes
            gradient = self.score(free, passes)
            lowest = np.where(np.isfinite(least), np.maximum(least, point.u / 100), -np.inf) - point.u
            ranges = self.ranges() if final else self.ranges(3.0)
            gain = best_step(gradient, self.information, ranges, lowest, min(caution, 1.0))[1]
            crawling = before / 2 < gain < CLOSE  # along a ridge, which has no top worth finding
            self.converged = gain < (self.tolerance if final else 0.5) or crawling
            self.stopped = f"after {count} steps, the likelihood has {gain:.2g} nats left to gain"
            if self.converged or count == max_iter:
                self.stopped += "" if self.converged else "; raise max_iter, or try another guess"
                return
            for share in 0.4 ** np.arange(2 if gain < 1 and (passes == 1 or gain < CLOSE) else 8):
                step = share * best_step(gradient, self.information, ranges, lowest, caution)[0]
                promised = step @ gradient - step @ self.information @ step / 2
                # A vague start that moved would shift the cost by more than a short step gains.
                trial = self.tried(point.u + step, point.record, held=promised < 1)
                least_gain = max(0.2 * promised, 0.01 * min(gain, 1))  # to creep is to follow wrong slopes
                if trial and (gained := point.cost - trial.cost) > least_gain:
                    self.point = trial
                    held_back = gained > max(CLOSE, 1.2 * gain)  # by the ranges, on a real slope
                    caution = max(caution / 100, 1e-6) if held_back else max(caution / 10, min(caution, 1.0))
                    passes = THOROUGH if share < 0.1 else passes
                    yield trial
                    break
                caution *= 10
            else:
                self.converged = gain < CLOSE * (1 if passes == 1 else 10)
                if self.converged or (passes > 1 and self.aim > NUDGE) or not final:
                    self.stopped += "" if self.converged else ", but no step gains any; try another guess"
                    return
                if passes > 1:  # a nudge may have changed a gap's steps, and a longer one drowns that jump
                    self.aim *= 50
                    self.nudges = 50 * self.nudges
                passes, caution = (THOROUGH if passes == 1 else 3 * THOROUGH), 1.0

    def ranges(self, blur: float = 30.0) -> Array:
        """How far each parameter might plausibly move. It keeps steps finite where the likelihood is flat."""
        sharpness = np.sqrt(self.information.diagonal())
        extra = np.divide(blur, sharpness, out=np.ones(len(sharpness)), where=sharpness > 0)
        return (np.abs(self.point.u) + np.abs(self.problem.guess)) / 4 + extra

    def score(self, free: Any, passes: int) -> Array:
        """Wᵀ r, the gradient. `slopes` becomes Wᵀ, and `information` Wᵀ W; both are zero where not `free`."""
        base = self.point if passes == 1 else self._nudged(0, 0.0, passes)
        if base is None:
            return self.score(free, 1)
        self.nudges = self.nudges.copy()  # a copy of the search must leave the original's alone
        self.slopes = np.zeros((len(free), 2 * len(base.z)))
        for i in np.flatnonzero(free).tolist():
            self.slopes[i] = self._slopes(i, base, passes)
        self.information = self.slopes @ self.slopes.T
        return self.slopes @ np.r_[base.z, (base.z**2 - 1) / np.sqrt(2)]

    def _slopes(self, i: int, base: Point, passes: int) -> Array | float:
        """A row of Wᵀ. The nudge is resized until its effect is small, but far above rounding."""

        def change(nudge: float) -> Array:
            if (moved := self._nudged(i, nudge, passes)) is None:
                return np.full(2 * len(base.z), np.inf)
            return np.r_[base.z - moved.z * moved.s / base.s, np.sqrt(2) * np.log(moved.s / base.s)]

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

    def _nudged(self, i: int, nudge: float, passes: int) -> Point | None:
        u = self.point.u + nudge * (np.arange(len(self.nudges)) == i)
        if passes == 1 and i >= self.problem.count:  # the readings' noise plays no part in a linear step
            return self._point(u, *self.point[1:4])
        return self.tried(u, self.point.record, passes, held=self.aim > NUDGE)

    def tried(
        self, u: Array, record: sweeps.Record, passes: int | None = None, held: bool = False
    ) -> Point | None:
        """The point after so many sweeps, or else once they settle. None if it is too far from the present one."""
        _, _, guide, present, _, _ = self.point
        system, method = self.problem.system(u), Method(max_steps=min(4 * present.steps + 30, self.max_steps))
        with contextlib.suppress(Diverged, ValueError):
            if passes is None:
                guide, linear, _ = sweeps.settle(system, method, record, guide, 25, held=held)
            else:
                for count in range(1, passes):
                    guide = sweeps.sweep(system, method, record, guide, count, held)[1]
                linear = sweeps.linearise(system, method, record, guide)
            if linear.failed.sum() <= present.failed.sum():
                return self._point(u, record, guide, linear)
        return None

    def _moved(self, u: Array, record: sweeps.Record) -> Point:
        """The point there, even if the filter will not settle from the present beliefs."""
        found = self.tried(u, record)
        return found or self._point(u, record, *sweeps.begin(self.problem.system(u), AVERAGED, record)[:2])

    def _point(self, u: Array, record: sweeps.Record, guide: sweeps.Guide, linear: sweeps.Linear) -> Point:
        z, s = (part[self.counted] for part in _errors(linear, self.problem.R(u), record, FLAT))
        return Point(u, record, guide, linear, np.where(s > 0, z, 0.0), np.where(s > 0, s, 1.0))

    def _resized(self) -> sweeps.Record:
        """A coordinate is at least as large as its travels."""
        _, record, guide, _, _, _ = self.point
        return record._replace(size=np.maximum(record.size, guide.after.means.std(axis=0)))


def _errors(linear: sweeps.Linear, R: Array, record: sweeps.Record, width: float) -> tuple[Array, Array]:
    """z and s of every reading, from a prior so many sizes wide."""
    trail = sweeps.run_filter(linear, R, record.widened(width))
    return trail.u, trail.gains.diagonal(axis1=1, axis2=2)[trail.table]


def best_step(gradient: Array, H: Array, ranges: Array, lowest: Array, caution: float) -> tuple[Array, float]:
    """The top of the quadratic model among steps no lower than `lowest`, and the gain that it promises."""
    H = H * np.outer(ranges, ranges)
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
