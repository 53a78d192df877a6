"""Checks for lesson 15. They list every possible draw, or average by cubature."""

from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, arrays, close, parts, slopes
from course_lib.checks.edges import ANY, MILD, POSITIVE, expect_any_units, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials, stand_in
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
        hint = "That is ℓ at x = m. The part of r that multiplies ε has a mean square too."
        raise Mistake("means only", hint)
    refuse_slips("Your formula", got, lambda mended: same(mended, price(m - s, m + s)))
    if same(got.subs(a, 0), price(m - s, m + s).subs(a, 0)):
        hint = "Right for a = 0. The drift at x = m + s ε adds to both parts of r."
        raise Mistake("wrong drift term", hint)
    raise Mistake("wrong without a drift", "Already off for a = 0, where ℓ is just g²/(2D).")


@exercise("A draw and its mirror image", "derive", marks=2, replaces=check_linear_drift_price)
def check_mirrored_variance(answer: Answer, rng: Generator) -> str:
    (r0, r1), D = sp.symbols("r0 r1", real=True), sp.Symbol("D", positive=True)
    got = [formula(part, r0, r1, D) for part in parts(answer(r0, r1, D), "independent", "mirrored")]
    rule = [(k * sp.sqrt(3), sp.Rational(1 if k else 4, 6)) for k in (-1, 0, 1)]  # exact to ε⁵

    def variance(pairs: list[tuple[Any, Any, Any]]) -> sp.Expr:
        estimates = [(((r0 + r1 * e1) ** 2 + (r0 + r1 * e2) ** 2) / (4 * D), w) for e1, e2, w in pairs]
        return sum(w * x**2 for x, w in estimates) - sum(w * x for x, w in estimates) ** 2

    independent = variance([(e1, e2, w1 * w2) for e1, w1 in rule for e2, w2 in rule])
    if not same(got[0], independent):
        refuse_slips("The first variance", got[0], lambda mended: same(mended, independent))
        if same(got[0].subs(r0, 0), independent.subs(r0, 0)):
            hint = "The first variance is right for r0 = 0 only, where ℓ has no term in ε."
            raise Mistake("wrong cross term", hint)
        hint = "The first variance is off even for r0 = 0, where ℓ is a multiple of ε²."
        raise Mistake("wrong for a square", hint)
    if not same(got[1], mirrored := variance([(e, -e, w) for e, w in rule])):
        refuse_slips("The second variance", got[1], lambda mended: same(mended, mirrored))
        hint = "The first variance is right, the second not. What is left of ℓ(ε) + ℓ(−ε)?"
        raise Mistake("wrong mirror", hint)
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
            "Right for batch = 1. But drawing all should leave no variance.",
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
    def by_the_spring(f: Answer, D: Array, m: Array, s: Array, *rest: Any) -> float:
        dm_dt, ds_dt, eps, tau, n_windows = rest
        gaps = (f(m + s * eps) - _drift_of_q(m + s * eps, D, m, s, dm_dt, ds_dt)).reshape(-1, len(D))
        return tau * n_windows * np.mean([r @ (r / D) / 2 for r in gaps])

    def drawn(*shape: int, tau: float = 1.0, n_windows: int = 1) -> dict[str, Any]:
        m, dm_dt, ds_dt, eps = rng.uniform(0.5, 1.5, (4, *shape))
        tube = {"m": m, "s": rng.uniform(0.2, 0.8, shape), "dm_dt": -dm_dt, "ds_dt": -ds_dt, "eps": eps}
        return {"D": rng.uniform(0.2, 0.8, shape[2]), **tube, "tau": tau, "n_windows": n_windows}

    trial = Trials(answer, "the estimate", by_the_spring, f=np.tanh, **drawn(3, 4, 2, tau=0.7, n_windows=11))
    point = drawn(1, 1, 1)
    hint = "Already off for one point with ε = 0, where the result is just ℓ."
    trial("wrong at the mean", hint, **point | {"eps": 0 * point["eps"]})
    hint = "Right for ε = 0, off otherwise. Both x and g hold a term in ε."
    trial("wrong away from the mean", hint, **point)
    hint = "Right for one state, off for two, each with its own entry of D."
    trial("wrong for several states", hint, **drawn(1, 1, 2))
    trial("wrong scale", "Right for one point. What stretch of time does each stand for?")
    expect_any_units(answer, trial.usual | {"f": np.negative}, 0, D=2, m=1, s=1, dm_dt=1, ds_dt=1)
    trial.vary(D=POSITIVE, m=ANY, s=POSITIVE, dm_dt=ANY, ds_dt=ANY, eps=MILD, tau=POSITIVE)
    return "Each point has the right price, and stands for the right stretch of time."


@exercise("Drawing the windows that matter", "extend", marks=3)
def check_window_odds(answer: Answer, rng: Generator) -> str:
    for n, span in ((3, 50), (8, 50), (4, 1), (1, 1), (300, 1e8)):
        squares = rng.permutation(np.geomspace(1, span, n) * rng.uniform(0.8, 1.2, n)).round()
        p, w = arrays(answer(squares), p=(n,), w=(n,))
        if (p <= 0).any() or not close(p.sum(), 1):
            raise Mistake("not probabilities", "p must be positive and add up to 1.", mean_squares=squares)
        if not close(p * w, np.ones(n), 1e-4):
            hint = "On average, some window counts more or less than once. Write out the mean of the report."
            raise Mistake("biased", hint, mean_squares=squares)
        gains = -slopes(lambda p, squares=squares: (squares / p).sum(), p, EXACT)  # type: ignore[misc]
        if not close(gains.min(), gains.max(), 1e-4):
            hint = (
                f"Unbiased, but drawing window {gains.argmax()} more often and window {gains.argmin()} less "
            )
            raise Mistake("not the least variance", f"{hint}would lower the variance.", mean_squares=squares)
    expect_any_units(answer, {"mean_squares": squares[:5]}, (0, 0), mean_squares=2)
    return "It is unbiased, and no shift of probability lowers the variance."


def _by_quadrature(f: Answer, D: Array, m: Array, P: Array, dt: float) -> tuple[Array, Array]:
    rule = gauss_hermite(len(m), 3)
    x = rule.around(m, P)
    x = x + dt * f(x)
    return rule.weights @ x, np.cov(x.T, aweights=rule.weights, ddof=0) + dt * np.diag(D)


@exercise("A forecast with error bars", "extend", marks=3)
def check_gaussian_euler_step(answer: Answer, rng: Generator) -> str:
    for d, news in ((2, ""), (1, "there is one state"), (4, "there are four states")):
        with right_until(news):
            trial = _try_steps(answer, d, rng)
    expect_any_units(answer, trial.usual, (1, 2), D=2, m=1, P=2)
    trial.vary(D=(0, *POSITIVE), m=ANY, P=POSITIVE, dt=(1e-3, 10))
    return "It is exact for linear drifts, and finds the mean under a curved one."


def _try_steps(answer: Answer, d: int, rng: Generator) -> Trials:
    m, D, (F, root) = rng.normal(size=d), rng.uniform(0.2, 0.8, d), rng.normal(size=(2, d, d))
    P, zero = root @ root.T + np.eye(len(m)), stand_in("0", np.zeros_like)
    linear = stand_in(f"x @ {F.round(2).tolist()}", lambda x: x @ F.round(2))
    trial = Trials(answer, "the new m, the new P", _by_quadrature, f=linear, D=D, m=m, P=P, dt=0.3)
    trial("points miss P", "With no drift and no noise, m and P should come back unchanged.", f=zero, D=0 * D)
    trial("wrong noise", "With no drift, only the variances should grow, each by its D dt.", f=zero)
    trial("wrong for a linear drift", "Right with no drift, off for a linear one.")
    curved = stand_in("a cubic", lambda x: x * np.roll(x, 1, axis=-1) + x**3)
    hint = "Right for linear drifts, off for a curved one, where the mean of f is not f of the mean."
    trial("drift taken at the mean", hint, "the new m", f=curved)

    def radius(x: Array) -> Array:
        """The same at all 2d points, whichever root S gave them, so that it moves them as one."""
        return ((x - m) * np.linalg.solve(P, (x - m).T).T).sum(axis=-1, keepdims=True) * np.ones(len(m))

    hint = "The mean is right. But under a curved drift, P is not the covariance of the points about their own mean."
    moved = trial.results(f=radius)["the new P"][0]
    expect("the new P", moved, P + 0.3 * np.diag(D), trial.mistake("wrong centre", hint, f=radius))
    return trial
