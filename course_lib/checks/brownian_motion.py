"""Checks for lesson 11. They test what must be true of Brownian motion, and draw no paths of their own."""

import math

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts
from course_lib.checks.edges import ANY, MILD, expect_any_units, expect_plain_zeros, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials, stand_in
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

_t, _beta = sp.symbols("t beta", real=True)


def _coefficients(path: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The Itô drift and noise scale of a process that is a known function of t and β(t)."""
    return path.diff(_t) + path.diff(_beta, 2) / 2, path.diff(_beta)


def _uneven_times(rng: Generator, T: int) -> Array:
    return np.cumsum(rng.permutation(np.linspace(0.2, 0.8, T)) + rng.uniform(0, 0.05, T)).round(2)


@exercise("The other side of the trade", "derive", marks=2)
def check_reciprocal_sde(answer: Answer, rng: Generator) -> str:
    (y, sigma), mu = sp.symbols("y sigma", positive=True), sp.Symbol("mu", real=True)
    path = 1 / sp.exp((mu - sigma**2 / 2) * _t + sigma * _beta)
    written = [formula(part, y, mu, sigma) for part in parts(answer(y, mu, sigma), "f", "L")]
    f, L = (part.subs(y, path) for part in written)
    drift, diffusion = _coefficients(path)
    if not same(L, diffusion):
        refuse_slips("L", written[1], lambda mended: same(mended.subs(y, path), diffusion))
        raise Mistake("wrong noise scale", "L is off. It is how far 1/x moves for each unit of the kick dβ.")
    if not same(f.subs(sigma, 0), drift.subs(sigma, 0)):
        hint = "L is right, but f is off even for σ = 0. What is d(1/x)/dt then?"
        raise Mistake("wrong without noise", hint)
    if same(f, -mu * path):
        raise Mistake("ordinary chain rule", "That is the ordinary chain rule. What does (dx)² contribute?")
    if not same(f, drift):
        refuse_slips("f", written[0], lambda mended: same(mended.subs(y, path), drift))
        hint = "L is right, and so is f for σ = 0. That leaves the term ½ (σ x)² g″."
        raise Mistake("wrong Itô term", hint)
    return "That matches the exact solution. With μ = 0 the euro is a fair bet, yet the dollar is expected to rise."


@exercise("From Stratonovich to Itô", "derive", marks=2)
def check_ito_drift(answer: Answer, rng: Generator) -> str:
    x, c = sp.Symbol("x", positive=True), sp.Rational(int(rng.integers(30, 120)), 101)
    k = sp.Rational(int(rng.integers(120, 220)), 101)
    s = k * _beta + c * _t
    ranges = {_t: (0.1, 0.4), _beta: (0.1, 0.4)}
    if not same(formula(answer(f := c - x**3, k, x), x), f):
        hint = "With a constant L, it cannot matter where L is evaluated. Yet your drift differs from f."
        raise Mistake("changes a constant L", hint, f=f, L=k)
    # Stratonovich keeps the ordinary chain rule, so x = g(s) solves dx = c g′ dt + k g′ ∘ dβ.
    paths = sp.exp(s), sp.sinh(s), sp.tan(s), sp.exp(-s), 1 / (1 + sp.exp(-s - 1))
    for path, slope in zip(paths, (x, sp.sqrt(1 + x**2), 1 + x**2, -x, x * (1 - x))):
        f, L = c * slope, k * slope
        got, drift = formula(answer(f, L, x), x).subs(x, path), _coefficients(path)[0]
        if same(got, drift, ranges):
            continue
        plain = f.subs(x, path)
        if same(got, plain, ranges):
            hint = "L in mid-step has seen half the kick. That adds a drift."
            raise Mistake("no correction", hint, f=f, L=L)
        if same(got - plain, plain - drift, ranges):
            hint = "The right size, but the wrong way. If L rises with x, do up-kicks count for more, or for less?"
            raise Mistake("wrong direction", hint, f=f, L=L)
        if same(got - plain, 2 * (drift - plain), ranges):
            raise Mistake("factor of 2", "Your correction is twice what it should be.", f=f, L=L)
        hint = "Right for a constant L, off when it varies. How far has x moved by mid-step, and so how far has L?"
        raise Mistake("wrong correction", hint, f=f, L=L)
    return "Your drift fits six equations whose paths are known exactly."


@exercise("Euler-Maruyama", "rebuild", library="models.sde")
def check_euler_maruyama_paths(answer: Answer, rng: Generator) -> str:
    def marched(f: Answer, L: Answer, x0: float, t: Array, eps: Array) -> Array:
        """Each round of this sum makes one more row right."""
        x = np.full((len(t), eps.shape[1]), float(x0))
        dt, left = np.diff(t)[:, None], t[:-1, None]
        for _ in dt:
            x[1:] = x0 + np.cumsum(f(left, x[:-1]) * dt + L(left, x[:-1]) * eps * dt**0.5, axis=0)
        return x

    zero, two = stand_in("0", lambda t, x: 0 * x), stand_in("2", lambda t, x: 0 * x + 2)
    f, L = stand_in("t - x", lambda t, x: t - x), stand_in("1 + sin(x + t)", lambda t, x: 1 + np.sin(x + t))
    t, eps = _uneven_times(rng, 5), rng.normal(size=(4, 3)).round(2)
    trial = Trials(answer, "the result", marched, f=f, L=L, x0=1.5, t=t, eps=eps)
    hint = "With f = 2 and L = 0, a path should be x0 + 2 (t − t[0]), on uneven times too."
    trial("wrong without noise", hint, f=two, L=zero)
    trial.until("the state is negative", "negative state", f=two, L=zero, x0=-1.5)
    hint = "The drift is right. With f = 0 and L = 2, each step's own draw should add a variance of 4 times its length."
    trial("noise scaled wrongly", hint, f=zero, L=two)
    hint = (
        "Right for constant f and L, off when they vary. Are both taken at the step's left end, in t and x?"
    )
    trial("not the left end", hint)
    hint = "Right for x0 = 1.5, off for x0 = 1. An array made from an integer rounds all that you put in it."
    trial("integer array", hint, x0=1)
    trial.vary(x0=ANY, t=(1e-3, 5), eps=MILD)
    trial.until("L is negative", L=stand_in("-2", lambda t, x: 0 * x - 2))
    trial.until("one path takes one step", t=t[:2], eps=eps[:1, :1])
    expect_any_units(answer, trial.usual | {"f": zero, "L": two}, 1, x0=1, t=2)
    return "Your paths have the right drift and covariance, and look only at the left end."


@exercise("Between the samples", "extend", marks=3)
def check_refine_brownian(answer: Answer, rng: Generator) -> str:
    t, beta = _uneven_times(rng, 4), rng.normal(size=4).round(2)
    _try_refining(answer, t, beta, rng.normal(size=3))
    with right_until("there is one long interval, from time 0, and the draw is large"):
        _try_refining(answer, np.array([0.0, 50.0]), beta[:2], np.array([-4.5]))
    with right_until("the times are near 900, and close together"):
        _try_refining(answer, 900 + t / 100, beta, rng.normal(size=3))
    inputs = {"t": t, "beta": beta, "eps": rng.normal(size=3)}
    expect_plain_zeros(answer, inputs, "beta")
    expect_any_units(answer, inputs, (2, 1), t=2, beta=1)
    return "Your new values have the mean and covariance that conditioning the whole Gaussian gives."


def _try_refining(answer: Answer, t: Array, beta: Array, eps: Array) -> None:
    def run(eps: Array) -> tuple[Array, ...]:
        return arrays(answer(t, beta, eps), finer_t=(2 * len(t) - 1,), finer_beta=(2 * len(t) - 1,))

    (times, mean), drawn, example = run(0 * eps), run(eps)[1], {"t": t, "beta": beta, "eps": eps}
    if not close(times, np.interp(np.arange(len(times)) / 2, range(len(t)), t)):
        raise Mistake("wrong times", "finer_t should hold the old times, with each middle between them.", t=t)
    if not close(drawn[::2], beta):
        hint = "It must stay the same path: keep beta at the old times."
        raise Mistake("old values moved", hint, **example)
    K = 1 + np.minimum.outer(times, times) - t[0]
    weights = np.linalg.solve(K[::2, ::2], K[::2]).T
    if not close(mean, weights @ beta):
        hint = "With eps = 0 you should get the mean given both ends of each interval, and do not."
        raise Mistake("wrong mean", hint, t=t, beta=beta)
    response = np.array([(run(unit)[1] - mean)[1::2] for unit in np.eye(len(eps))])
    got, expected = response.diagonal() ** 2, (K - weights @ K[::2]).diagonal()[1::2]
    if not np.array_equal(np.abs(response) > 1e-9, np.eye(len(eps))):
        hint = "The mean is right. But each eps[k] should move the new value in interval k, and no other."
        raise Mistake("wrong draws", hint, t=t)
    if close(got, 2 * expected):
        hint = "The mean is right. That spread is a free half step's, but knowing where the step ends narrows it."
        raise Mistake("far end ignored", hint, t=t)
    spread = Mistake("wrong spread", "The mean is right, but not the spread.", t=t)
    expect("the new values' variance", got, expected, spread)
    if not close((drawn - mean)[1::2], eps @ response):
        hint = "The new values are not linear in eps, so they are not Gaussian."
        raise Mistake("wrong spread", hint, **example)


@exercise("Did it touch?", "extend", marks=3)
def check_touch_probability(answer: Answer, rng: Generator) -> str:
    start, barrier = round(rng.uniform(-0.6, -0.2), 2), round(rng.uniform(0.3, 0.6), 2)
    nodes, weights = np.polynomial.legendre.leggauss(32)

    def chance(t: list[float], x: list[float], sigma: float) -> float:
        return float(numbers(answer(np.array(t), np.array(x), sigma, barrier)))

    def averaged(t: list[float], after: list[float], sigma: float, mean: float, std: float) -> float:
        """The answer's mean over a second sample from N(mean, std²). Above the barrier it counts as 1."""
        half = (barrier - mean + 7 * std) / 2
        xs = barrier - half * (nodes + 1)
        mass = half * weights * np.exp(-0.5 * ((xs - mean) / std) ** 2) / (std * math.sqrt(2 * math.pi))
        return float(1 - mass @ [1 - chance(t, [start, x, *after], sigma) for x in xs])

    ask = "What is the variance of one increment of x?"
    for sigma, dt, misconception, hint in (
        (1.0, 1.0, "wrong for one interval", "Even for one interval with σ = Δt = 1, your chance is off."),
        (1.0, 0.7, "wrong scale", f"Right for σ = Δt = 1, off when Δt alone changes. {ask}"),
        (1.6, 1.0, "wrong scale", f"Right for σ = 1, off for σ = 1.6. {ask}"),
        (1.6, 0.7, "wrong scale", f"Right when σ or Δt is 1, off when neither is. {ask}"),
    ):
        std = sigma * math.sqrt(dt)
        expected = math.erfc((barrier - start) / (std * math.sqrt(2)))
        if not close(got := averaged([0.5, 0.5 + dt], [], sigma, start, std), expected):
            hint += (
                f" Averaged over all end points, your chance is {got:.3f}. Reflection says {expected:.3f}."
            )
            raise Mistake(misconception, hint, start=start, barrier=barrier, sigma=sigma, dt=dt)
    # One more sample, averaged away, must change nothing.
    for t, after, hint in (
        ([0.0, 0.5, 1.0], [-0.1], "Right for one interval, off for two. A safe path is safe in each."),
        ([0.0, 0.3, 1.0], [-0.1], "Right for two intervals of equal length, off for two that differ."),
        ([0.0, 0.3, 1.0, 1.2, 2.0], [-0.1, 0.2, -0.5], "Right for two intervals, off for more."),
    ):
        whole = chance([0.0, *t[2:]], [start, *after], 1.2)
        mean = start + t[1] * (after[0] - start)
        if not close(averaged(t, after, 1.2, mean, 1.2 * math.sqrt(t[1] * (1 - t[1]))), whole):
            raise Mistake("intervals combined wrongly", hint, t=t, sigma=1.2, barrier=barrier)
    for heights in ([-1, 1, -1], [1, -1, -1], [-1, -1, 0.2], [1, 2, 1], [0.4, 0.2, -1], [-1, 0, -1]):
        x = [barrier + height for height in heights]
        if not close(chance([0.0, 1.0, 2.0], x, 1.0), 1.0):
            hint = "Right below the barrier. But a sample above it leaves no doubt."
            raise Mistake("sample above the barrier", hint, x=x, barrier=barrier)
    inputs = {"t": np.arange(3.0), "x": np.array([start, -0.1, 0.2]), "sigma": 1.2, "barrier": barrier}
    once = chance([0.0, 1.0], [barrier - 2] * 2, 1.0)
    long = Trials(answer, "the chance", lambda *_: 1 - (1 - once) ** 400, **inputs | {"sigma": 1.0})
    for level in (barrier, 0.0, -30.0):
        news = f"the path has 400 intervals, and the barrier is at {level:g}"
        long.until(news, t=np.arange(401.0), x=np.full(401, level - 2), barrier=level)
    expect_plain_zeros(answer, inputs, "x")
    expect_any_units(answer, inputs, 0, t=2, x=1, barrier=1)
    return "Your chances average to the reflection principle's, on any grid."
