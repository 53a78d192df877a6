"""The search for the highest maximum of an ARMA likelihood, and the curvature there.

Local maxima arise where a spare AR root and a spare MA root nearly cancel, and fit some small peak or notch
of the spectrum. So a model's starting points are the best smaller models, with such roots added.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from course_lib.models.arma.climb import NEAR, Record, climb, grown, measure, unfolded
from course_lib.models.arma.recursion import Indices
from course_lib.numerics.aliases import DECISIVE, sparse_gaps
from course_lib.numerics.validate import Array

THOROUGH = 14  # up to this p + q, every smaller model is a starting point
REACH = 15.0  # a start whose log-likelihood is further than this below the best so far is seldom climbed
BY_COST = itemgetter(0)


class Summit(NamedTuple):
    cost: float
    theta: Array  # laid out as in `climb`
    converged: bool


class Search:
    """The best model of each order for standardised sequences `x`, which finish at `ends`."""

    def __init__(self, x: Array, ends: Indices) -> None:
        self.record = Record(x, ends, int(np.count_nonzero(~np.isnan(x))), np.ones(len(x)))
        self.errors = np.zeros(len(x))  # of the point that was measured last
        self.width = 1 / max(self.record.n, 50)  # how near the circle the data can place a root
        self.found = {(0, 0): [Summit(0.0, np.zeros(1), True)]}
        self.gaps = sparse_gaps(np.split(x, ends[:-1])) if self.record.n < len(x) else x[:0]
        self.rivals: dict[tuple[int, int], list[Summit]] = {}

    def measure(self, theta: Array, p: int) -> tuple[float, float]:
        """The cost and the best σ² at one point."""
        return measure(unfolded(theta, p), p, self.record, self.errors)

    def summits(self, p: int, q: int) -> list[Summit]:
        """The highest summit of this order, and the next if there is one."""
        if (p, q) not in self.found:
            starts = sorted(self.starts(p, q), key=BY_COST)
            known = np.empty((len(starts), p + q + 2))
            ends: list[Summit] = []
            for cost, theta, bold in starts:
                if bold or not ends or cost < ends[0].cost + REACH:
                    end = Summit(*climb(theta, p, self.record, known[: len(ends)], 3e-3))
                    known[len(ends)] = end.cost, *unfolded(end.theta, p)
                    ends = sorted([*ends, end], key=BY_COST)
            if len(self.gaps):
                ends = self.rivals[p, q] = self.with_aliases(ends, p, q)
            best = Summit(*climb(ends[0].theta, p, self.record, known[:0], 1e-7))
            lower = (end for end in ends if end.cost > ends[0].cost + 0.05)
            top = unfolded(best.theta, p)
            apart = (end for end in lower if np.abs(unfolded(end.theta, p) - top).max() > NEAR)
            self.found[p, q] = [best, *itertools.islice(apart, 1)]
        return self.found[p, q]

    def with_aliases(self, ends: list[Summit], p: int, q: int) -> list[Summit]:
        """Also climb from scattered starts, and then from the best with every root negated.

        Without adjacent readings, the likelihood is flat where a new root starts, and a cycle has aliases.
        """

        def climbed(theta: Array) -> Summit:
            return Summit(*climb(theta, p, self.record, np.empty((0, p + q + 2)), 1e-4))

        count = min(4 * int(np.median(self.gaps)) * (p + q), 60)
        scattered = np.random.default_rng(0).uniform(-1.5, 1.5, (count, p + q + 1))
        scattered[:, -1] = 0
        ends = sorted([*ends, *map(climbed, scattered)], key=BY_COST)
        signs = (-1.0) ** np.r_[1 : p + 1, 1 : q + 1, 0]
        return sorted([*ends, climbed(signs * ends[0].theta)], key=BY_COST)

    def has_twin(self, p: int, q: int, errors: Array) -> bool:
        """Whether sparse readings leave a summit that is nearly as high, and far outside the standard errors."""
        best = self.found[p, q][0]
        near = (end.theta for end in self.rivals.get((p, q), []) if end.cost < best.cost + DECISIVE)
        return any(
            (abs(unfolded(theta, p) - unfolded(best.theta, p)) > 3 * errors[:-1]).any() for theta in near
        )

    def starts(self, p: int, q: int) -> Iterator[tuple[float, Array, bool]]:
        """Starting points: their cost, θ, and whether to climb from it even if it is out of reach."""
        # A partial correlation of zero changes nothing, so a larger model never ends below a smaller one.
        for smaller, place, only in (((p - 1, q), p - 1, p > q), ((p, q - 1), p + q - 1, p <= q)):
            if min(smaller) >= 0 and (p + q <= THOROUGH or only):
                for rank, summit in enumerate(self.summits(*smaller)):
                    theta = np.concatenate([summit.theta[:place], [0.0], summit.theta[place:]])
                    yield self.measure(theta, p)[0], theta, q > 1 and rank == 0
        if p + q > THOROUGH:
            return
        width = self.width
        unsuited = q > max(p, 1)  # a model of mostly MA terms may resemble none of the smaller ones
        for degree, ar, ma, count, bold in (  # real roots or pairs, their sizes, and how many to climb from
            (1, 1 - 4 * width, 1.0, 2, False),
            (1, 0.95, 0.8, 2, False),
            (1, 0.85, 0.99, 2, False),
            (1, 0.7, 0.7, 1, False),
            (1, 0.0, 0.6, 1, unsuited),
            (1, 0.0, 0.99, 1, False),
            (2, 0.0, 1.0, 2, unsuited),
            (2, 1 - width, 1.0, 4, False),
            (2, 1 - width, 1 - 8 * width, 2, True),
        ):
            fewer_p, fewer_q = p - degree * (ar > 0), q - degree
            if min(fewer_p, fewer_q) >= 0:
                theta = self.summits(fewer_p, fewer_q)[0].theta
                roots = [(ar, ma), (-ar, -ma)] if degree == 1 else self.pairs(theta, fewer_p, ar, ma)
                points = [grown(theta, fewer_p, degree, u + 0j, v + 0j, 1 - width) for u, v in roots]
                tried = sorted(((self.measure(point, p)[0], point) for point in points), key=BY_COST)
                yield from ((*start, bold and rank == 0) for rank, start in enumerate(tried[:count]))

    def pairs(self, theta: Array, p: int, ar: float, ma: float) -> Iterable[tuple[complex, complex]]:
        """The six AR and MA roots, of size up to `ar` and of size `ma`, that promise to add most to θ.

        An MA root β turns the errors e_t into u_t = e_t + β u_t−1. An AR root β + d then leaves e_t − d u_t−1,
        so the best d is a regression. One Fourier transform does its sums for every angle of β.
        """
        self.measure(theta, p)
        T = len(self.errors)
        length = next_fast_len(4 * T, real=True)
        covariances = irfft(np.abs(rfft(self.errors, length)) ** 2, length)[:T]
        size = min(ma, 1 - 3 * self.width)  # on the circle, the sums would not settle
        cross = rfft(np.append(0, covariances[1:] * size ** np.arange(T - 1)), length)
        power = (covariances[0] + 2 * size * cross.real) / (1 - size * size)  # Σ |u|²
        gain = np.abs(cross) ** 2 / power if ar else -power
        peaks = 1 + np.flatnonzero((gain[1:-1] > gain[:-2]) & (gain[1:-1] >= gain[2:]))
        best = peaks[np.argsort(-gain[peaks])[:6]]
        turns = np.exp(2j * np.pi * best / length)
        roots = turns * (size + cross[best] / power[best])
        return zip(roots * np.minimum(ar / np.abs(roots), 1), ma * turns)

    def standard_errors(self, theta: Array, p: int) -> Array:
        """Of (ar, ma, mean, log σ²), from the cost's curvature. NaN where the summit is a flat ridge."""

        def nudged(nudge: Array) -> tuple[float, Array]:
            model = top + nudge  # the sine is flat on the circle, so the MA part is nudged as it is
            model[:p] = unfolded(theta + nudge, p)[:p]
            cost, sigma2 = measure(model, p, self.record, self.errors)
            return cost, np.concatenate([model, [np.log(sigma2)]])

        def bend(nudge: Array) -> tuple[float, Array]:  # nudgeᵀ H nudge, and the change in what we report
            (up, above), (down, below) = nudged(nudge), nudged(-nudge)
            return up + down - 2 * cost, (above - below) / 2

        size = len(theta)
        top = unfolded(theta, p)
        cost = self.measure(theta, p)[0]
        # A nudge is a hundredth of a standard error, or more where a root near 1 makes the cost noisy.
        rise = max(1e-4, 1e-13 * self.record.spread[0] ** 2)
        nudges = 0.01 * math.sqrt(self.width) * np.eye(size)
        hessian = np.zeros((size, size))  # in units of the nudges
        slopes = np.zeros((size, size + 1))
        for i, nudge in enumerate(nudges):
            for attempt in range(3):
                hessian[i, i], slopes[i] = bend(nudge)
                if attempt == 2 or 0.1 < hessian[i, i] / rise < 10:
                    break
                nudge /= math.sqrt(np.clip(abs(hessian[i, i]) / rise, 1e-3, 1e4))
        diagonal = hessian.diagonal().tolist()
        for i, j in itertools.combinations(range(size), 2):
            hessian[i, j] = hessian[j, i] = (bend(nudges[i] + nudges[j])[0] - diagonal[i] - diagonal[j]) / 2
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > 1e-8 * rise):
            return np.full(size + 1, np.nan)
        variances = (slopes * np.linalg.solve(hessian, slopes)).sum(axis=0)  # the delta method
        variances[-1] += 2 / self.record.n  # the variance of log σ² if all the rest were known
        return np.sqrt(variances)
