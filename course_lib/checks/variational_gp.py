"""Checks for lesson 13. They average by cubature, run forwards only, and measure slopes by nudging."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, slopes
from course_lib.checks.edges import expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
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
        return same(
            _price(symbols[0], symbols[1] / (2 * free), free, symbols[1]).diff(free).subs(free, P) + 1, 1
        )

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

    return slopes(cost, (0 * own_m, 0 * own_P))


@exercise("The multipliers, with matrices", "rebuild", library="models.vgpa", exact=True)
def check_moment_multipliers(answer: Answer, rng: Generator) -> str:
    trials = [
        (
            1,
            1,
            "wrong for one step",
            "Already off for one scalar step, where row 0 is its own share plus what returns through A_0.",
        ),
        (
            4,
            1,
            "wrong through time",
            "Right for one step, off for four, where row k needs the finished row k + 1 and the G of step k.",
        ),
        (
            3,
            2,
            "missing transpose",
            "Right in one dimension, off in two. Which side gets Aᵀ going backwards?",
        ),
    ]
    for K, d, misconception, hint in trials:
        G, own_m = rng.uniform(0.5, 3, (K, d, d)), rng.uniform(0.5, 2, (K + 1, d))
        own_P = rng.uniform(0.5, 2, (K + 1, d, d))
        inputs = G, 0.1, own_m, own_P + own_P.mT
        got = arrays(answer(*inputs), lam=own_m.shape, Psi=own_P.shape)
        mistake = Mistake(misconception, hint, **dict(zip(("G", "dt", "own_m", "own_P"), inputs)))
        for name, yours, right in zip(("lam", "Psi"), got, _measured_multipliers(*inputs)):
            expect(name, yours, right, mistake)
    expect_plain_zeros(answer, mistake.inputs, "G", "own_m", "own_P")
    return "λ and Ψ match the measured slopes, in one dimension and in two."


def _measured_jumps(m: Array, P: Array, b: Array, y: int, spread: float = 1.0) -> tuple[Array, Array]:
    rule = gauss_hermite(1, 20)

    def cost(moments: tuple[Array, Array]) -> float:
        z = b @ moments[0] + spread * np.sqrt(b @ moments[1] @ b) * rule.points[:, 0]
        return float(rule.weights @ (np.exp(z) - y * z))

    return slopes(cost, (m, P))


@exercise("Readings that are counts", "extend", marks=3, exact=True)
def check_count_jumps(answer: Answer, rng: Generator) -> str:
    for d, least, most in ((1, 1, 5), (3, 1, 5), (2, 1, 5), (2, 0, 0)):
        m, b, root = rng.normal(0, 0.5, d), rng.uniform(0.3, 0.9, d), rng.normal(0, 0.3, (d, d))
        P, y = root @ root.T + 0.3 * np.eye(d), int(rng.integers(least, most + 1))
        lam, Psi = arrays(answer(m, P, b, y), jump_of_lam=(d,), jump_of_Psi=(d, d))
        want_lam, want_Psi = _measured_jumps(m, P, b, y)
        example = {"m": m, "P": P, "b": b, "y": y}
        if close(lam, _measured_jumps(m, P, b, y, spread=0)[0], 1e-5):
            hint = "That is the slope for a state known to equal m. The mean of an exponential grows with P."
            raise Mistake("rate taken at the mean", hint, **example)
        hint = "The jump of λ is off. Write the average in closed form, then differentiate in m."
        hint = hint if y else "Right until the count is 0. Silence is a reading too."
        expect("the jump of λ", lam, want_lam, Mistake("wrong jump of λ", hint, **example), 1e-5)
        hint = (
            "The jump of λ is right. Which terms of the average change with one entry P[i, j], and how fast?"
        )
        expect("the jump of Ψ", Psi, want_Psi, Mistake("wrong jump of Ψ", hint, **example), 1e-5)
    return "Both jumps match the measured slopes of the averaged cost."


def _is_best(theta: Array, m: Array, P: Array, G: Array, u: Array) -> bool:
    x = m[:, None] + np.sqrt(P)[:, None] * EPS

    def cost(theta: Array) -> float:
        return ((theta[0] * x + theta[1] * x**3 + G[:, None] * x - u[:, None]) ** 2 @ WEIGHTS).sum()

    return bool(
        np.abs(slopes(cost, theta, 1e-2)).max() < 1e-5 * np.abs(slopes(cost, np.zeros(2), 1e-2)).max()
    )


@exercise("Learning the valleys", "extend", marks=3)
def check_best_well(answer: Answer, rng: Generator) -> str:
    m, P, G, u = (
        rng.uniform(-1.5, 1.5, 6),
        rng.uniform(0.1, 0.6, 6),
        rng.uniform(0.5, 3, 6),
        rng.normal(size=6),
    )
    for variance in (np.full(6, 1e-12), P):
        theta, example = numbers(answer(m, variance, G, u), (2,)), {"m": m, "P": variance, "G": G, "u": u}
        if _is_best(theta, m, variance, G, u):
            continue
        if _is_best(theta[::-1], m, variance, G, u):
            raise Mistake("reversed order", "Both numbers are right, but θ₁ comes first.", **example)
        if variance is not P:
            hint = "Off even for a tiny P. There, θ₁ m + θ₂ m³ should be the least-squares fit to the drift of q."
            raise Mistake("wrong target", hint, **example)
        if _is_best(theta, m, 0 * P, G, u):
            raise Mistake("means only", "You fit at the means alone. Average over each Gaussian.", **example)
        hint = "Right for a tiny P only, so the averages over each Gaussian are off. They must be exact up to x⁶."
        raise Mistake("wrong average", hint, **example)
    expect_plain_zeros(answer, example, "m", "G", "u")
    return "The cost has no slope at your θ."
