"""Checks for lesson 13. They average by cubature, run forwards only, and measure slopes by nudging."""

from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, bowl, close, slopes
from course_lib.checks.edges import ANY, MILD
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.validate import Array

RULE = gauss_hermite(1, 5)
EPS, WEIGHTS = RULE.points[:, 0], RULE.weights


def _price(a: Any, G: Any, P: Any, D: Any) -> Any:
    return sum(w * (G * e * P**0.5 - a * (e * P**0.5) ** 3) ** 2 for e, w in zip(EPS, WEIGHTS)) / (2 * D)


@exercise("The price of a cubic", "derive", marks=2)
def check_cubic_price(answer: Answer, rng: Generator) -> str:
    a, G, P, D = symbols = sp.symbols("a G P D", positive=True)
    got, price = formula(answer(*symbols), *symbols), _price(*symbols)
    if same(got, price):
        return "It matches the average over a Gaussian."
    if same(got, price.subs(a, -a)):
        raise Mistake("sign of the gap", "A stiffer spring should at first close the gap. Yours widens it.")
    refuse_slips("Your price", got, lambda mended: same(mended, price))
    if not same(got.subs(a, 0), price.subs(a, 0)):
        raise Mistake("wrong without a drift", "It is already off for a = 0, where the gap is just G x.")
    odd_part_is_right = same(got - got.subs(a, -a), price - price.subs(a, -a))
    term = "a², with E[x⁶]" if odd_part_is_right else "a G, with E[x⁴]"
    raise Mistake("wrong moments", f"Right for a = 0. The term in {term}, is off.")


@exercise("The closest Gaussian, with no data", "derive", marks=2)
def check_closest_variance(answer: Answer, rng: Generator) -> str:
    symbols = sp.symbols("a D", positive=True)
    got = formula(answer(*symbols), *symbols)

    def is_best(P: sp.Expr) -> bool:
        free = sp.Dummy(positive=True)
        price = _price(symbols[0], symbols[1] / (2 * free), free, symbols[1])
        return same(price.diff(free).subs(free, P) + 1, 1)

    for a, D in rng.uniform(0.3, 3, size=(4, 2)):
        value = value_at(got, dict(zip(symbols, (a, D))))
        P = value.real
        if not (P > 0 and abs(value.imag) < 1e-9 and np.isfinite(P)):
            raise Mistake("not a variance", "A variance is real and positive. Which root?", a=a, D=D, P=value)
        low, at, high = (_price(a, D / (2 * v), v, D) for v in P * np.array([1 - 1e-4, 1, 1 + 1e-4]))
        if at <= min(low, high):
            continue
        G = D / (2 * P)
        if close(_price(a, 0.99 * G, P, D), _price(a, 1.01 * G, P, D)):
            hint = (
                "Your G is the best line for a fixed P. But a stiffer spring also lowers P: allow for that."
            )
            raise Mistake("variance held fixed", hint, a=a, D=D, P=P)
        refuse_slips("Your P", got, is_best)
        hint = (
            f"A slightly {'smaller' if low < at else 'larger'} P, with the G that keeps it still, costs less."
        )
        raise Mistake("not the minimum", hint, a=a, D=D, P=P)
    return "No nearby stationary Gaussian is cheaper."


def _measured_multipliers(G: Array, dt: float, own_m: Array, own_P: Array) -> tuple[Array, Array]:
    """Nudge the moments at every time, and run forwards. The cost is linear, so u and D play no part."""

    def cost(nudges: tuple[Array, Array]) -> float:
        m, P, total = nudges[0][0], nudges[1][0], 0.0
        for k in range(len(own_m)):
            if k:
                A = np.eye(len(m)) - dt * G[k - 1]
                m, P = A @ m + nudges[0][k], A @ P @ A.T + nudges[1][k]
            total += own_m[k] @ m + (own_P[k] * P).sum()
        return total

    return slopes(cost, (0 * own_m, 0 * own_P), EXACT)


@exercise("The multipliers, with matrices", "rebuild", library="models.vgpa", exact=True)
def check_moment_multipliers(answer: Answer, rng: Generator) -> str:
    def chain(K: int, d: int) -> dict[str, Any]:
        G, own_m, own_P = (
            rng.uniform(0.5, 3, (K, d, d)),
            rng.normal(size=(K + 1, d)),
            rng.normal(size=(K + 1, d, d)),
        )
        return {"G": G, "dt": 0.1, "own_m": own_m, "own_P": own_P + own_P.mT}

    trial = Trials(answer, "lam, Psi", _measured_multipliers, **chain(3, 2))
    hint = "Already off for one scalar step, where row 0 is its own share plus what returns through A_0."
    trial("wrong for one step", hint, **chain(1, 1))
    hint = "Right for one step, off for four, where row k needs the finished row k + 1 and the G of step k."
    trial("wrong through time", hint, **chain(4, 1))
    trial("missing transpose", "Right in one dimension, off in two, where I, order and transposes count.")
    trial.vary(G=MILD, dt=(0.01, 10), own_m=ANY, own_P=ANY)
    return "λ and Ψ match the measured slopes, in one dimension and in two."


def _measured_jumps(m: Array, P: Array, b: Array, y: int, spread: float = 1.0) -> tuple[Array, Array]:
    eps, w = gauss_hermite(1, 60)

    def cost(moments: tuple[Array, Array]) -> Any:
        z = b @ moments[0] + spread * np.sqrt(b @ moments[1] @ b) * eps[:, 0]
        return w @ (np.exp(z) - y * z)

    return slopes(cost, (m, P), EXACT)


@exercise("Readings that are counts", "extend", marks=3, exact=True)
def check_count_jumps(answer: Answer, rng: Generator) -> str:
    def reading(d: int) -> dict[str, Any]:
        m, b, root = rng.normal(0, 0.5, d), rng.uniform(0.3, 0.9, d), rng.normal(0, 0.3, (d, d))
        return {"m": m, "P": root @ root.T + 0.3 * np.eye(d), "b": b, "y": int(rng.integers(2, 6))}

    trial = Trials(answer, "the jump of λ, the jump of Ψ", _measured_jumps, 1e-5, 0, **reading(3))
    if "the jump of λ" not in trial.off(partial(_measured_jumps, spread=0)):
        hint = "That is the slope for a state known to equal m. The mean of an exponential grows with P."
        raise trial.mistake("rate taken at the mean", hint)
    for inputs in (reading(1), trial.usual):
        hint = "The jump of λ is off. Write the average in closed form, then differentiate in m."
        trial("wrong jump of λ", hint, "the jump of λ", **inputs)
        hint = "Which terms of the average change with one entry P[i, j], and how fast?"
        trial("wrong jump of Ψ", hint, **inputs)
    trial("wrong jump of λ", "Right until the count is 0. Silence is a reading too.", y=0)
    trial.vary(m=(0,), P=(1e-3, 4), y=(100,), b=(0, -1))
    for shift in (-60, 60):
        trial.until(f"the rate is near exp({shift})", m=np.full(3, shift / trial.usual["b"].sum()), y=0)
    return "Both jumps match the measured slopes of the averaged cost."


def _best_theta(m: Array, P: Array, G: Array, u: Array) -> Array:
    x = m[:, None] + np.sqrt(P)[:, None] * EPS
    drift = u[:, None] - G[:, None] * x
    return bowl(lambda theta: ((theta[0] * x + theta[1] * x**3 - drift) ** 2 @ WEIGHTS).sum(), 2)[0]


@exercise("Learning the valleys", "extend", marks=3)
def check_best_well(answer: Answer, rng: Generator) -> str:
    m, P, G, u = rng.uniform([-1.5, 0.1, 0.5, -1.5], [1.5, 0.6, 3, 1.5], (6, 4)).T
    trial = Trials(answer, "θ", _best_theta, 1e-5, m=m, P=P, G=G, u=u)
    hint = "Off even for a tiny P. There, θ₁ m + θ₂ m³ should be the least-squares fit to the drift of q."
    trial("wrong target", hint, P=1e-12 * P)
    if not trial.off(lambda m, P, G, u: _best_theta(m, 0 * P, G, u)):
        raise trial.mistake("means only", "You fit at the means alone. Average over each Gaussian.")
    hint = "Right for a tiny P only, so some average over a Gaussian of mean m and variance P is off."
    trial("wrong average", hint)
    trial.vary(m=MILD, P=(0.01, 10), G=ANY, u=ANY)
    trial.until("there is one time step", m=m[:1], P=P[:1], G=G[:1], u=u[:1])
    trial.until("the state is ten times smaller", m=m / 10, P=P / 100)
    return "The cost has no slope at your θ."
