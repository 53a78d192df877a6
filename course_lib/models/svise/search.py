"""The search among laws: grow from low degrees, add, remove and swap terms, and refine the grid."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from course_lib.models.svise.descent import BROAD, Guess, Point, descend, quadratic
from course_lib.models.svise.problem import Law, Problem
from course_lib.models.svise.subsets import Regression, best_subsets
from course_lib.numerics.limits import require_memory
from course_lib.numerics.optimise import Diverged
from course_lib.numerics.progress import final
from course_lib.numerics.splines import between
from course_lib.numerics.validate import Array

TRIALS = 6  # laws fitted in one round
TRIAL_STEPS = 25
CLOSE = 6.0  # nats: a law that may come this near the best is worth fitting
MOST_AT_ONCE = 64  # terms in a fit of all the terms up to a degree
REFINEMENTS = 5

Steps = Iterator[tuple[Point, str]]


class Tried(NamedTuple):
    cost: float
    mu: Array
    std: Array


class Search:
    """`run` yields each point worth showing, with what was done to reach it. Then `best` holds the answer."""

    def __init__(self, problem: Problem, start: Guess, max_steps: int) -> None:
        self.problem = problem
        self.start = start
        self.max_steps = max_steps
        self.tried: dict[Law, Tried] = {}  # on the present grid
        self.refinements = 0
        self.resolved = False
        self.hurried = False  # whether max_steps cut a law's fit short
        if not (points := list(self._descend(start))):
            raise Diverged("The known terms cannot follow the readings. Check their signs and units.")
        self.best = points[-1]
        self._note(self.best)

    def run(self) -> Steps:
        yield self.best, "smoothed the readings"
        degrees = self.problem.candidates.degrees
        levels = np.unique(degrees[np.isfinite(degrees)]).tolist() or [0]
        for degree in levels:
            allowed = tuple(np.flatnonzero(degrees <= degree).tolist())
            yield from self._from_all(allowed, f"fitting all terms up to degree {degree:g}")
            yield from self._improve(allowed)
            # A coarse grid shifts a linear law's coefficients, but can lend a nonlinear one false terms.
            while (degree > 1 or degree == levels[-1]) and self._refine():
                yield self.best, "refined the grid"
                yield from self._improve(allowed)
        self.best = final(descend(self.problem, self.best.guess, self.max_steps))

    @property
    def failure(self) -> str:
        """Why the search has not converged, if it has not."""
        if self.hurried or not self.best.settled:
            return f"a law's cost had not settled, with max_steps = {self.max_steps}"
        return "" if self.resolved else "the coefficients still moved when the grid was last refined"

    def _descend(self, guess: Guess, relevance: bool = False) -> Iterator[Point]:
        return descend(self.problem, guess, min(TRIAL_STEPS, self.max_steps), relevance)

    def _from_all(self, allowed: Law, label: str) -> Steps:
        """Fit all the terms at once. That can find a path to which no chain of short laws would lead."""
        if 0 < len(allowed) <= min(MOST_AT_ONCE, int((self.problem.grid.counts > 0).sum())):
            guess = self.start._replace(law=allowed, mu=np.zeros(len(allowed)))
            for k, point in enumerate(self._descend(guess, relevance=True)):
                guess = point.guess
                if k % 4 == 2:
                    yield point, label
            yield from self._try(self._proposals(guess, allowed)[:TRIALS])

    def _improve(self, allowed: Law) -> Steps:
        """Fit the laws that look best from the best law's path, until none is better."""
        law = None
        while allowed and law != self.best.guess.law:
            law = self.best.guess.law
            fresh = [one for one in self._proposals(self.best.guess, allowed) if one.law not in self.tried]
            # Where a wrong law has left D large, the right terms gain more than the quadratic can foresee.
            longer = [[one for one in fresh[TRIALS:] if len(one.law) == len(law) + k][:1] for k in (1, 2)]
            yield from self._try(fresh[:TRIALS] + longer[0] + longer[1])

    def _proposals(self, guess: Guess, allowed: Law) -> list[Guess]:
        """Near one path the cost is quadratic in every coefficient, so it can rank laws without fitting them."""
        problem, offered, places = self.problem, self.problem.candidates, np.array(allowed)
        require_memory(15 * guess.m.size * len(allowed), "The search", "Offer fewer terms.")
        mu = offered.theta(guess.law, guess.mu).flat[places]
        own, kept = (tuple(np.searchsorted(places, law).tolist()) for law in (guess.law, offered.kept))
        with np.errstate(all="ignore"):
            near = quadratic(problem, guess._replace(law=allowed, mu=mu))
            slopes, errors = near.E[:, :-1], near.E[:, -1]
            alpha = (BROAD * problem.sizes[places]) ** -2.0
            H, slope = slopes.T @ slopes + np.diag(alpha), slopes.T @ errors + near.tilt + alpha * mu
            total = errors @ errors + alpha @ mu**2
            regression = Regression(H, mu, slope, total, len(errors), offered.prices[:, places])
            most = min(len(self.best.guess.law) + 3 * len(guess.D) + 2, len(kept) + len(errors) // 2)
            ranked = best_subsets(regression, kept, own, most)
        return [guess._replace(law=tuple(places[list(one.terms)].tolist()), mu=one.mu) for one in ranked]

    def _try(self, guesses: list[Guess]) -> Steps:
        """Fit each law, but give up once it is far behind and gaining slowly."""
        for guess in guesses:
            point, last = None, np.inf
            for point in self._descend(guess):
                if point.cost - 10 * abs(last - point.cost) > self.best.cost + CLOSE:
                    break
                last = point.cost
            else:
                self.hurried |= self.max_steps < TRIAL_STEPS and not (point and point.settled)
            if point and self._note(point):
                yield point, "changed the terms"

    def _note(self, point: Point) -> bool:
        """Remember a fitted law, and say whether it is the new best. An unsettled one pays for its broken promise."""
        law, cost = point.guess.law, point.cost + (0 if point.settled else point.unmet)
        better = all(cost < other.cost for other in self.tried.values())
        if law not in self.tried or cost < self.tried[law].cost:
            self.tried[law] = Tried(cost, point.guess.mu, np.sqrt(np.abs(point.covariance.diagonal())))
        if better:
            self.best = point
        return better

    def _refine(self) -> bool:
        """Halve every step and refit the best law. If a coefficient moves by its error bar, keep the finer grid."""
        coarse, best = self.problem.grid, self.best
        finer = self.problem._replace(grid=coarse.cut(self.problem.record, coarse.dt / 2))
        start = self.start._replace(m=between(coarse.times, self.start.m, finer.grid.times))
        guess = best.guess._replace(m=between(coarse.times, best.guess.m, finer.grid.times))
        point = final(chain([None], descend(finer, guess, TRIAL_STEPS)))
        moves = (point.ahead.mu - best.ahead.mu) ** 2 / best.covariance.diagonal() if point else np.inf
        self.resolved = bool(np.all(moves < 1))
        if self.resolved or not point or self.refinements == REFINEMENTS:
            return False
        self.problem, self.start, self.tried = finer, start, {}
        self.refinements += 1
        self._note(point)
        return True
