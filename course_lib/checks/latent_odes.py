"""Checks for lesson 10. They use linear Gaussian models, whose likelihood and posterior are known."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.linalg import expm

from course_lib.checks.compare import close, log_density
from course_lib.checks.edges import ANY, MILD, POSITIVE
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials, stand_in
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
        hint = "That is KL(p ‖ q). Under which distribution is the average taken?"
        raise Mistake("arguments swapped", hint)
    if same(got, divergence((m, sp.sqrt(s)), (mu, sp.sqrt(sigma)))):
        raise Mistake("variance for deviation", "That would be right if s and sigma were variances.")
    refuse_slips("Your KL", got, lambda mended: same(mended, divergence((m, s), (mu, sigma))))
    if not same(got.subs({m: mu, s: sigma}), 0):
        hint = "Your KL is not zero when q = p, that is, for m = mu and s = sigma."
        raise Mistake("not zero at the prior", hint)
    if same(got.subs(s, sigma), divergence((m, sigma), (mu, sigma))):
        hint = "Right whenever s = sigma, so the terms in the two spreads are off."
        raise Mistake("wrong divergence", hint)
    hint = "Zero when q = p, but off once m ≠ mu. What is the mean of (z - μ)² under q?"
    raise Mistake("wrong divergence", hint)


@exercise("The law of a decoded path", "derive", marks=2)
def check_decoded_velocity(answer: Answer, rng: Generator) -> str:
    (y, k, t), (a, start) = sp.symbols("y k t", positive=True), sp.symbols("a start", real=True)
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
        hint = "Your path comes to rest at the right y, but moves at the wrong speed elsewhere."
        raise Mistake("wrong law", hint)
    hint = "The path should come to rest where z = a, and yours does not stop at that value of y."
    raise Mistake("wrong law", hint)


def _log_ratio(z: Array, m: Array, s: Array) -> float:
    """log q(z) − log p(z)."""
    return log_density(z, m, np.diag(s * s)) - log_density(z, 0, np.eye(len(z)))


def _elbo(m: Array, s: Array, eps: Array, generate: Answer, y: Array, noise: float) -> float:
    arms = np.sqrt(len(m)) * np.diag(s)  # over the points m ± arm, a quadratic has its exact Gaussian mean
    charge = np.mean([_log_ratio(z, m, s) for z in m + np.vstack([arms, -arms])])
    return log_density((y - generate(m + s * eps)).ravel(), 0, noise**2 * np.eye(y.size)) - charge


@exercise("The bound from one draw", "rebuild", library="models.latent_ode")
def check_one_draw_elbo(answer: Answer, rng: Generator) -> str:
    def linear(B: Array) -> Answer:
        return stand_in("a linear map" if B.any() else "zero, whatever z0 is", lambda z: B @ z)

    m, s, eps = rng.uniform([0.5, 0.2, -2], [1, 0.6, 2], (2, 3)).round(2).T
    B, y = rng.normal(size=(4, 3, 2)), rng.normal(size=(4, 3))
    trial = Trials(answer, "the bound", _elbo, m=m, s=s, eps=eps, generate=linear(B), y=y, noise=0.6)
    hint = "Off even when q is the prior and the path is zero, so that only the log-likelihood of the noise is left."
    trial("wrong likelihood", hint, m=0 * m, s=0 * s + 1, generate=linear(0 * B))
    hint = "Right when q is the prior. When it is not, the bound should fall by the exact KL."
    trial("wrong charge", hint, generate=linear(0 * B))
    trial("wrong draw", "Right while the path ignores z0. How do you make z0 from m, s and eps?")
    trial.vary(m=ANY, s=POSITIVE, eps=MILD, y=ANY, noise=POSITIVE)
    trial.until("z0 has one entry", m=m[:1], s=s[:1], eps=eps[:1], generate=linear(B[:, :1, :1]), y=y[:, :1])
    return "When q is the exact posterior, your bound touches the log-likelihood."


@exercise("A tighter bound", "extend", marks=3)
def check_importance_bound(answer: Answer, rng: Generator) -> str:
    def log_weights(m: Array, s: Array, eps: Array, loglik: Answer) -> Array:
        return np.array([loglik(z) - _log_ratio(z, m, s) for z in m + s * eps])

    def likelihood(top: float, width: float) -> Answer:
        return stand_in(f"{top:g} - sum((z - 1)²) / {width:g}", lambda z: top - np.sum((z - 1) ** 2) / width)

    def referee(*inputs: Any) -> float:
        return np.logaddexp.reduce(log_weights(*inputs)) - np.log(len(inputs[2]))

    m, s, eps = rng.uniform(0.5, 1, 2).round(1), rng.uniform(0.2, 0.6, 2).round(1), rng.normal(size=(5, 2))
    trial = Trials(answer, "the estimate", referee, m=m, s=s, eps=eps, loglik=likelihood(-3, 1))
    hint = "Already off for K = 1, where the estimate is log p(y | z) + log p(z) − log q(z) at the one draw."
    trial("wrong weight", hint, eps=eps[:1])
    hint = "Right for K = 1, off for five equal draws, whose mean weight is that of one."
    trial("sum for mean", hint, eps=eps[[0] * 5])
    hint = "Right when all the weights are equal, off when they differ."
    if not trial.off(lambda *inputs: log_weights(*inputs).mean()):
        hint += " You average their logarithms. Average first, then take the log."
    trial("mean of logarithms", hint)
    for top, width in ((-5000, 1), (5000, 1), (-5000, 1e-4)):
        loglik = likelihood(top, width)
        if not close(answer(m, s, eps, loglik), referee(m, s, eps, loglik), rtol=1e-9):
            seen = f"is near {top}" if width == 1 else "differs by thousands from draw to draw"
            hint = f"Right for a short series, but not when loglik {seen}. What is exp(±5000) on a computer?"
            raise trial.mistake("underflow", hint, loglik=loglik)
    trial.vary(m=ANY, s=POSITIVE, eps=MILD)
    trial.until("z has one entry, and K is 150", m=m[:1], s=s[:1], eps=rng.normal(size=(150, 1)))
    return "Your estimate averages the right weights, and survives a long series."


@exercise("An encoder in continuous time", "extend", marks=3)
def check_ode_rnn_state(answer: Answer, rng: Generator) -> str:
    def field(rate: float, push: float) -> Answer:
        return stand_in(f"{rate} h + {push} t", lambda rate, push, t, h: rate * h + push * t, rate, push)

    def exact(f: Any, c: Array, d: Array, e: Array, t: Array, y: Array, h: Any = 0.0) -> Array:
        """The state at time 0, if it is h just after the last of these times."""
        if not len(t):
            return h
        h, (rate, push), before = np.tanh(c + (d * h).sum(axis=1) + e @ y[-1]), f.args, np.r_[0, t][-2]
        flow = expm(np.array([[rate, push, 0], [0, 0, 1], [0, 0, 0]]) * (before - t[-1]))[0]  # of (h, t, 1)
        return exact(f, c, d, e, t[:-1], y[:-1], flow[0] * h + flow[1] * t[-1] + flow[2])

    c, d, e, y = (rng.normal(0, 0.5, shape).round(2) for shape in (3, (3, 3), (3, 2), (3, 2)))
    t, still, pulled = np.array([0.3, 0.5, 1.2]), field(0, 0), field(0.8, 0)
    trial = Trials(answer, "h", exact, 1e-5, f=field(0.8, 1), c=c, d=d, e=e, t=t, y=y)
    hint = "Off for one observation and f = 0. That is a single jump from h = 0."
    trial("wrong jump", hint, f=still, t=t[:1], y=y[:1])
    if not trial.off(lambda *_: exact(still, c, d.T, e, t, y), f=still):
        hint = "Right for one observation. In later jumps, h meets d's transpose."
        raise trial.mistake("transposed", hint, f=still)
    if not trial.off(lambda *_: exact(still, c, d, e, t, y[::-1]), f=still):
        raise trial.mistake("wrong order", "You read the observations from the first to the last.", f=still)
    hint = "Right for one observation, off for three even with f = 0, where each jump starts from the one before."
    trial("wrong later jumps", hint, f=still)
    hint = (
        "Right for f = 0, off for one observation at t = 0.3, from which h should flow backwards to time 0."
    )
    trial("wrong last flow", hint, f=pulled, t=t[:1], y=y[:1])
    hint = "Right for one observation, off for more. Between which two times does each flow run?"
    trial("wrong gap", hint, f=pulled)
    trial("wrong clock", "Right unless f depends on t. Which times does the solver see?")
    trial.vary(y=MILD, t=(10,))
    trial.until("the first time is 0", t=t - t[0])
    trial.until("the gaps are tiny, and f is quick", f=field(500, 0), t=t / 1000)
    news = "one unit reads 20 values"
    trial.until(news, c=c[:1], d=np.eye(1), e=e[:1] / 9, t=np.arange(20) / 99, y=y[[0, 1] * 10])
    late = stand_in("100 h after time 900, and 0 before", lambda t, h: 100 * h * (t > 900))
    trial.referee = lambda *_: exact(field(100, 0), c, d, e, t / 200, y)
    trial.until("the times are near 900, and close together", f=late, t=900 + t / 200)
    return "Your state jumps at each observation and flows across each gap, back to time 0."
