"""When the data cannot tell: other laws that cost about the same, and terms that are alike along the path."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy as sp

from course_lib.models.dictionary import Equations, equations
from course_lib.models.svise.search import Search
from course_lib.numerics.validate import Array

NEAR = 4.0  # nats: odds of about 50 to 1
DIFFERENT = 0.25  # the share of a law by which a rival must differ to be another story
SHORT = 50  # readings, below which the check of the one-step errors sees little
ALIKE = 2e-3  # the share of a term that its stand-ins may leave unexplained


class Rival(NamedTuple):
    """A law that costs little more than the fit, and is not just the fit with a small term added."""

    extra: float  # nats
    theta: Array
    equations: Equations
    difference: float  # from the fit, as a share of it, with each term weighed by its size along the path

    def __repr__(self) -> str:
        return f"{self.extra:.1f} nats dearer: " + "; ".join(repr(self.equations).splitlines())

    def __str__(self) -> str:
        law = "; ".join(f"d{eq.lhs.expr}/dt = {eq.rhs.doit().evalf(3)}" for eq in self.equations)
        return f"{law} ({self.extra:.1f} nats dearer; see .rivals)"


def rivals(search: Search) -> tuple[tuple[Rival, ...], Array]:
    """The rivals among the laws that the search fitted, cheapest first; and variances for theta's zero entries.

    A term that fails to pay its price is not known to be zero. It may be as large as the cheapest near law has it.
    """
    offered, best, found = search.problem.candidates, search.best.guess, []
    ours, sizes = offered.theta(best.law, best.mu).ravel(), search.problem.sizes
    variances = np.zeros(ours.size)
    for law, other in sorted(search.tried.items(), key=lambda tried: -tried[1].cost):
        if (extra := other.cost - search.best.cost) < NEAR and law != best.law:
            variances[list(law)] = other.mu**2 + other.std**2
            theta, std = offered.theta(law, other.mu), offered.theta(law, other.std) - offered.known
            # Against a law with no terms, a term is measured by the path's own speed.
            difference = np.linalg.norm((theta.ravel() - ours) / sizes) / (np.linalg.norm(ours / sizes) or 1)
            if difference > DIFFERENT or not set(best.law) <= set(law):
                written = equations(offered.xi, theta, std)
                found.append(Rival(max(extra, 0), theta, written, float(difference)))
    variances[list(best.law)] = 0
    return tuple(found[::-1]), variances


def alike(search: Search) -> tuple[sp.Eq, ...]:
    """Each of the law's terms that up to three others can imitate all along the path, with its imitation."""
    problem, best = search.problem, search.best.guess
    terms = problem.candidates.xi.terms
    xi = problem.candidates.terms.at(best.m.T, problem.grid.forcing[2], slice(None), False)[0]
    lengths = np.linalg.norm(xi, axis=1).clip(1e-300)
    Gamma = xi @ xi.T / lengths / lengths[:, None] + 1e-12 * np.eye(len(xi))
    simplest, found = np.argsort(problem.candidates.terms.powers.sum(axis=1), kind="stable"), []
    for k in sorted({place % len(terms) for place in best.law if place not in problem.candidates.kept}):
        for count in (1, 2, 3):
            others = np.fromiter(combinations(simplest[simplest != k][:40], count), (np.intp, (count,)))
            among = Gamma[others[..., None], others[:, None]]
            shares = np.linalg.solve(among, Gamma[k, others, None])[..., 0]
            # Large shares that cancel imitate any smooth function, so each is charged for the path's own error.
            left = 1 - np.vecdot(shares, Gamma[k, others]) + (ALIKE / 10) ** 2 * np.vecdot(shares, shares)
            if (left < ALIKE**2).any():
                j = (left < ALIKE**2).argmax()
                factors = shares[j] * lengths[k] / lengths[others[j]]
                imitation = sum(sp.Float(factor, 3) * terms[i] for factor, i in zip(factors, others[j]))
                found.append(sp.Eq(terms[k], imitation, evaluate=False))
                break
    return tuple(found)


def worded(search: Search, close: tuple[Rival, ...], imitated: tuple[sp.Eq, ...], D: Array) -> list[str]:
    """The doubts that deserve a warning."""
    problem, said = search.problem, []
    if serious := [rival for rival in close if rival.difference > DIFFERENT]:
        said.append(
            f"The data cannot tell this law from its rivals, such as {serious[0]}. "
            "Add readings, or a run from another start."
        )
    if imitated:
        said.append(
            f"Terms are alike along the path ({imitated[0].lhs} ≈ {imitated[0].rhs}; see .alike), as when a quantity "
            "is conserved. This law is the shortest, but may fail off the path: add a run from another start."
        )
    kick = D * problem.record.spacing  # the variance that the noise adds between two readings
    moves = search.start.m.var(axis=0) > problem.spread**2 / 2  # by more than the sensors' noise
    if (moves & (kick > 0.7 * problem.spread**2)).any():
        said.append(
            "Between two readings the fitted noise moves the state across its whole range, so the law says little. "
            "Read more often, or offer other terms."
        )
    elif len(problem.record.times) < SHORT and (problem.B**2 @ kick > 25 * search.best.guess.sigma**2).any():
        said.append(
            "The law misses by far more than sigma, and so few readings cannot tell process noise from a missing term."
        )
    return said
