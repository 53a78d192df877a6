"""Checks for lab 4. Each recursion is compared with one dense Gaussian."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.linalg import expm
from scipy.special import lambertw

from course_lib.checks.compare import arrays, close, divergence, log_density
from course_lib.checks.edges import ANY, MILD, POSITIVE
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials, stand_in
from course_lib.checks.verdict import Mistake
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.validate import Array

TITLE = "How nervous is the market?"
AFTER = "13"


@exercise("Across a gap", "extend", marks=2, library="models.linear_sde models.sde")
def check_coast(answer: Answer, rng: Generator) -> str:
    def solved(m: float, P: float, gap: float, rate: float, level: float, D: float) -> Array:
        moments = np.array([[-rate, 0, rate * level], [0, -2 * rate, D], [0, 0, 0]])  # d/dt of (m, P, 1)
        return expm(moments * gap) @ [m, P, 1]

    drawn = rng.uniform([1, 0.3, 0.5, 0.3, -2, 0.3], [2, 1, 2, 0.9, -1, 0.9]).round(2).tolist()
    trial = Trials(
        answer, "mean, variance", solved, **dict(zip(("m", "P", "gap", "rate", "level", "D"), drawn))
    )
    trial("wrong mean", "The mean does not solve its moment equation.", "mean")
    trial("wrong variance", "The variance does not solve its moment equation.")
    trial.vary(m=ANY, P=(0, *POSITIVE), gap=(0, 1e-3, 5000), rate=POSITIVE, level=ANY, D=(0, *POSITIVE))
    trial.until("the state is known, and the gap and D are small", P=0.0, gap=0.01, D=0.001)
    trial.until("the rate is small and the gap long", rate=1e-4, gap=5000.0)
    return "The mean and the variance solve the moment equations, over short gaps and long."


def _dense_filter(move: Any, m0: float, P0: float, t: Array, z: Array, R: Array) -> tuple[Any, ...]:
    (wind, D), since, beliefs = move.args, t - t[0], []
    mean, K = m0 + wind * since, P0 + D * np.minimum.outer(since, since)
    for n in range(len(t)):
        read = np.flatnonzero(~np.isnan(z[: n + 1]))
        V = (K + np.diag(R))[np.ix_(read, read)]
        weights = np.linalg.solve(V, K[read, n])
        beliefs.append([mean[n] + weights @ (z - mean)[read], K[n, n] - weights @ K[read, n]])
    return *np.transpose(beliefs), log_density(z[read], mean[read], V)


@exercise("A filter at uneven times", "extend", marks=4, library="models")
def check_uneven_filter(answer: Answer, rng: Generator) -> str:
    def windy(wind: float, D: float) -> Answer:
        name = f"(m + {wind:g} gap, P + {D:g} gap)"
        return stand_in(name, lambda wind, D, m, P, gap: (m + wind * gap, P + D * gap), wind, D)

    m0, P0, wind, D = rng.uniform(0.5, 1.5, 4).round(2)
    t, z, R = 3 + rng.uniform(0.2, 2, 7).cumsum(), rng.normal(0, 2, 7), rng.uniform(0.3, 2, 7)
    usual = {"move": windy(wind, D), "m0": m0, "P0": P0, "t": t, "z": z, "R": R}
    trial = Trials(answer, "means, variances, loglik", _dense_filter, **usual)
    trial("first update wrong", "Already off for one reading.", t=t[:1], z=z[:1], R=R[:1])
    hint = "Right for one reading, off for three that are 1 apart."
    trial("move wrong", hint, t=np.arange(3.0), z=z[:3], R=R[[0] * 3])
    trial("wrong gap", "Right when the gaps are all 1, off when they are uneven.", R=R[[0] * 7])
    trial("wrong R", "Right for one R, off when each reading has its own.")
    hint = "Right when nothing is missing, off with NaN in z."
    trial("missing reading", hint, z=np.where(np.isin(np.arange(7), [0, 3, 4, 6]), np.nan, z))
    trial.vary(m0=ANY, P0=POSITIVE, t=POSITIVE, z=ANY, R=POSITIVE)
    small = {"move": windy(0, 1e-6 * D), "m0": 0.0, "P0": 1e-6 * P0, "z": 1e-3 * z, "R": 1e-6 * R}
    trial.until("the readings are in units 1,000 times larger", "depends on the units", **small)
    trial.until("the times are near 900, and close together", move=windy(100, 100), t=900 + t / 1000)
    return "Your beliefs and likelihood are those of one dense Gaussian, with gaps too."


@exercise("Measuring the noise", "extend", marks=3)
def check_likely_range(answer: Answer, rng: Generator) -> str:
    for unit, n, low, high, where in (
        (1, 20, 0.01, 100, "near 1"),
        (1e-7, 20, 1e-10, 1, "near 1e-7"),
        (1e4, 20, 1e-3, 1e7, "near 1e4"),
        (1, 1e4, 0.75, 1e9, "that is very sharp and near the low end"),
        (1, 1e4, 1e-9, 1.3, "that is very sharp and near the high end"),
        (1, 1, 1e-3, 1e6, "that is very broad"),
    ):
        best, n = unit * rng.uniform(0.8, 1.2), n * rng.uniform(0.7, 1.3)
        loglik = _variance_likelihood(best, n, rng.uniform(100, 900) * (-1) ** (n < 100), low, high)
        lower, peak, upper = map(float, arrays(answer(loglik, low, high), lower=(), best=(), upper=()))
        case = f"With a peak {where}, from {low:g} to {high:g},"
        if not close(peak, best, 1.1e-3, 0):
            hint = f"{case} best is {peak:.5g} and should be {best:.5g}."
            raise Mistake("peak missed" if where == "near 1" else "peak missed at another scale", hint)
        if not 0 < lower < peak < upper:
            hint = f"Expected 0 < lower < best < upper, and got {lower:.4g}, {peak:.4g}, {upper:.4g}."
            raise Mistake("wrong order", hint)
        ends = np.array([-best / lambertw(-np.exp(-1 - 4 / n), branch).real for branch in (-1, 0)])
        if not close([lower, upper] / ends, [1, 1], 1.1e-3):
            drops = [n / 2 * (np.log(D / best) + best / D - 1) for D in (lower, upper)]
            hint = f"{case} best is right. But your ends lie {drops[0]:.4g} and {drops[1]:.4g} nats below it, not 2."
            raise Mistake("wrong ends", hint)
    return "You find the peak and both ends, at any scale."


def _variance_likelihood(best: float, n: float, offset: float, low: float, high: float) -> Any:
    calls = [0]

    def loglik(D: float) -> float:
        calls[0] += np.size(D)
        if calls[0] > 300:
            raise RuntimeError("loglik was asked for more than 300 values")
        if np.min(D) < 0.999 * low or np.max(D) > 1.001 * high:
            raise ValueError(f"loglik is defined only from {low:g} to {high:g}, and was asked for {D}")
        return offset - n / 2 * (np.log(D / best) + best / D - 1)

    return loglik


@exercise("The honest misfit", "derive", marks=2)
def check_return_misfit(answer: Answer, rng: Generator) -> str:
    symbols = [*sp.symbols("r m", real=True), sp.Symbol("P", positive=True)]
    got, (eps, w) = formula(answer(*symbols), *symbols), gauss_hermite(1, 40)
    cases = rng.uniform([-2, -1, 0.3], [2, 1, 1.5], (4, 3))

    def gaps(expression: sp.Expr, spread: float = 1.0) -> Array:
        """How far it is from the average by quadrature, with the cases' variances multiplied by `spread`."""
        at = cases * [1, 1, spread]
        x = at[:, 1:2] + np.sqrt(at[:, 2:]) * eps.T
        right = (np.log(2 * np.pi * np.exp(x)) + at[:, :1] ** 2 / np.exp(x)) / 2 @ w
        return np.array([complex(expression.evalf(subs=dict(zip(symbols, case)))) for case in at]) - right

    if np.abs(gaps(got)).max() < 1e-7:
        return "That is the average misfit. Notice that it grows with P, and the more for a large return."
    if np.abs(gaps(got) - gaps(got)[0]).max() < 1e-7:
        raise Mistake("constant offset", f"Your formula is off by the constant {gaps(got)[0].real:.4g}.")
    refuse_slips("Your formula", got, lambda mended: bool(np.abs(gaps(mended)).max() < 1e-7))
    if np.abs(gaps(got, 1e-12)).max() < 1e-7:
        hint = "Right as P tends to 0, off for larger P. What is the average of e^(-x)?"
        raise Mistake("wrong average", hint)
    hint = "Already off as P tends to 0, where it should be -log N(r; 0, variance e^m)."
    raise Mistake("wrong density", hint)


def _chain(rng: Generator, N: int) -> tuple[Array, Array, Array]:
    """Slopes, the first of them zero; offsets; and variances."""
    return np.r_[0, rng.uniform(0.3, 0.95, N - 1)], rng.normal(size=N), rng.uniform(0.3, 1.5, N)


def _dense(slopes: Array, offsets: Array, variances: Array) -> tuple[Array, Array]:
    reach = np.linalg.inv(np.eye(len(slopes)) - np.diag(slopes[1:], -1))
    return reach @ offsets, reach * variances @ reach.T


def _misfit(y: Array, weight: Any, pull: float = 0.0) -> Answer:
    def misfit(m: Array, P: Array) -> tuple[Array, Array, Array]:
        e, P = np.asarray(m) - y, np.asarray(P)
        value = weight * (e**4 + 6 * e * e * P + 3 * P * P) + pull * e
        return value, weight * (4 * e**3 + 12 * e * P) + pull, weight * 6 * (e * e + P)

    return stand_in(f"the average of {weight} (x - y)⁴ + {pull} (x - y), where y = {y.round(2)}", misfit)


def _try_chains(trial: Trials, drawn: Answer) -> None:
    """`drawn(N, weight, pull)` makes the inputs."""
    A, c, Q = trial.usual["prior"]
    trial.until("A is negative", prior=(-A, c, Q))
    trial.until("A is above 1", prior=(3 * A, c, Q))
    trial.until("c is in the hundreds", prior=(A, 300 * c, Q))
    for factor in (1e-4, 1e3):
        trial.until(f"Q is multiplied by {factor:g}", prior=(A, c, factor * Q))
    news = "the misfit is linear in m, so that it takes both signs and has no slope in P"
    trial.until(news, "zero treated specially", **drawn(4, 0, -3))
    trial.until("the misfit is very steep", **drawn(4, 1e3))
    trial.until("there are 80 states", **drawn(80, 0.001))


@exercise("The free energy of a chain", "extend", marks=4, library="models")
def check_chain_cost(answer: Answer, rng: Generator) -> str:
    def dense(prior: Any, q: Any, misfit: Answer) -> tuple[Array, float]:
        cov = _dense(q[1], q[0], q[2])[1]
        return cov.diagonal(), divergence(q[0], cov, *_dense(*prior)) + misfit(q[0], cov.diagonal())[0].sum()

    def drawn(N: int, weight: float, pull: float = 0.0, same_slopes: bool = False) -> dict[str, Any]:
        prior, (a, m, S) = _chain(rng, N), _chain(rng, N)
        q = m, prior[0] if same_slopes else a, S
        return {"prior": prior, "q": q, "misfit": _misfit(rng.normal(size=N), weight, pull)}

    trial = Trials(answer, "P, C", dense, **drawn(5, 0.1))
    trial("wrong variances", "P should hold the variances under q.", "P")
    hint = "Already off for one state and no misfit, where C is the KL of two Gaussians."
    trial("first KL wrong", hint, **drawn(1, 0))
    hint = "Right for one state, off for five with a = A and no misfit."
    trial("means wrong", hint, **drawn(5, 0, same_slopes=True))
    trial("slopes wrong", "Right when a = A, off when they differ. There is no misfit yet.", **drawn(5, 0))
    trial("misfit wrong", "Your KL is right, but C is off once the misfit is not zero.")
    m, a, S = trial.usual["q"]
    trial.until("a is negative and steep", q=(m, -3 * a, S))
    trial.until("S is tiny", q=(m, a, 1e-4 * S))
    _try_chains(trial, drawn)
    return "That is the KL between the two whole chains, plus the misfit."


@exercise("One whole sweep", "extend", marks=5, library="models", exact=True)
def check_whole_sweep(answer: Answer, rng: Generator) -> str:
    def dense(prior: Any, m: Array, P: Array, misfit: Answer) -> tuple[Array, ...]:
        (mean, K), (_, j, k) = _dense(*prior), misfit(m, P)
        cov = np.linalg.inv(np.linalg.inv(K) + np.diag(2 * k))
        slopes = np.r_[0, cov.diagonal(-1) / cov.diagonal()[:-1]]  # regress each state on the one before
        rest = cov.diagonal() - slopes * np.r_[0, cov.diagonal(-1)]
        return m + cov @ (np.linalg.solve(K, mean - m) - j), slopes, rest

    def drawn(N: int, weight: Any, pull: float = 0.0) -> dict[str, Any]:
        prior, (_, m, P) = _chain(rng, N), _chain(rng, N)
        return {"prior": prior, "m": m, "P": P, "misfit": _misfit(rng.normal(size=N), weight, pull)}

    trial = Trials(answer, "m, a, S", dense, **drawn(6, 0.1))
    trial("first state wrong", "Already off for one state.", "S, a, m", **drawn(1, 0.1))
    hint = "Right for one state, off for three with no misfit, where q should become the prior."
    trial("prior not recovered", hint, "S, a, m", **drawn(3, 0))
    hint = "Right with no misfit, off for two states with a reading at the last."
    trial("prices not carried", hint, "S, a, m", **drawn(2, np.r_[0, 0.1]))
    hint = "Right for two states with a reading at the last, off with a reading at both."
    trial("jumps not added", hint, "S, a, m", **drawn(2, 0.1))
    trial("recursion wrong", "Right for two states, off for six.", "S, a, m")
    _try_chains(trial, drawn)
    trial.vary(m=MILD)
    return "Your two passes find the minimum that a dense solve does."
