"""When the data cannot tell: other laws that cost about the same, and terms that are alike or lost in the noise."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy as sp

from course_lib.models.dictionary import Equations, equations
from course_lib.models.svise.descent import quadratic
from course_lib.models.svise.problem import price_of
from course_lib.models.svise.search import Search
from course_lib.numerics.validate import Array

NEAR = 4.0  # nats: odds of about 50 to 1
DIFFERENT = 0.25  # the share of a law by which a rival must differ to be another story
SHORT = 50  # readings, below which the check of the one-step errors sees little
HIDDEN = 1 / 3  # the share of the drift that the readings' noise may hide
OWN_COST = 2.0  # nats: about what the doubt about its coefficient adds to a faint term's price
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


@np.errstate(all="ignore")
def unseen(search: Search) -> sp.Expr | None:
    """A term, cubic at most, that could change much of the drift and yet be lost in the readings' noise.

    In heavy noise every oscillation looks like a sine. A linear law then has no rival, since no other term can pay.
    """
    problem, offered, best = search.problem, search.problem.candidates, search.best.guess
    if not (others := np.setdiff1d(np.flatnonzero(offered.degrees <= 3), best.law).tolist()):
        return None
    theta, places = offered.theta(best.law, best.mu), [*best.law, *others]
    # With coefficients in units of `sizes`, and the terms scaled to match, each equation counts by its own speed.
    xi = offered.terms.at(best.m.T, problem.grid.forcing[2], slice(None), False)[0]
    xi = xi * problem.sizes[: len(xi), None]
    rows, columns = np.divmod(places, len(xi))
    Gamma = (xi @ xi.T)[np.ix_(columns, columns)] * (rows[:, None] == rows)
    prices = price_of(offered.prices, [[*best.law, place] for place in others])
    needed = 2 * (prices - price_of(offered.prices, list(best.law)) + OWN_COST)  # squared standard errors

    def change(sigma: Array) -> Array:
        """The change in the drift along the path, from each term that just fails to pay, as the law adapts."""
        wider = best._replace(law=tuple(places), mu=theta.flat[places], sigma=sigma)
        slopes = np.nan_to_num(
            quadratic(problem, wider).E[:, :-1] * problem.sizes[places], posinf=0, neginf=0
        )
        own, rest = np.split(slopes, [len(best.law)], axis=1)
        moves = np.r_[-np.linalg.lstsq(own, rest)[0], np.eye(len(others))]
        information = ((slopes @ moves) ** 2).sum(axis=0) + 1e-12
        return np.asarray(np.sqrt(needed * np.abs((moves * (Gamma @ moves)).sum(axis=0)) / information))

    # What far better sensors would miss too is hidden by the process noise, and is left to the rivals.
    hidden = change(best.sigma) - change(best.sigma / 10)
    if drift := np.linalg.norm(theta / problem.sizes.reshape(theta.shape) @ xi):
        share = hidden.max() / drift
    else:  # a law of no terms is in doubt if the path itself hardly stands out of the noise
        share = (best.sigma / (best.m @ problem.B.T).std(axis=0)).max()
    return offered.xi.terms[others[hidden.argmax()] % len(xi)] if share > HIDDEN else None


def worded(search: Search, close: tuple[Rival, ...], imitated: tuple[sp.Eq, ...], D: Array) -> list[str]:
    """The doubts that deserve a warning."""
    problem, said = search.problem, []
    if serious := [rival for rival in close if rival.difference > DIFFERENT]:
        said.append(
            f"The data cannot tell this law from its rivals, such as {serious[0]}. "
            "Add readings, or a run from another start."
        )
    elif (term := unseen(search)) is not None:
        said.append(
            f"The data cannot tell this law from others: a term in {term} could change much of the drift, and be "
            "lost in the readings' noise. Add readings, or use better sensors."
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
