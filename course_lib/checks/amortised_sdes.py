"""Checks for lesson 15. They list every possible draw, or average by cubature."""

from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.validate import Array


def _drift_of_q(x: Any, D: Any, m: Any, s: Any, dm_dt: Any, ds_dt: Any) -> Any:
    """The spring that the moment equations ask for."""
    G = (D - 2 * s * ds_dt) / (2 * s * s)
    return dm_dt - G * (x - m)


# No longer in the set. It stays so that answers handed in to it are marked.
@exercise("No sampling for a linear drift", "derive", marks=2)
def check_linear_drift_price(answer: Answer, rng: Generator) -> str:
    a, m, dm_dt, ds_dt = sp.symbols("a m dm_dt ds_dt", real=True)
    D, s = sp.symbols("D s", positive=True)
    symbols = a, D, m, s, dm_dt, ds_dt
    got = formula(answer(*symbols), *symbols)

    def price(*states: Any) -> Any:
        return sum((a * x + _drift_of_q(x, *symbols[1:])) ** 2 for x in states) / (2 * D * len(states))

    if same(got, price(m - s, m + s)):
        return "It matches the average over q."
    if same(got, price(m)):
        raise Mistake(
            "means only", "That is ℓ at x = m. The part of r that multiplies ε has a mean square too."
        )
    refuse_slips("Your formula", got, lambda mended: same(mended, price(m - s, m + s)))
    if same(got.subs(a, 0), price(m - s, m + s).subs(a, 0)):
        raise Mistake(
            "wrong drift term", "Right for a = 0. The drift at x = m + s ε adds to both parts of r."
        )
    raise Mistake("wrong without a drift", "Already off for a = 0, where ℓ is just g²/(2D).")


@exercise("A draw and its mirror image", "derive", marks=2, replaces=check_linear_drift_price)
def check_mirrored_variance(answer: Answer, rng: Generator) -> str:
    (r0, r1), D = sp.symbols("r0 r1", real=True), sp.Symbol("D", positive=True)
    got = [formula(part, r0, r1, D) for part in parts(answer(r0, r1, D), "independent", "mirrored")]
    rule = [
        (-sp.sqrt(3), sp.Rational(1, 6)),
        (0, sp.Rational(2, 3)),
        (sp.sqrt(3), sp.Rational(1, 6)),
    ]  # exact to ε⁵

    def variance(pairs: list[tuple[Any, Any, Any]]) -> sp.Expr:
        estimates = [
            (((r0 + r1 * e1) ** 2 + (r0 + r1 * e2) ** 2) / (4 * D), weight) for e1, e2, weight in pairs
        ]
        return sum(w * x**2 for x, w in estimates) - sum(w * x for x, w in estimates) ** 2

    independent = variance([(e1, e2, w1 * w2) for e1, w1 in rule for e2, w2 in rule])
    if not same(got[0], independent):
        refuse_slips("The first variance", got[0], lambda mended: same(mended, independent))
        if same(got[0].subs(r0, 0), independent.subs(r0, 0)):
            raise Mistake(
                "wrong cross term", "The first variance is right for r0 = 0 only, where ℓ has no term in ε."
            )
        raise Mistake(
            "wrong for a square", "The first variance is off even for r0 = 0, where ℓ is a multiple of ε²."
        )
    if not same(got[1], mirrored := variance([(e, -e, w) for e, w in rule])):
        refuse_slips("The second variance", got[1], lambda mended: same(mended, mirrored))
        raise Mistake(
            "wrong mirror", "The first variance is right, the second not. What is left of ℓ(ε) + ℓ(−ε)?"
        )
    return "The mirror cancels the term in ε and doubles the variance of the rest. It wins when r1² < 2 r0²."


@exercise("Never the same window twice", "derive", marks=2)
def check_window_variance(answer: Answer, rng: Generator) -> str:
    symbols = sp.symbols("n_windows batch v", positive=True)
    got = formula(answer(*symbols), *symbols)
    n_windows, size, v = symbols
    if same(got, n_windows * (n_windows - size) * v / size):
        hint = "Close. That would hold if v were divided by N_w − 1. For batch = 1, the variance is N_w² v."
        raise Mistake("sample variance", hint)
    for n, batch, misconception, hint in [
        (5, 1, "wrong for one window", "Already off for batch = 1, where the estimate is N_w c_i."),
        (
            5,
            5,
            "draws taken as independent",
            "Right for batch = 1. But batch = n_windows draws every window, which should leave no variance.",
        ),
        (7, 3, "wrong in between", "Right for batch = 1 and for batch = n_windows, but not in between."),
        (9, 4, "wrong in between", "Right for batch = 1 and for batch = n_windows, but not in between."),
    ]:
        costs = rng.normal(size=n).round(2)
        variance = np.var([n * np.mean(drawn) for drawn in combinations(costs, batch)])
        if not close(value_at(got, dict(zip(symbols, (n, batch, costs.var())))).real, variance):
            raise Mistake(misconception, hint, n_windows=n, batch=batch, v=costs.var())
    return "It matches the variance over every possible draw."


@exercise("The integral, with no solver", "rebuild")
def check_sampled_integral(answer: Answer, rng: Generator) -> str:
    for shape, tau, n_windows, noise, misconception, hint in [
        (
            (1, 1, 1),
            1.0,
            1,
            0,
            "wrong at the mean",
            "Already off for one point with ε = 0, where the result is just ℓ.",
        ),
        (
            (1, 1, 1),
            1.0,
            1,
            1,
            "wrong away from the mean",
            "Right for ε = 0, off otherwise. Both x and g hold a term in ε.",
        ),
        ((1, 1, 2), 1.0, 1, 1, "wrong for several states", "Right for one state. ℓ adds over the states."),
        (
            (3, 4, 2),
            0.7,
            11,
            1,
            "wrong scale",
            "Right for one point. What stretch of time does each stand for?",
        ),
    ]:
        m, dm_dt, ds_dt, eps = rng.uniform(0.5, 1.5, (4, *shape)) * np.reshape(
            [1, -1, -1, noise], (4, 1, 1, 1)
        )
        D, s = rng.uniform(0.2, 0.8, shape[2]), rng.uniform(0.2, 0.8, shape)
        got = numbers(answer(np.tanh, D, m, s, dm_dt, ds_dt, eps, tau, n_windows))
        x = m + s * eps
        gaps = (np.tanh(x) - _drift_of_q(x, D, m, s, dm_dt, ds_dt)).reshape(-1, len(D))
        mistake = Mistake(misconception, hint, f="tanh", D=D, m=m, s=s, dm_dt=dm_dt, ds_dt=ds_dt, eps=eps)
        expect("the estimate", got, tau * n_windows * np.mean([r @ (r / D) / 2 for r in gaps]), mistake)
    inputs = {
        "f": np.negative,
        "D": D,
        "m": m,
        "s": s,
        "dm_dt": dm_dt,
        "ds_dt": ds_dt,
        "eps": eps,
        "tau": tau,
        "n_windows": n_windows,
    }
    expect_plain_zeros(answer, inputs, "m", "dm_dt", "ds_dt")
    expect_any_units(answer, inputs, 0, D=2, m=1, s=1, dm_dt=1, ds_dt=1)
    return "Each point has the right price, and stands for the right stretch of time."


@exercise("Drawing the windows that matter", "extend", marks=3)
def check_window_odds(answer: Answer, rng: Generator) -> str:
    for n in (3, 8):
        squares = rng.permutation(np.geomspace(1, 50, n) * rng.uniform(0.8, 1.2, n)).round(2)
        p, w = arrays(answer(squares), p=(n,), w=(n,))
        if (p <= 0).any() or not close(p.sum(), 1):
            raise Mistake("not probabilities", "p must be positive and add up to 1.", mean_squares=squares)
        if not close(p * w, np.ones(n)):
            hint = "On average, some window counts more or less than once. Write out the mean of the report."
            raise Mistake("biased", hint, mean_squares=squares)
        for i, j in np.ndindex(n, n):
            moved = p + 1e-4 * p.min() * (np.eye(n)[i] - np.eye(n)[j])
            if (squares / moved).sum() < (squares / p).sum() * (1 - 1e-12):
                hint = f"Unbiased, but drawing window {i} more often and window {j} less would lower the variance."
                raise Mistake("not the least variance", hint, mean_squares=squares)
    expect_any_units(answer, {"mean_squares": squares}, (0, 0), mean_squares=2)
    return "It is unbiased, and no shift of probability lowers the variance."


@exercise("A forecast with error bars", "extend", marks=3)
def check_gaussian_euler_step(answer: Answer, rng: Generator) -> str:
    for d in (1, 2, 3):
        m, D, F, root = rng.normal(size=d), rng.uniform(0.2, 0.8, d), *rng.normal(size=(2, d, d))
        _try_steps(answer, F, D, m, root @ root.T + np.eye(d), 0.3)
    inputs = {"f": np.negative, "D": D, "m": m, "P": root @ root.T + np.eye(d), "dt": 0.3}
    expect_plain_zeros(answer, inputs, "m")
    expect_any_units(answer, inputs, (1, 2), D=2, m=1, P=2)
    return "It is exact for linear drifts, and finds the mean under a curved one."


def _try_steps(answer: Answer, F: Array, D: Array, m: Array, P: Array, dt: float) -> None:
    d, rule, example = len(m), gauss_hermite(len(m), 3), {"D": D, "m": m, "P": P, "dt": dt}

    def exact(f: Any, D: Array) -> tuple[Array, Array]:
        x = rule.around(m, P)
        x = x + dt * f(x)
        return rule.weights @ x, np.cov(x.T, aweights=rule.weights, ddof=0) + dt * np.diag(D)

    for f, noise, misconception, hint in (
        (
            np.zeros_like,
            0 * D,
            "points miss P",
            "With no drift and no noise, m and P should come back unchanged.",
        ),
        (np.zeros_like, D, "wrong noise", "With no drift, only the variances should grow, each by its D dt."),
        (lambda x: x @ F.T, D, "wrong for a linear drift", "Right with no drift, off for f(x) = F x."),
    ):
        got = arrays(answer(f, noise, m, P, dt), m=(d,), P=(d, d))
        for name, yours, right in zip(("the new m", "the new P"), got, exact(f, noise)):
            expect(name, yours, right, Mistake(misconception, hint, F=F, **example | {"D": noise}))

    def curved(x: Array) -> Array:
        return x * np.roll(x, 1, axis=-1) + x * x

    def bowl(x: Array) -> Array:
        """The same at all 2d points, whichever root S gave them, so that it moves them as one."""
        return ((x - m) * np.linalg.solve(P, (x - m).T).T).sum(axis=-1, keepdims=True) * np.ones(d)

    mean = arrays(answer(curved, D, m, P, dt), m=(d,), P=(d, d))[0]
    hint = "Right for linear drifts, off for a curved one, where the mean of f is not f of the mean."
    expect("the new m", mean, exact(curved, D)[0], Mistake("drift taken at the mean", hint, **example))
    covariance = arrays(answer(bowl, D, m, P, dt), m=(d,), P=(d, d))[1]
    hint = "The mean is right. But under a curved drift, P is not the covariance of the points about their own mean."
    expect("the new P", covariance, P + dt * np.diag(D), Mistake("wrong centre", hint, **example))
