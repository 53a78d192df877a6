"""The search for the highest maximum of an ARMA likelihood, and the curvature there.

Local maxima arise where a spare AR root and a spare MA root nearly cancel, and fit some small peak or notch
of the spectrum. So a model's starting points are the best smaller models, times such factors.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from course_lib.models.arma.climb import climb, measure, multiplied, scan
from course_lib.models.arma.recursion import Indices, ar_coefficients, is_stationary
from course_lib.numerics.validate import Array

THOROUGH = 10  # up to this p + q, every smaller model is a starting point
REACH = 25.0  # a start whose log-likelihood is further than this below the best so far is not climbed
# Sizes of an added pair of AR roots (0 for none) and of MA roots, and how many of their angles are climbed.
SCANS = ((0, 1.0, 3), (0.85, 0.7, 2), (0.8, 1.0, 2), (0.95, 1.0, 3), (0.98, 0.93, 2), (0.985, 1.0, 4))
ONE = np.ones(1)  # the factor that adds no root


class Summit(NamedTuple):
    theta: Array  # laid out as in `climb`
    cost: float
    converged: bool


def reflected(ma: Array) -> Array:
    """The MA part with the same autocorrelations and no root outside the unit circle."""
    if is_stationary(-ma):
        return ma
    companion = np.eye(len(ma), k=-1)  # its eigenvalues are the roots
    companion[0] = -ma
    polynomial = np.ones(1, complex)
    for root in np.linalg.eigvals(companion).tolist():
        polynomial = np.convolve(polynomial, [1, -(1 / root.conjugate() if abs(root) > 1 else root)])
    return polynomial[1:].real.copy()


def real(root: float) -> Array:
    """The polynomial factor with this root."""
    return np.array([1.0, -root])


def pairs(size: float, angles: Array) -> Array:
    """A row for each angle: the polynomial factor with the roots size × exp(±i angle), or 1 if size is 0."""
    factors = np.ones((len(angles), 3 if size else 1))
    if size:
        factors[:, 1] = -2 * size * np.cos(angles)
        factors[:, 2] = size * size
    return factors


class Search:
    """The best model of each order for standardised sequences `x`, which finish at `ends`."""

    def __init__(self, x: Array, ends: Indices) -> None:
        self.n = int(np.count_nonzero(~np.isnan(x)))
        self.data = (x, ends, self.n)
        self.scratch = (np.zeros(len(x)), np.ones(len(x)))
        self.summits = {(0, 0): Summit(np.zeros(1), self.measure(np.zeros(1), 0)[0], True)}

    def measure(self, theta: Array, p: int) -> tuple[float, float]:
        """The cost and the best σ² at one point."""
        return measure(theta, p, *self.data, *self.scratch)

    def climb(self, theta: Array, p: int, earlier: list[Summit], careful: bool) -> Summit:
        """Climb in stages. The MA part may cross the circle freely, and is reflected back between them."""
        known = np.empty((len(earlier), len(theta) + 1))
        for row, summit in zip(known, earlier):
            row[:-1] = summit.theta
            row[-1] = summit.cost
        best_cost = earlier[0].cost if earlier else np.inf
        for _ in range(10):
            theta, cost, converged = climb(theta, p, *self.data, known, best_cost, careful)
            ma = theta[p:-1]
            twin = reflected(ma)
            moved = twin is not ma and np.abs(twin - ma).max() > 0.01
            theta[p:-1] = twin
            if cost == np.inf or (converged and not moved):
                break
        return Summit(theta, cost, converged)

    def best(self, p: int, q: int) -> Summit:
        """The highest of the summits reached from all the starts of this order."""
        if (p, q) not in self.summits:
            found = [Summit(np.zeros(p + q + 1), np.inf, False)]  # kept with the best first
            for start, reach in self.starts(p, q):
                if self.measure(start, p)[0] < found[0].cost + reach:
                    found.append(self.climb(start, p, found, careful=False))
                    found.sort(key=lambda summit: summit.cost)
            self.summits[p, q] = self.climb(found[0].theta, p, [], careful=True)
        return self.summits[p, q]

    def grown(self, p: int, q: int, ar_factor: Array, ma_factor: Array) -> Array:
        """The best model with room for these factors, times them: a point of order (p, q)."""
        p = p + 1 - len(ar_factor)
        q = q + 1 - len(ma_factor)
        return multiplied(self.best(p, q).theta, p, ar_factor, ma_factor)

    def starts(self, p: int, q: int) -> Iterator[tuple[Array, float]]:
        """Starting points, each with how far behind it may be and still be worth a climb."""
        # A root at zero changes nothing, so a larger model never ends below a smaller one.
        if p and (p + q <= THOROUGH or p > q):
            yield self.grown(p, q, real(0), ONE), REACH
        if q and (p + q <= THOROUGH or p <= q):
            yield self.grown(p, q, ONE, real(0)), REACH
        if p + q > THOROUGH:
            return
        # One real root more: in the AR part, in the MA part, or a nearly cancelling one in each.
        near = 1 - 4 / max(self.n, 100)
        for sign in (1, -1):
            if p:
                yield self.grown(p, q, real(sign * 0.5), ONE), REACH
            if q:
                yield self.grown(p, q, ONE, real(sign * 0.99)), REACH
            if p and q:
                for ar, ma in ((0.5, 0.5), (0.85, 0.99), (near, 1.0), (0.98, 0.93)):
                    yield self.grown(p, q, real(sign * ar), real(sign * ma)), REACH
        if q >= 2:
            # A model that suits the data badly may resemble none of the smaller ones: climb all of these.
            for free in np.random.default_rng(0).normal(size=(3 * q, p + q)):
                yield np.concatenate([free[:p], -ar_coefficients(1.5 * free[p:]), [0.0]]), np.inf
            for ar, ma, count in SCANS if p >= 2 else SCANS[:1]:
                yield from ((start, REACH if ar else np.inf) for start in self.scan(p, q, ar, ma, count))

    def scan(self, p: int, q: int, ar: float, ma: float, count: int) -> list[Array]:
        """Turn pairs of AR and MA roots of these sizes round the circle: the `count` best points, best first."""
        steps = int(min(2 * self.n, 4 / (1 - ar) if ar else 100))
        angles = np.pi * (np.arange(steps) + 0.5) / steps
        ar_factors = pairs(ar, angles)
        ma_factors = pairs(ma, angles)
        smaller = p - 2 if ar else p
        theta = self.best(smaller, q - 2).theta
        costs = [np.inf, *scan(theta, smaller, ar_factors, ma_factors, *self.data).tolist(), np.inf]
        dips = [k for k in range(steps) if costs[k] >= costs[k + 1] <= costs[k + 2]]
        dips.sort(key=lambda k: costs[k + 1])
        return [multiplied(theta, smaller, ar_factors[k], ma_factors[k]) for k in dips[:count]]

    def standard_errors(self, theta: Array, p: int) -> Array:
        """Of (ar, ma, mean, log σ²), from the cost's curvature. NaN where the summit is a flat ridge."""

        def bend(nudge: Array) -> float:  # nudgeᵀ H nudge
            return self.measure(theta + nudge, p)[0] + self.measure(theta - nudge, p)[0] - 2 * cost

        def reported(point: Array) -> Array:
            return np.concatenate(
                [ar_coefficients(point[:p]), point[p:], [np.log(self.measure(point, p)[1])]]
            )

        cost = self.measure(theta, p)[0]
        size = len(theta)
        # A nudge is a hundredth of a standard error, or more where a root near 1 makes the cost noisy.
        rise = max(1e-4, 1e-13 * self.scratch[1][0] ** 2)
        nudges = 1e-4 * np.eye(size)
        for nudge in (*nudges, *nudges):  # resize each in place, twice over
            nudge *= math.sqrt(rise / min(max(abs(bend(nudge)), 1e-3 * rise), 1e4 * rise))
        hessian = np.diag([bend(nudge) for nudge in nudges])
        if not np.isfinite(hessian).all():
            return np.full(size + 1, np.nan)
        for i, j in itertools.combinations(range(size), 2):
            hessian[i, j] = hessian[j, i] = (bend(nudges[i] + nudges[j]) - hessian[i, i] - hessian[j, j]) / 2
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > 1e-8 * rise):
            return np.full(size + 1, np.nan)
        # The delta method carries the covariance of θ over to the numbers that we report.
        slopes = np.array([reported(theta + nudge) - reported(theta - nudge) for nudge in nudges]) / 2
        variances = (slopes * np.linalg.solve(hessian, slopes)).sum(axis=0)
        variances[-1] += 2 / self.n  # the variance of log σ² if all the rest were known
        return np.sqrt(variances)
