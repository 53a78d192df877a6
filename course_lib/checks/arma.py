"""Checks for lesson 06. They write each value as a long sum of echoes, and condition one dense Gaussian."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import close, log_density
from course_lib.checks.edges import ANY, POSITIVE, expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _echoes(a: float, b: float, T: int) -> Array:
    """(T, 1 + T): row t holds the weights, in the value x[t], of the first state and of every shock."""
    state, *shocks = np.eye(T + 1)
    rows = []
    for shock in shocks:
        rows.append(state + shock)
        state = a * rows[-1] + b * shock
    return np.array(rows)


def _covariance(a: float, b: float, sigma2: float, T: int) -> Array:
    past = np.sum(((a + b) * a ** np.arange(20_000)) ** 2)  # the echoes that make up the first state
    echoes = _echoes(a, b, T)
    return sigma2 * echoes * np.r_[past, np.ones(T)] @ echoes.T


def _try_other_models(trial: Trials, **factors: Any) -> None:
    trial.vary(sigma2=POSITIVE, **factors)
    for a, b in ((0.999, 0.5), (-0.999, -0.3), (0.0, -1.0), (0.5, 1.0), (0.5, -0.5), (0.3, 0.0), (0.2, 4.0)):
        trial.until(f"a = {a} and b = {b}", a=a, b=b)


def _model(rng: Generator) -> tuple[float, float, float]:
    a, b, sigma2 = rng.uniform([0.4, 0.3, 1.5], [0.8, 0.9, 3.0]).round(2).tolist()
    return a, b, sigma2


def _series(rng: Generator, T: int) -> Array:
    return (rng.choice([-1, 1], T) * rng.uniform(0.5, 3, T)).round(2)


def _agrees(got: complex, expected: float) -> bool:
    return close([got.real, got.imag], [expected, 0])


@exercise("The first autocorrelation", "derive", marks=2)
def check_first_autocorrelation(answer: Answer, rng: Generator) -> str:
    a, b = sp.symbols("a b", real=True)
    got = formula(answer(a, b), a, b)
    u, v, _ = _model(rng)

    def right(u: float, v: float, got: sp.Expr = got) -> bool:
        matrix = _covariance(u, v, 1.0, 2)
        return _agrees(value_at(got, {a: u, b: v}), matrix[0, 1] / matrix[0, 0])

    if _agrees(value_at(got, {a: u, b: v}), _covariance(u, v, 1.0, 2)[0, 1]):
        raise Mistake("covariance for correlation", "That is the covariance. What must you divide it by?")
    if not right(u, v):
        refuse_slips("Your formula", got, lambda mended: right(u, v, mended) and right(-v, u, mended))
    if not right(u, 0):
        hint = "Already off for b = 0, where X_(t+1) is a X_t plus a new shock."
        raise Mistake("wrong for AR(1)", hint, a=u, b=0)
    if not right(0, v):
        hint = "Right for b = 0, off for a = 0. Which shock do two neighbours share, and what is Var X_t?"
        raise Mistake("wrong for MA(1)", hint, a=0, b=v)
    if not all(right(*point) for point in [(u, v), (u, -u), *rng.uniform(-0.8, 0.8, (3, 2)), (-u, 1 + v)]):
        hint = "Right for a = 0 and for b = 0, but off when neither is 0, where the terms in a b count."
        raise Mistake("cross term missing", hint)
    return "It matches the sum of the echoes, and vanishes where the roots cancel."


@exercise("Doubt on the circle", "derive", marks=2)
def check_variance_on_circle(answer: Answer, rng: Generator) -> str:
    sigma2, t = sp.Symbol("sigma2", positive=True), sp.Symbol("t", integer=True, positive=True)
    got = formula(answer(sigma2, t), sigma2, t)
    # The squared diagonal of a Cholesky factor holds each value's variance given those before it.
    V = np.linalg.cholesky(_covariance(0, -1, 1.0, 13)).diagonal() ** 2

    def matches(expected: Array, scale: float = 1.0) -> bool:
        values = [value_at(got, {sigma2: scale, t: step}) for step in range(1, 13)]
        return all(_agrees(value, scale * target) for value, target in zip(values, expected))

    if matches(V - 1):
        raise Mistake("new shock left out", "That is the doubt about the state. X_t also holds a new shock.")
    if matches(V[1:]):
        raise Mistake("one step ahead", "Your formula is one step early. At t = 1 nothing has been seen yet.")
    if not matches(V):
        t0 = next(k for k in range(1, 13) if not matches(V[:k]))
        hint = f"First off at t = {t0}: with sigma2 = 1, V_t is {V[t0 - 1]:.4g} there. Follow the recursion that far."
        raise Mistake("wrong variance", hint)
    if not matches(V, _model(rng)[2]):
        raise Mistake("wrong units", "Right for sigma2 = 1 only. It is a variance already, as is V_t.")
    return "The doubt fades as 1/t, so the first shock is never quite forgotten."


def _dense_loglik(a: float, b: float, sigma2: float, x: Array) -> float:
    seen = ~np.isnan(x)
    return log_density(x[seen], 0, _covariance(a, b, sigma2, len(x))[np.ix_(seen, seen)])


@exercise("The exact likelihood", "rebuild", library="models.arma models.kalman")
def check_arma11_loglik(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), x = _model(rng), _series(rng, 6)
    trial = Trials(answer, "log p", _dense_loglik, a=a, b=b, sigma2=sigma2, x=x)
    hint = "Off even for plain noise, where each value adds log N(x_t; 0, σ²)."
    trial("wrong Gaussian", hint, a=0.0, b=0.0, x=x[:2])
    hint = "Right for plain noise, off for one value, whose variance V_1 holds the stationary variance of S_1 too."
    trial("wrong start", hint, x=x[:1])
    hint = "Right for T = 1, off later with b = 0, where x_t tells you S_(t+1) exactly."
    trial("wrong AR step", hint, b=0.0)
    hint = (
        "Right for b = 0, off once the shock enters S_(t+1): its mean and its variance given x_t both count."
    )
    trial("wrong MA step", hint)
    trial("wrong MA step", "Right for positive a and b, off for negative ones.", a=-a, b=-b)
    trial("wrong MA step", "Right for |b| < 1, off for |b| > 1.", a=-a, b=-1 - b)
    hint = "Right without gaps, off with two, across which the mean and the variance must move on unaided."
    trial("wrong at a gap", hint, x=np.where([0, 0, 1, 1, 0, 0], np.nan, x))
    trial.until("the first and last values are missing", "wrong at a gap", x=np.r_[np.nan, x, np.nan])
    trial.until("b = −0.98 and T = 200, with a late gap", b=-0.98, x=np.r_[_series(rng, 193), np.nan, x])
    trial.until("the series is in other units", "depends on the units", sigma2=1e-7 * sigma2, x=3e-4 * x)
    _try_other_models(trial, x=ANY)
    return "Your recursion equals the dense Gaussian, gaps included."


def _dense_shocks(a: float, b: float, sigma2: float, x: Array) -> Array:
    return np.linalg.solve(_covariance(a, b, 1.0, len(x)), x) @ _echoes(a, b, len(x))[:, 1:]


@exercise("Shocks in hindsight", "extend", marks=3)
def check_shocks_in_hindsight(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), x = _model(rng), _series(rng, 9)
    trial = Trials(answer, "the result", _dense_shocks, a=a, b=b, sigma2=sigma2, x=x)
    got, alone = trial.results(x=x[:1])["the result"]
    if close(got, alone * (1 + b * (1 - alone / x[0]))):
        hint = "Off for T = 1, by just what λ_t in place of λ_(t+1) would add. The last shock has no future."
        raise trial.mistake("shifted by one step", hint, x=x[:1])
    hint = "Off for T = 1, where there is no future: only x_1 and its variance V_1 count."
    trial("wrong forward estimate", hint, x=x[:1])
    for T in (2, 9):
        got, right = trial.results(x=x[:T])["the result"]
        hint = f"Right for T = 1. For T = {T} the last shock is off, though λ_(T+1) = 0 adds nothing to it."
        if not close(got[::-1], right):
            expect("the last shock", got[-1], right[-1], trial.mistake("wrong last shock", hint, x=x[:T]))
    if close(got[:1], alone):
        hint = "The last shock is right, but the later values have not changed your view of ε_1. They hold its echo."
        raise trial.mistake("future ignored", hint)
    hint = "For T = 2 the last shock is right. The one before is not, so its term −Cov(ε_1, S_2 | x_1) λ_2 is off."
    trial("wrong correction", hint, x=x[:2])
    trial("wrong backward recursion", "Right for T = 2, off for longer series. How does λ_(t+1) enter λ_t?")
    trial.until("a and b are negative", "wrong for negative coefficients", a=-a, b=-b)
    hint = "Right for |b| < 1, off for |b| > 1. We want the shocks of the model as given."
    trial("wrong for |b| > 1", hint, a=-a, b=-1 - b)
    trial.until("b = −0.98 and T = 200", b=-0.98, x=_series(rng, 200))
    expect_any_units(answer, trial.usual, 1, sigma2=2, x=1)
    _try_other_models(trial, x=ANY)
    return "They equal dense Gaussian conditioning. You have written a smoother, a lesson early."


def _total(a: float, b: float, sigma2: float, m: float, P: float, n: int) -> tuple[float, float]:
    weights = _echoes(a, b, n).sum(axis=0)
    return m * weights[0], weights**2 @ np.r_[P, [sigma2] * n]


@exercise("Filling a reservoir", "extend", marks=3)
def check_total_forecast(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), (m, P) = _model(rng), rng.uniform(1.2, 3, 2).round(2).tolist()
    trial = Trials(answer, "mean, variance", _total, a=a, b=b, sigma2=sigma2, m=m, P=P, n=5)
    for n in (1, 2, 5):
        hint = f"The mean is off for n = {n}. It is the total of the n values if no new shock came."
        trial("wrong mean", hint, "mean", n=n)
    if close(trial.results(n=1)["variance"][0], sigma2):
        hint = "That is the new shock's variance alone. How sure are you of the state?"
        raise trial.mistake("state taken as known", hint, n=1)
    trial("wrong for one step", "The variance is off for n = 1, where the total is just S + ε.", n=1)
    if close(trial.results(P=0.0)["variance"][0], sigma2 * (_echoes(a, b, 5)[:, 1:] ** 2).sum()):
        hint = "You added the years' variances. But a wet year makes the next one wet: their errors agree."
        raise trial.mistake("correlations ignored", hint, P=0.0)
    for n in (2, 5):
        trial("wrong echoes", "Right for n = 1. Follow one shock: 1, then a + b, then what?", P=0.0, n=n)
    hint = "Right when the state is known (P = 0). What multiplies the state in the total? And so P?"
    trial("doubt about the state", hint)
    trial.until("a = 0.99 and n = 300", a=0.99, n=300)
    expect_any_units(answer, trial.usual, (1, 2), sigma2=2, m=1, P=2)
    _try_other_models(trial, m=ANY, P=POSITIVE)
    return "Right, correlations and all. Adding up the yearly variances would have misjudged the risk."
