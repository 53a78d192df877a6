"""Checks for lesson 14, unknown equations."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import bowl, close, numbers
from course_lib.checks.edges import ANY, MILD, POSITIVE, expect_any_units, variations
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _covariance(rng: Generator, d: int) -> Array:
    root = rng.normal(size=(d, d))
    return root @ root.T / d + 0.5 * np.eye(d)


@exercise("The price of a tube", "derive", marks=2)
def check_tube_bending(answer: Answer, rng: Generator) -> str:
    m, dm, ds, mu = sp.symbols("m dm ds mu", real=True)
    s, v, D = sp.symbols("s v D", positive=True)
    symbols = m, s, dm, ds, mu, v, D
    got = formula(answer(*symbols), *symbols)

    def agrees(got: sp.Expr = got, **fixed: float) -> bool:
        """Against the definition, averaged over four points (x, θ), which is exact for this square."""
        for _ in range(4):
            at = {u.name: rng.uniform(0.3 if u.is_positive else -2, 2) for u in symbols} | fixed
            x = at["m"] + at["s"] * np.array([-1, 1])
            theta = at["mu"] + np.sqrt(at["v"]) * np.array([[-1], [1]])
            G = (at["D"] - 2 * at["s"] * at["ds"]) / (2 * at["s"] ** 2)
            measured = np.mean((-theta * x - at["dm"] + G * (x - at["m"])) ** 2) / (2 * at["D"])
            if not abs(value_at(got, {u: at[u.name] for u in symbols}) - measured) < 1e-7 * (1 + measured):
                return False
        return True

    if not agrees():
        refuse_slips("Your formula", got, agrees)
    if not agrees(v=0, mu=0):
        hint = "Already off for a prior with no drift, where ℓ is the mean of g²/(2D)."
        raise Mistake("wrong drift of q", hint)
    if not agrees(v=0):
        hint = "Right for θ = 0, but off for a known θ. The drift is −θ(m + s ε): what does each part add to the gap?"
        raise Mistake("wrong prior drift", hint)
    if not agrees():
        hint = "Right for a known θ, but off once v > 0. The gap gains (θ − μ) x. What is the mean of its square?"
        raise Mistake("spread of theta", hint)
    return "It matches the definition. Doubt about θ costs most where the state is far from zero."


@exercise("When does a term survive?", "derive", marks=2)
def check_resting_precision(answer: Answer, rng: Generator) -> str:
    a, b = sp.symbols("a b", positive=True)
    alpha, ranges = formula(answer(a, b), a, b), {a: (0.5, 2.0), b: (2.0, 4.0)}
    if same(alpha * (b / a) ** 2, 1, ranges):
        raise Mistake("one update only", "That is 1/μ², with μ computed at α = 0. Both μ and Σ depend on α.")
    if same(alpha * ((b / a) ** 2 + 1 / a), 1, ranges):
        hint = "That is what one update from α = 0 gives. At rest, μ and Σ come from the very α that they return."
        raise Mistake("one update only", hint)

    def rests(alpha: sp.Expr) -> bool:
        return same(alpha * ((b / (alpha + a)) ** 2 + 1 / (alpha + a)), 1, ranges)

    if not rests(alpha):
        refuse_slips("Your α", alpha, rests)
        raise Mistake("not at rest", "One more update would move your α. Does α (μ² + Σ) equal 1?")
    return "It is at rest. It runs to infinity as b² falls to a: a term must be one sd from zero to survive."


@exercise("The Kronecker sum", "rebuild", library="models.svise_linear")
def check_kronecker_drift(answer: Answer, rng: Generator) -> str:
    def tube(d: int) -> dict[str, Any]:
        return {"P": _covariance(rng, d), "dP": _covariance(rng, d) - np.eye(d), "D": _covariance(rng, d)}

    def require(P: Array, dP: Array, D: Array, *fault: str) -> None:
        G = numbers(answer(P, dP, D), P.shape)
        expect("G P + P Gᵀ", G @ P + P @ G.T, D - dP, Mistake(*fault, P=P, dP=dP, D=D), 1e-5)
        if not close(G, G.T):
            hint = (
                "Your G gives P the right slope, but it is not the symmetric one. It has a spin of its own."
            )
            raise Mistake("not symmetric", hint, P=P, dP=dP, D=D)

    require(
        *tube(1).values(), "wrong in one dimension", "Already off for d = 1, where 2GP should be D − dP/dt."
    )
    for inputs in (tube(2), tube(4)):
        hint = "Right for d = 1, but with matrices P has the wrong slope. Order and transposes now count."
        require(*inputs.values(), "wrong slope of P", hint)
    for news, misconception, changed in variations(inputs, P=POSITIVE, dP=(1e3, -1e3), D=POSITIVE):
        require(*changed.values(), misconception, f"Right until {news}.")
    expect_any_units(answer, inputs, 0, P=2, dP=2, D=2)
    return "G is symmetric, and P has the slope that was asked for."


@exercise("Equations that share their constants", "extend", marks=3)
def check_shared_coefficients(answer: Answer, rng: Generator) -> str:
    def least(weights: Array, Xi: Array, g: Array, D: Array, alpha: Array) -> tuple[Array, Array]:
        def energy(theta: Array) -> Any:
            r = Xi @ theta - g
            return (weights @ (r * np.linalg.solve(D, r.T).T).sum(axis=1) + alpha @ theta**2) / 2

        return bowl(energy, len(alpha))

    def points(n: int, d: int, K: int) -> dict[str, Any]:
        drawn = {
            "weights": rng.uniform(0.2, 2, n),
            "Xi": rng.normal(size=(n, d, K)),
            "g": rng.normal(size=(n, d)),
        }
        return drawn | {"D": _covariance(rng, d) + 0.4, "alpha": rng.uniform(2, 5, K)}

    trial = Trials(answer, "mu, Sigma", least, **points(7, 2, 3))
    ones, I = np.ones(7), np.eye(2)
    hint = "Off even when weights, D and alpha are all 1, which leaves a plain ridge regression."
    trial("wrong regression", hint, "mu", weights=ones, D=I, alpha=ones[:3])
    hint = "Sigma should be the inverse of the cost's curvature."
    trial("wrong covariance", hint, weights=ones, D=I, alpha=ones[:3])
    trial("prior precision", "Right until alpha leaves 1. How does alpha enter?", weights=ones, D=I)
    trial("weights", "Right until the weights leave 1. How do they enter each sum?", D=I)
    trial("scale of D", "Right until D leaves I. How does D enter each sum?", D=np.diag([0.4, 2.5]))
    trial("correlated noise", "All is well for a diagonal D, but not for a full one.")
    trial.vary(weights=(0, *POSITIVE), Xi=MILD, g=ANY, D=POSITIVE, alpha=POSITIVE)
    trial.until("there is one equation and one term", **points(4, 1, 1))
    trial.until("there are more terms than numbers to fit", **points(1, 3, 4))
    expect_any_units(answer, trial.usual, (-1, -2), Xi=2, g=1, D=2, alpha=2)
    return "The cost is level at your mean, and your covariance inverts its curvature."


@exercise("A forecast that doubts its equations", "extend", marks=3)
def check_doubtful_forecast(answer: Answer, rng: Generator) -> str:
    n, dt, steps, T = 4000, 0.25, 8, 2.0
    mu, certain, still = rng.uniform(-0.5, 0.5, (2, 3)), np.zeros((6, 6)), np.zeros(2)

    def run(xi: Any, covariance: Array, D: Array, x0: Array, seed: int | None = None) -> Array:
        seed = int(rng.integers(1, 10**6)) if seed is None else seed
        return numbers(answer(xi, mu, covariance, D, x0, dt, steps, seed), (steps + 1, *x0.shape))

    def curved(x: Array) -> Array:
        return np.c_[x, np.sin(x[:, 0] * x[:, 1])]

    def constant(x: Array) -> Array:
        return np.tile([1.0, 2.0, 0.0], (len(x), 1))

    for x0 in (rng.normal(size=(5, 2)), rng.normal(0, 1e4, (1, 2)), rng.normal(size=(2, 2))):
        x = run(curved, certain, still, x0)
        hint = "With no doubt and no noise, your paths should be Euler's, starting at x0."
        expect("x[0]", x[0], x0, Mistake("wrong Euler step", hint, x0=x0), 1e-4)
        speeds, rates = np.diff(x, axis=0).reshape(-1, 2) / dt, curved(x[:-1].reshape(-1, 2)) @ mu.T
        if close(speeds, rates, 0.02):
            hint = "With no doubt and no noise, your speeds are a little off. Does your code add a small variance?"
        expect("the speed", speeds, rates, Mistake("wrong Euler step", hint, x0=x0, mu=mu), 1e-3)

    origin, D = np.zeros((n, 2)), np.array([0.25, 0.5])
    spread = np.cov(run(constant, certain, D, origin)[-1].T)
    if not close(spread, np.diag(D * T), 0.13):
        hint = (
            "With a known constant drift, the variance at time T should be D T, with independent coordinates."
        )
        raise Mistake("wrong noise", hint, expected=np.diag(D * T), yours=spread)

    loadings = np.array([[1.0, 0.2], [0.5, 0], [0, 0], [0.6, -0.5], [0.6, 0], [0, 0]]) * rng.uniform(1.5, 2)
    x = run(constant, loadings @ loadings.T, still, origin)
    if not close(x[-1], steps * x[1], 1e-4):
        hint = "With constant terms and no noise, each future should be a straight line. Does its θ change on the way?"
        raise Mistake("theta drawn again", hint)
    speeds = np.kron(np.eye(2), [1, 2, 0]) @ loadings
    spread = np.cov(x[-1].T) / T**2
    if spread.max() < 1e-9:
        hint = "Your futures all follow the same law. Each needs a draw of its own."
        raise Mistake("one theta for all", hint)
    if not close(spread, speeds @ speeds.T, 0.13):
        hint = "With doubt and no noise, the futures' speeds do not spread as θ's whole covariance says."
        raise Mistake("wrong spread of theta", hint, expected=speeds @ speeds.T, yours=spread)
    first, again, other = (run(constant, loadings @ loadings.T, D, x0, seed) for seed in (0, 0, 1))
    if not close(first, again):
        hint = "The same seed gave different futures. Take every draw from its generator."
        raise Mistake("seed ignored", hint, seed=0)
    if close(first, other):
        raise Mistake("seed ignored", "Two different seeds gave the same futures.", seeds=(0, 1))
    # With one coefficient and one step, two generators of one seed hand each future the same number twice.
    one, seed = np.ones((1, 1)), int(rng.integers(10**6))
    x = numbers(answer(np.ones_like, 0 * one, one, np.ones(1), np.zeros((n, 1)), 1.0, 1, seed), (2, n, 1))
    if not close(x[1].var(), 2, 0.15):
        hint = (
            "Right with doubt alone and with noise alone. Here each adds a variance of 1 to one step, so together "
            f"they should give 2, and yours give {x[1].var():.2f}. Are θ and the noise independent draws?"
        )
        raise Mistake("doubt and noise not independent", hint)
    if not close(np.mean(x[1] ** 4) / x[1].var() ** 2, 3, 0.14):
        raise Mistake("not Gaussian", "The spread is right, but one step from a known start is not Gaussian.")
    return "Noise spreads your futures like √t, and doubt about the law spreads them like t."
