"""Checks for lesson 06. They write each value as a long sum of echoes, and condition one dense Gaussian."""

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, log_density, numbers
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

PAST = 200  # steps before the record; an echo with |a| ≤ 0.8 has died by then


def _echoes(a: float, b: float, T: int) -> Array:
    """(T, PAST + T): row t holds the weight of every shock in the value x[t]."""
    shocks = np.eye(PAST + T)
    values = shocks.copy()
    for t in range(1, PAST + T):
        values[t] += a * values[t - 1] + b * shocks[t - 1]
    return values[PAST:]


def _covariance(a: float, b: float, sigma2: float, T: int) -> Array:
    echoes = _echoes(a, b, T)
    return sigma2 * echoes @ echoes.T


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
        raise Mistake(
            "wrong for AR(1)", "Already off for b = 0, where X_(t+1) is a X_t plus a new shock.", a=u, b=0
        )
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


@exercise("The exact likelihood", "rebuild", library="models.arma models.kalman")
def check_arma11_loglik(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), x = _model(rng), _series(rng, 6)
    gappy = np.where([0, 0, 1, 1, 0, 0], np.nan, x)
    trials = [
        (
            0.0,
            0.0,
            x[:2],
            "wrong Gaussian",
            "Off even for plain noise, where each value adds log N(x_t; 0, σ²).",
        ),
        (
            a,
            b,
            x[:1],
            "wrong start",
            "Right for plain noise, off for one value, whose variance V_1 holds the stationary variance of S_1 too.",
        ),
        (
            a,
            0.0,
            x,
            "wrong AR step",
            "Right for T = 1, off later with b = 0, where x_t tells you S_(t+1) exactly.",
        ),
        (
            a,
            b,
            x,
            "wrong MA step",
            "Right for b = 0, off once the shock enters S_(t+1): its mean and its variance given x_t both count.",
        ),
        (-a, -b, x, "wrong MA step", "Right for positive a and b, off for negative ones."),
        (-a, -1 - b, x, "wrong MA step", "Right for |b| < 1, off for |b| > 1."),
        (
            a,
            b,
            gappy,
            "wrong at a gap",
            "Right without gaps, off with two, across which the mean and the variance must move on unaided.",
        ),
        (
            a,
            b,
            np.r_[np.nan, x, np.nan],
            "wrong at a gap",
            "Right until the first and last values are missing.",
        ),
    ]

    def require(u: float, v: float, sigma2: float, values: Array, *fault: str, rtol: float = 1e-6) -> None:
        seen = ~np.isnan(values)
        expected = log_density(values[seen], 0, _covariance(u, v, sigma2, len(values))[np.ix_(seen, seen)])
        got = numbers(answer(u, v, sigma2, values))
        expect("log p", got, expected, Mistake(*fault, a=u, b=v, sigma2=sigma2, x=values), rtol)

    for u, v, values, misconception, hint in trials:
        require(u, v, sigma2, values, misconception, hint)
    expect_plain_zeros(answer, {"a": a, "b": b, "sigma2": sigma2, "x": x}, "x")
    hint = "Right for numbers near 1, but not for the same series in other units."
    require(a, b, 1e-8 * sigma2, 1e-4 * x, "depends on the units", hint, rtol=1e-3)
    return "Your recursion equals the dense Gaussian, gaps included."


@exercise("Shocks in hindsight", "extend", marks=3)
def check_shocks_in_hindsight(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), x = _model(rng), _series(rng, 9)
    for u, v, T in ((a, b, 1), (a, b, 2), (a, b, 4), (a, b, 9), (-a, -b, 9), (-a, -1 - b, 9)):
        echoes, example = _echoes(u, v, T), {"a": u, "b": v, "sigma2": sigma2, "x": x[:T]}
        expected = np.linalg.solve(echoes @ echoes.T, x[:T]) @ echoes[:, PAST:]
        got = numbers(answer(u, v, sigma2, x[:T]), (T,))
        if T == 1:
            alone = expected[0]
            share = 1 / (echoes @ echoes.T).item()  # of the innovation, which is the shock's
            if not close(got, expected) and close(got, expected * (1 + v * (1 - share))):
                hint = "Off for T = 1, by just what λ_t in place of λ_(t+1) would add. The last shock has no future."
                raise Mistake("shifted by one step", hint, **example)
            fault = (
                "wrong forward estimate",
                "Off for T = 1, where there is no future: only x_1 and its variance V_1 count.",
            )
        elif abs(v) > 1:
            fault = (
                "wrong for |b| > 1",
                "Right for |b| < 1, off for |b| > 1. We want the shocks of the model as given.",
            )
        elif v < 0:
            fault = "wrong for negative coefficients", "Right for positive a and b, off for negative ones."
        elif not close(got[-1], expected[-1]):
            hint = (
                f"Right for T = 1. For T = {T} the last shock is off, though λ_(T+1) = 0 adds nothing to it."
            )
            fault = "wrong last shock", hint
            expect("the last shock", got[-1], expected[-1], Mistake(*fault, **example))
        elif T == 2 and close(got[0], alone):
            fault = (
                "future ignored",
                "The last shock is right, but x_2 has not changed your view of ε_1. It holds its echo.",
            )
        elif T == 2:
            fault = (
                "wrong correction",
                "The last shock is right. The one before is not, so its term −Cov(ε_1, S_2 | x_1) λ_2 is off.",
            )
        else:
            fault = (
                "wrong backward recursion",
                "Right for T = 2, off for longer series. How does λ_(t+1) enter λ_t?",
            )
        expect("the result", got, expected, Mistake(*fault, **example))
    expect_plain_zeros(answer, example, "a", "b", "x")
    expect_any_units(answer, example, 1, sigma2=2, x=1)
    return "They equal dense Gaussian conditioning. You have written a smoother, a lesson early."


def _total(a: float, b: float, sigma2: float, m: float, P: float, n: int) -> tuple[float, Array]:
    """The mean of the total, and the covariance matrix of the n values."""
    state, *shocks = np.eye(n + 1)  # each quantity is a row of weights on the first state and the shocks
    rows = []
    for shock in shocks:
        rows.append(state + shock)
        state = a * rows[-1] + b * shock
    weights = np.array(rows)
    return m * weights[:, 0].sum(), weights * np.array([P, *[sigma2] * n]) @ weights.T


@exercise("Filling a reservoir", "extend", marks=3)
def check_total_forecast(answer: Answer, rng: Generator) -> str:
    (a, b, sigma2), (m, P) = _model(rng), rng.uniform(1.2, 3, 2).round(2).tolist()
    for u, doubt, n in ((a, P, 1), (a, 0.0, 2), (a, 0.0, 5), (a, P, 3), (-a, P, 12)):
        example = {"a": u, "b": b, "sigma2": sigma2, "m": m, "P": doubt, "n": n}
        mean, variance = arrays(answer(*example.values()), mean=(), variance=())
        expected, covariance = _total(u, b, sigma2, m, doubt, n)
        hint = f"The mean is off for n = {n}. It is the total of the n values if no new shock came."
        expect("the mean", mean, expected, Mistake("wrong mean", hint, **example))
        if close(variance, covariance.sum()):
            continue
        if n == 1 and close(variance, sigma2):
            hint = "That is the new shock's variance alone. How sure are you of the state?"
            raise Mistake("state taken as known", hint, **example)
        if n == 1:
            hint = "The variance is off for n = 1, where the total is just S + ε."
            expect("the variance", variance, covariance.sum(), Mistake("wrong for one step", hint, **example))
        if close(variance, covariance.trace()):
            hint = (
                "You added the years' variances. But a wet year makes the next one wet: their errors agree."
            )
            raise Mistake("correlations ignored", hint, **example)
        if doubt:
            hint = "Right when the state is known (P = 0). What multiplies the state in the total? And so P?"
            raise Mistake("doubt about the state", hint, **example)
        raise Mistake(
            "wrong echoes", "Right for n = 1. Follow one shock: 1, then a + b, then what?", **example
        )
    expect_plain_zeros(answer, example, "a", "b", "m")
    expect_any_units(answer, example, (1, 2), sigma2=2, m=1, P=2)
    return "Right, correlations and all. Adding up the yearly variances would have misjudged the risk."
