"""Checks for lesson 10. They use linear Gaussian models, whose likelihood and posterior are known."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import close, log_density, numbers
from course_lib.checks.edges import expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


@exercise("The charge under another prior", "derive", marks=2)
def check_start_state_kl(answer: Answer, rng: Generator) -> str:
    (m, mu), (s, sigma) = sp.symbols("m mu", real=True), sp.symbols("s sigma", positive=True)
    got = formula(answer(m, s, mu, sigma), m, s, mu, sigma)

    def divergence(q: tuple[Any, Any], p: tuple[Any, Any]) -> sp.Expr:
        """The mean of a quadratic under q is its average at the two points one deviation from the mean."""
        return sum(
            sign * (-(((z - mean) / spread) ** 2) / 2 - sp.log(spread)) / 2
            for z in (q[0] - q[1], q[0] + q[1])
            for sign, (mean, spread) in ((1, q), (-1, p))
        )

    if same(got, divergence((m, s), (mu, sigma))):
        return "Your formula is the mean of log q - log p under q."
    if same(got, divergence((mu, sigma), (m, s))):
        raise Mistake(
            "arguments swapped", "That is KL(p ‖ q). Under which distribution is the average taken?"
        )
    if same(got, divergence((m, sp.sqrt(s)), (mu, sp.sqrt(sigma)))):
        raise Mistake("variance for deviation", "That would be right if s and sigma were variances.")
    refuse_slips("Your KL", got, lambda mended: same(mended, divergence((m, s), (mu, sigma))))
    if not same(got.subs({m: mu, s: sigma}), 0):
        raise Mistake(
            "not zero at the prior", "Your KL is not zero when q = p, that is, for m = mu and s = sigma."
        )
    if same(got.subs(s, sigma), divergence((m, sigma), (mu, sigma))):
        raise Mistake(
            "wrong divergence", "Right whenever s = sigma, so the terms in the two spreads are off."
        )
    raise Mistake(
        "wrong divergence", "Zero when q = p, but off once m ≠ mu. What is the mean of (z - μ)² under q?"
    )


@exercise("The law of a decoded path", "derive", marks=2)
def check_decoded_velocity(answer: Answer, rng: Generator) -> str:
    y, a, k, t, start = sp.symbols("y a k t start", positive=True)
    z = a + (start - a) * sp.exp(-k * t)
    got = formula(answer(y, a, k), y, a, k)
    along_path = got.subs(y, sp.exp(z))
    if same(along_path, sp.exp(z).diff(t)):
        return "Your law holds along every decoded path."
    if same(along_path, sp.exp(z.diff(t))):
        raise Mistake("velocity decoded", "You have decoded the velocity, but φ(f) is not the rate of φ(z).")
    if same(along_path, z.diff(t)):
        raise Mistake("Jacobian dropped", "That is dz/dt, written in y. How much does y move when z moves?")
    refuse_slips("Your law", got, lambda mended: same(mended.subs(y, sp.exp(z)), sp.exp(z).diff(t)))
    if same(got.subs(y, sp.exp(a)), 0):
        raise Mistake(
            "wrong law", "Your path comes to rest at the right y, but moves at the wrong speed elsewhere."
        )
    raise Mistake(
        "wrong law", "The path should come to rest where z = a, and yours does not stop at that value of y."
    )


class _Linear(NamedTuple):
    """y = B z + noise, six numbers from two. B's columns are orthogonal, so the posterior is diagonal."""

    B: Array
    y: Array
    noise: float
    loglik: float
    m: Array
    s: Array

    @classmethod
    def drawn(cls, rng: Generator) -> "_Linear":
        B, y, noise = np.linalg.qr(rng.normal(size=(6, 2))).Q * [1.5, 0.8], rng.normal(size=6), 0.6
        V = B @ B.T + noise**2 * np.eye(6)
        gain = np.linalg.solve(V, B).T
        return cls(B, y, noise, log_density(y, 0, V), gain @ y, np.sqrt(1 - np.diag(gain @ B)))

    def slack(self, z: Array, m: Array, s: Array) -> float:
        """log q(z) - log p(z | y)."""
        return log_density(z, m, np.diag(s * s)) - log_density(z, self.m, np.diag(self.s**2))


@exercise("The bound from one draw", "rebuild", library="models.latent_ode")
def check_one_draw_elbo(answer: Answer, rng: Generator) -> str:
    model, corners = _Linear.drawn(rng), np.array(list(product((-1.0, 1.0), repeat=2)))
    corners = corners @ np.linalg.qr(rng.normal(size=(2, 2))).Q  # turned, since 1/ε = ε at ±1
    y, B = model.y.reshape(3, 2), model.B

    def averaged(m: Array, s: Array, generate: Answer) -> float:
        """Over these four draws, a quadratic has its exact Gaussian mean."""
        return float(np.mean([numbers(answer(m, s, eps, generate, y, model.noise)) for eps in corners]))

    m, s = rng.uniform(0.5, 1, 2).round(1), rng.uniform(0.2, 0.6, 2).round(1)
    blind = averaged(0 * m, 0 * s + 1, lambda z: 0 * y)
    hint = "Off even when q is the prior and the path is zero, so that only the log-likelihood of the noise is left."
    right = log_density(model.y, 0, model.noise**2 * np.eye(6))
    expect("the bound", blind, right, Mistake("wrong likelihood", hint, y=y, noise=model.noise))
    ignorant = model._replace(m=0 * m, s=0 * s + 1)
    hint = "Right when q is the prior. When it is not, the bound should fall by the KL."
    right = float(np.mean([ignorant.slack(z, m, s) for z in m + s * corners]))
    expect(
        "the fall", blind - averaged(m, s, lambda z: 0 * y), right, Mistake("wrong charge", hint, m=m, s=s)
    )
    if not close(averaged(model.m, model.s, lambda z: (B @ z).reshape(3, 2)), model.loglik):
        hint = "Right while the path ignores z0. How do you make z0 from m, s and eps?"
        raise Mistake("wrong draw", hint, m=model.m, s=model.s)
    inputs = {
        "m": m,
        "s": s,
        "eps": corners[0],
        "generate": lambda z: (B @ z).reshape(3, 2),
        "y": y,
        "noise": model.noise,
    }
    expect_plain_zeros(answer, inputs, "m", "eps", "y")
    return "When q is the exact posterior, your bound touches the log-likelihood."


@exercise("A tighter bound", "extend", marks=3)
def check_importance_bound(answer: Answer, rng: Generator) -> str:
    model, eps = _Linear.drawn(rng), rng.normal(size=(5, 2)).round(1)

    def estimate(m: Array, s: Array, eps: Array, shift: float = 0.0) -> Any:
        noise = model.noise**2 * np.eye(6)
        return answer(m, s, eps, lambda z: log_density(model.y, model.B @ z, noise) + shift)

    m, s = (model.m + 0.4).round(1), (1.5 * model.s).round(1)
    singles = np.array([numbers(estimate(m, s, one[None])) for one in eps])
    hint = "Already off for K = 1, where the estimate is log p(y | z) + log p(z) − log q(z) at the one draw."
    right = [model.loglik - model.slack(z, m, s) for z in m + s * eps]
    expect(
        "the estimate of each single draw", singles, right, Mistake("wrong weight", hint, m=m, s=s, eps=eps)
    )
    hint = "Right for K = 1. With the exact posterior every weight is p(y), and so should their mean be."
    expect(
        "the estimate",
        numbers(estimate(model.m, model.s, eps)),
        model.loglik,
        Mistake("sum for mean", hint, K=5),
    )
    together = numbers(estimate(m, s, eps))
    if not close(np.exp(singles - together).mean(), 1):
        hint = "Right when all the weights are equal, off when they differ."
        hint += " You average their logarithms. Average first, then take the log." * close(
            together, singles.mean()
        )
        raise Mistake("mean of logarithms", hint, m=m, s=s, eps=eps)
    if not close(estimate(m, s, eps, -5000), together - 5000, rtol=1e-9):
        hint = (
            "Right for a short series, but not when loglik is near -5000. What is exp(-5000) on a computer?"
        )
        raise Mistake("underflow", hint)
    return "Your estimate averages the right weights, and survives a long series."


@exercise("An encoder in continuous time", "extend", marks=3)
def check_ode_rnn_state(answer: Answer, rng: Generator) -> str:
    c, d, e, y = (rng.normal(0, 0.5, shape).round(2) for shape in (3, (3, 3), (3, 2), (3, 2)))
    t, rates = np.array([0.3, 0.5, 1.2]), np.array([0.5, 1.0, 1.5])

    def state(f: Answer, t: Array, y: Array) -> Array:
        return numbers(answer(f, c, d, e, t, y), (3,))

    def still(t: float, h: Array) -> Array:
        return 0 * h

    def pulled(t: float, h: Array) -> Array:
        return rates * h

    def agrees(f: Answer, shrink: Array, n: int) -> bool:
        """With the clock started at the first observation, the later ones give the state that it meets."""
        met = state(f, t[1:n] - t[0], y[1:n]) if n > 1 else np.zeros(3)
        return close(state(f, t[:n], y[:n]), shrink * np.tanh(c + d @ met + e @ y[0]), 1e-5)

    example = {"t": t, "y": y}
    if not agrees(still, np.ones(3), 1):
        raise Mistake("wrong jump", "Off for one observation and f = 0. That is a single jump from h = 0.")
    if not agrees(still, np.ones(3), 3):
        first = np.tanh(c + e @ y[1])
        if close(state(still, t[:2], y[:2]), np.tanh(c + d.T @ first + e @ y[0])):
            raise Mistake(
                "transposed", "Right for one observation. In later jumps, h meets d's transpose.", **example
            )
        if close(state(still, t[:2], y[1::-1]), np.tanh(c + d @ first + e @ y[0])):
            raise Mistake("wrong order", "You read the observations from the first to the last.", **example)
        hint = "Right for one observation, off for three even with f = 0, where each jump starts from the one before."
        raise Mistake("wrong later jumps", hint, **example)
    if not agrees(pulled, np.exp(-rates * t[0]), 1):
        hint = "Right for f = 0, off for one observation at t = 0.3, from which h should flow backwards to time 0."
        raise Mistake("wrong last flow", hint, t=t[:1], y=y[:1])
    if not all(agrees(pulled, np.exp(-rates * t[0]), n) for n in (2, 3)):
        hint = "Right for one observation, off for more. Between which two times does each flow run?"
        raise Mistake("wrong gap", hint, **example)
    # A field that acts only before t = 0.3 cannot touch the flows between the observations.
    early = state(lambda time, h: 50 * max(t[0] - time, 0) ** 2 * np.ones(3), t, y)
    if not close(early, state(still, t, y) - 50 * t[0] ** 3 / 3, 1e-5):
        raise Mistake(
            "wrong clock", "Right unless f depends on t. Which times does the solver see?", **example
        )
    expect_plain_zeros(answer, {"f": still, "c": c, "d": d, "e": e, "t": t, "y": y}, "y")
    return "Your state jumps at each observation and flows across each gap, back to time 0."
