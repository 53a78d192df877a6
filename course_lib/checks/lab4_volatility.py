"""Checks for lab 4. Each recursion is compared with one dense Gaussian."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.linalg import expm

from course_lib.checks.compare import arrays, close, log_density
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "How nervous is the market?"
AFTER = "13"


@exercise("Across a gap", "extend", marks=2, library="models.linear_sde models.sde")
def check_coast(answer: Answer, rng: Generator) -> str:
    m, P, rate, level, D = rng.uniform([1, 0.3, 0.3, -2, 0.3], [2, 1, 0.9, -1, 0.9]).round(2)
    moments = np.array([[-rate, 0, rate * level], [0, -2 * rate, D], [0, 0, 0]])  # d/dt of (m, P, 1)
    for gap in (rng.uniform(0.5, 2), 0.0, 5000.0):
        got = arrays(answer(m, P, gap, rate, level, D), mean=(), variance=())
        given = {"m": m, "P": P, "gap": gap, "rate": rate, "level": level, "D": D}
        for name, value, right in zip(("mean", "variance"), got, expm(moments * gap) @ [m, P, 1]):
            hint = f"After a gap of {gap:.3g}, the {name} does not solve its moment equation."
            expect(f"the {name}", value, right, Mistake(f"wrong {name}", hint, **given))
    return "The mean and the variance solve the moment equations, over short gaps and long."


@exercise("A filter at uneven times", "extend", marks=4, library="models")
def check_uneven_filter(answer: Answer, rng: Generator) -> str:
    m0, P0, wind, D = rng.uniform(0.5, 1.5, 4).round(2)
    t, z, R = 3 + rng.uniform(0.2, 2, 7).cumsum(), rng.normal(0, 2, 7), rng.uniform(0.3, 2, 7)

    def move(m: float, P: float, gap: float) -> tuple[float, float]:  # Brownian motion in a wind
        return m + wind * gap, P + D * gap

    gappy = np.where(np.isin(np.arange(7), [0, 3, 4, 6]), np.nan, z)
    for misconception, seen, times, values, noise in (
        ("first update wrong", "Already off for one reading.", t[:1], z[:1], R[:1]),
        (
            "move wrong",
            "Right for one reading, off for three that are 1 apart.",
            np.arange(3.0),
            z[:3],
            R[[0] * 3],
        ),
        ("wrong gap", "Right when the gaps are all 1, off when they are uneven.", t, z, R[[0] * 7]),
        ("wrong R", "Right for one R, off when each reading has its own.", t, z, R),
        ("missing reading", "Right when nothing is missing, off with NaN in z.", t, gappy, R),
    ):
        N, since = len(times), times - times[0]
        got = arrays(answer(move, m0, P0, times, values, noise), means=(N,), variances=(N,), loglik=())
        mean, K, beliefs = m0 + wind * since, P0 + D * np.minimum.outer(since, since), []
        for n in range(N):
            read = np.flatnonzero(~np.isnan(values[: n + 1]))
            V = (K + np.diag(noise))[np.ix_(read, read)]
            weights = np.linalg.solve(V, K[read, n])
            beliefs.append([mean[n] + weights @ (values - mean)[read], K[n, n] - weights @ K[read, n]])
        right = *np.transpose(beliefs), log_density(values[read], mean[read], V)
        for name, value, expected in zip(("means", "variances", "loglik"), got, right):
            expect(
                name, value, expected, Mistake(misconception, seen, m0=m0, P0=P0, t=times, z=values, R=noise)
            )
    return "Your beliefs and likelihood are those of one dense Gaussian, with gaps too."


@exercise("Measuring the noise", "extend", marks=3)
def check_likely_range(answer: Answer, rng: Generator) -> str:
    for unit, low, high, where in (
        (1, 0.01, 100, "near 1"),
        (1e-7, 1e-10, 1, "near 1e-7"),
        (1e4, 1e-3, 1e7, "near 1e4"),
    ):
        best, n = unit * rng.uniform(0.5, 2), rng.uniform(10, 30)
        loglik = _variance_likelihood(best, n, rng.uniform(-900, -100))
        lower, peak, upper = map(float, arrays(answer(loglik, low, high), lower=(), best=(), upper=()))
        if not close(peak, best, 2e-3, 0):
            hint = (
                f"With a peak {where}, from {low:g} to {high:g}, best is {peak:.5g} and should be {best:.5g}."
            )
            raise Mistake("peak missed" if unit == 1 else "peak missed at another scale", hint)
        if not 0 < lower < peak < upper:
            raise Mistake(
                "wrong order",
                f"Expected 0 < lower < best < upper, and got {lower:.4g}, {peak:.4g}, {upper:.4g}.",
            )
        drops = [n / 2 * (np.log(D / best) + best / D - 1) for D in (lower, upper)]
        if not close(drops, [2, 2], 0.01):
            hint = f"Right peak {where}, but at your ends loglik is {drops[0]:.3g} and {drops[1]:.3g} below it, not 2."
            raise Mistake("wrong ends", hint)
    return "You find the peak and both ends, at any scale."


def _variance_likelihood(best: float, n: float, offset: float) -> Any:
    calls = [0]

    def loglik(D: float) -> float:
        calls[0] += np.size(D)
        if calls[0] > 300:
            raise RuntimeError("loglik was asked for more than 300 values")
        return offset - n / 2 * (np.log(D) + best / D)

    return loglik


@exercise("The honest misfit", "derive", marks=2)
def check_return_misfit(answer: Answer, rng: Generator) -> str:
    symbols = [*sp.symbols("r m", real=True), sp.Symbol("P", positive=True)]
    got, (eps, w) = formula(answer(*symbols), *symbols), np.polynomial.hermite_e.hermegauss(40)
    cases = rng.uniform([-2, -1, 0.3], [2, 1, 1.5], (4, 3))

    def gaps(expression: sp.Expr, spread: float = 1.0) -> Array:
        """How far it is from the average by quadrature, with the cases' variances multiplied by `spread`."""
        at = cases * [1, 1, spread]
        x = at[:, 1:2] + np.sqrt(at[:, 2:]) * eps
        right = (np.log(2 * np.pi * np.exp(x)) + at[:, :1] ** 2 / np.exp(x)) / 2 @ w / w.sum()
        return np.array([complex(expression.evalf(subs=dict(zip(symbols, case)))) for case in at]) - right

    if np.abs(gaps(got)).max() < 1e-7:
        return "That is the average misfit. Notice that it grows with P, and the more for a large return."
    if np.abs(gaps(got) - gaps(got)[0]).max() < 1e-7:
        raise Mistake("constant offset", f"Your formula is off by the constant {gaps(got)[0].real:.4g}.")
    refuse_slips("Your formula", got, lambda mended: bool(np.abs(gaps(mended)).max() < 1e-7))
    if np.abs(gaps(got, 1e-12)).max() < 1e-7:
        raise Mistake(
            "wrong average", "Right as P tends to 0, off for larger P. What is the average of e^(-x)?"
        )
    raise Mistake(
        "wrong density", "Already off as P tends to 0, where it should be -log N(r; 0, variance e^m)."
    )


def _chain(rng: Generator, N: int) -> tuple[Array, Array, Array]:
    """Slopes, the first of them zero; offsets; and variances."""
    return np.r_[0, rng.uniform(0.3, 0.95, N - 1)], rng.normal(size=N), rng.uniform(0.3, 1.5, N)


def _dense(slopes: Array, offsets: Array, variances: Array) -> tuple[Array, Array]:
    reach = np.linalg.inv(np.eye(len(slopes)) - np.diag(slopes[1:], -1))
    return reach @ offsets, reach * variances @ reach.T


def _quartic_misfit(y: Array, weight: Any) -> Any:
    """E[weight (x − y)⁴], with its slopes."""

    def misfit(m: Array, P: Array) -> tuple[Array, Array, Array]:
        e, P = np.asarray(m) - y, np.asarray(P)
        return (
            weight * (e**4 + 6 * e * e * P + 3 * P * P),
            weight * (4 * e**3 + 12 * e * P),
            weight * 6 * (e * e + P),
        )

    return misfit


@exercise("The free energy of a chain", "extend", marks=4, library="models")
def check_chain_cost(answer: Answer, rng: Generator) -> str:
    for misconception, seen, N, same_slopes, weight in (
        (
            "first KL wrong",
            "Already off for one state and no misfit, where C is the KL of two Gaussians.",
            1,
            True,
            0,
        ),
        ("means wrong", "Right for one state, off for five with a = A and no misfit.", 5, True, 0),
        ("slopes wrong", "Right when a = A, off when they differ. There is no misfit yet.", 5, False, 0),
        ("misfit wrong", "Your KL is right, but C is off once the misfit is not zero.", 5, False, 0.1),
    ):
        prior, (a, m, S) = _chain(rng, N), _chain(rng, N)
        a, misfit = prior[0] if same_slopes else a, _quartic_misfit(rng.normal(size=N), weight)
        P, C = arrays(answer(prior, (m, a, S), misfit), P=(N,), C=())
        (mean, K), cov = _dense(*prior), _dense(a, m, S)[1]
        given = {"prior": prior, "q": (m, a, S)}
        expect(
            "P",
            P,
            cov.diagonal(),
            Mistake("wrong variances", "P should hold the variances under q.", **given),
        )
        kl = log_density(m, m, cov) - log_density(m, mean, K) + (np.linalg.solve(K, cov).trace() - N) / 2
        expect("C", C, kl + misfit(m, P)[0].sum(), Mistake(misconception, seen, **given))
    return "That is the KL between the two whole chains, plus the misfit."


@exercise("One whole sweep", "extend", marks=5, library="models", exact=True)
def check_whole_sweep(answer: Answer, rng: Generator) -> str:
    for misconception, seen, N, weight in (
        ("first state wrong", "Already off for one state.", 1, 0.1),
        (
            "prior not recovered",
            "Right for one state, off for three with no misfit, where q should become the prior.",
            3,
            0,
        ),
        (
            "prices not carried",
            "Right with no misfit, off for two states with a reading at the last.",
            2,
            np.r_[0, 0.1],
        ),
        (
            "jumps not added",
            "Right for two states with a reading at the last, off with a reading at both.",
            2,
            0.1,
        ),
        ("recursion wrong", "Right for two states, off for six.", 6, 0.1),
    ):
        prior, (_, m, P) = _chain(rng, N), _chain(rng, N)
        misfit = _quartic_misfit(rng.normal(size=N), weight)
        new_m, a, S = arrays(answer(prior, m, P, misfit), m=(N,), a=(N,), S=(N,))
        (mean, K), (_, j, k) = _dense(*prior), misfit(m, P)
        cov = np.linalg.inv(np.linalg.inv(K) + np.diag(2 * k))
        slopes = np.r_[0, cov.diagonal(-1) / cov.diagonal()[:-1]]  # regress each state on the one before
        rest = cov.diagonal() - slopes * np.r_[0, cov.diagonal(-1)]
        best = m + cov @ (np.linalg.solve(K, mean - m) - j)
        for name, value, right in (("S", S, rest), ("a", a, slopes), ("m", new_m, best)):
            expect(name, value, right, Mistake(misconception, seen, prior=prior, m=m, P=P, j=j, k=k))
    return "Your two passes find the minimum that a dense solve does."
