"""Checks for lesson 12. They use covariance functions and quadrature, and never the lesson's recursions."""

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.linalg import expm

from course_lib.checks.compare import arrays, close
from course_lib.checks.edges import expect_any_units, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

_DIGITS = 2e-4  # the statements ask for four significant digits


def _try_systems(trial: Answer, answer: Answer, rng: Generator) -> None:
    systems = _systems(rng)
    for G, L, dt, news in systems:
        with right_until(news):
            trial(answer, G, L, dt)
    expect_any_units(answer, dict(zip(("G", "L", "dt"), systems[1])), (0, 2), L=1)


def _quadrature(length: float) -> tuple[Array, Array]:
    """Nodes, shaped to multiply a matrix, and weights for an integral from 0 to `length`."""
    nodes, weights = np.polynomial.legendre.leggauss(10)
    return (nodes[:, None, None] + 1) * length / 2, weights * length / 2


def _integral(values: Array, weights: Array) -> Array:
    return np.tensordot(weights, values, 1)


def _systems(rng: Generator) -> list[tuple[Array, Array, float, str]]:
    """(G, L, dt) for one state, for three that mix, and for two edge cases, with what is new in those."""
    G = np.triu(rng.uniform(0.5, 1.0, (3, 3))) - np.eye(3, k=-1) / 2
    return [
        (rng.uniform(0.6, 1.2, (1, 1)).round(2), rng.uniform(1.3, 2, (1, 1)).round(2), 1.5, ""),
        (G.round(2), rng.normal(size=(3, 2)).round(2), 0.7, ""),
        (np.array([[0.0, -1.0], [0.0, 0.0]]), np.array([[0.0], [1.5]]), 2.0, "G is singular"),
        (G.round(2), np.eye(3), 1e-4, "the step is very short"),
    ]


@exercise("How far does a pollen grain get?", "derive", marks=2)
def check_displacement_variance(answer: Answer, rng: Generator) -> str:
    t, g, sigma = sp.symbols("t g sigma", positive=True)
    variance = formula(answer(t, g, sigma), t, g, sigma)
    k = sigma**2 / (2 * g) * sp.exp(-g * t)

    def starts(variance: sp.Expr) -> bool:
        return same(variance.subs(t, 0), 0) and same(variance.diff(t).subs(t, 0), 0)

    # The variance is a double integral of k, so two derivatives must bring k back.
    bend = variance.diff(t, 2)
    if same(bend, k):
        hint = "That is half of it. The pairs (s, r) and (r, s) both count."
        raise Mistake("half the square", hint)
    if not same(bend, 2 * k):
        if same(bend, 2 * k.subs(t, 0)):
            raise Mistake("velocity never changes", "Right at first. But the grain forgets its velocity.")
        refuse_slips(
            "Your variance", variance, lambda mended: same(mended.diff(t, 2), 2 * k) and starts(mended)
        )
        hint = "That is not a double integral of v's kernel: its second derivative in t should be 2 k(t), and is not."
        raise Mistake("wrong kernel", hint)
    if not starts(variance):
        hint = "The kernel is right. But at first x ≈ v t, so the variance must start like t². Check your limits."
        raise Mistake("wrong limits", hint)
    return "It grows like t² at first, and like σ² t/g² once t is well past 1/g: Brownian motion, seen from afar."


@exercise("The mean in a gap", "derive", marks=2)
def check_gap_mean(answer: Answer, rng: Generator) -> str:
    (t, T, g), (a, b) = sp.symbols("t T g", positive=True), sp.symbols("a b", real=True)
    mean = formula(answer(t, T, a, b, g), t, T, a, b, g)
    if not mean.has(b):
        raise Mistake(
            "filter, not smoother", "That uses the past alone. What does the reading b say about x(t)?"
        )
    for _ in range(8):
        length, rate, ends = rng.uniform(1, 3), rng.uniform(0.5, 1.5), rng.normal(size=2)
        times = np.array([0, length, rng.uniform(0.1, 0.9) * length])
        K = np.exp(-rate * np.abs(times[:, None] - times))
        expected = K[:, :2] @ np.linalg.solve(K[:2, :2], ends)
        point = {T: length, g: rate, a: ends[0], b: ends[1]}
        got = [value_at(mean, point | {t: time}).real for time in times + [1e-7, -1e-7, 0]]
        if not close(got[:2], ends, atol=1e-5):
            hint = f"Your mean should pass through a at time 0 and b at time T. It gives {got[0]:.4g} and {got[1]:.4g}."
            raise Mistake("misses the readings", hint, T=length, g=rate, a=ends[0], b=ends[1])
        if not close(got[2], expected[2]):
            hint = "Right at both ends, off between them. Far from both readings, where does the pull take x?"
            raise Mistake(
                "wrong between the readings", hint, t=times[2], T=length, g=rate, a=ends[0], b=ends[1]
            )
    return "That is the conditional mean. It sags towards zero, and becomes a straight line as g vanishes."


@exercise("The exact step", "rebuild", library="models.linear_sde")
def check_exact_transition(answer: Answer, rng: Generator) -> str:
    _try_systems(_try_exact, answer, rng)
    return "Your A and Q match their integrals, for a singular G too."


def _try_exact(answer: Answer, G: Array, L: Array, dt: float) -> None:
    A, Q = arrays(answer(G, L, dt), A=G.shape, Q=G.shape)
    if not close(A, expm(-G * dt), _DIGITS) and close(A, expm(G * dt), _DIGITS):
        raise Mistake("wrong A", "Your A solves dx/dt = +G x. The drift is −G x.", G=G, dt=dt)
    hint = "A should carry a solution of dx/dt = −G x over the whole step, and does not."
    expect("A", A, expm(-G * dt), Mistake("wrong A", hint, G=G, dt=dt), _DIGITS)
    r, weights = _quadrature(dt)
    kicks = expm(-G * r) @ L
    if len(G) == 1:
        fault = (
            "wrong Q",
            "A is right, but Q is off even for one state. It adds up what is left of every kick.",
        )
    elif dt < 0.1 or np.linalg.det(G) == 0:
        fault = "wrong Q in an edge case", "A is still right, but Q is not."
    else:
        fault = (
            "wrong Q for matrices",
            "Right for one state, but Q is off for several, where order and transposes count.",
        )
    expect("Q", Q, _integral(kicks @ kicks.mT, weights), Mistake(*fault, G=G, L=L, dt=dt), _DIGITS)


@exercise("A sensor that averages", "extend", marks=3)
def check_averaging_transition(answer: Answer, rng: Generator) -> str:
    _try_systems(_try_averaging, answer, rng)
    return "The state and its average have the right joint distribution."


def _try_averaging(answer: Answer, G: Array, L: Array, dt: float) -> None:
    n, (r, weights) = len(G), _quadrature(dt)
    A, Q = arrays(answer(G, L, dt), A=(2 * n, n), Q=(2 * n, 2 * n))
    # What a unit kick, `age` before the end, does to the last state and to the average.
    effects = []
    for age in (dt, *r.ravel()):
        since, inner = _quadrature(age)
        effects.append(np.vstack([expm(-G * age), _integral(expm(-G * since), inner) / dt]))
    kicks = np.array(effects[1:]) @ L
    expected, example = _integral(kicks @ kicks.mT, weights), {"G": G, "L": L, "dt": dt}
    state = Mistake("wrong state", "The first n rows should be the lesson's exact step.", **example)
    expect("A[:n]", A[:n], effects[0][:n], state, _DIGITS)
    expect("Q[:n, :n]", Q[:n, :n], expected[:n, :n], state, _DIGITS)
    if close(A[n:], dt * effects[0][n:], _DIGITS):
        raise Mistake("integral, not average", "The state is right, and so is the integral. Now average.")
    hint = "The state is right, but the average's mean is off."
    expect("A[n:]", A[n:], effects[0][n:], Mistake("wrong mean of the average", hint, **example), _DIGITS)
    hint = "A is right, but not the average's covariance. Noise reaches the average only by way of x."
    expect(
        "Q[n:, n:]",
        Q[n:, n:],
        expected[n:, n:],
        Mistake("wrong spread of the average", hint, **example),
        _DIGITS,
    )
    hint = "Only the corners of Q are off. The same kicks move both the state and its average."
    expect("Q", Q, expected, Mistake("wrong cross-covariance", hint, **example), _DIGITS)


def _process(rng: Generator, n: int) -> tuple[Array, Array, Array, Array]:
    """Any G = (D/2 + skew) P⁻¹ keeps P stationary."""
    root, L, twist = rng.normal(size=(3, n, n))
    P, D = root @ root.T / n + np.eye(n), L @ L.T / n + np.eye(n) / 2
    return (D / 2 + twist - twist.T) @ np.linalg.inv(P), D, rng.uniform(0.5, 1.5, (1, n)), P


def _kernel(G: Array, D: Array, B: Array, P: Array) -> Array:
    return (B @ expm(-G * np.array([0, 0.2, 0.5, 1, 2])[:, None, None]) @ P @ B.T).ravel()


@exercise("Multiplying kernels", "extend", marks=3)
def check_multiply_processes(answer: Answer, rng: Generator) -> str:
    for sizes in ((1, 1), (2, 3), (2, 2)):
        first, second = (_process(rng, size) for size in sizes)
        n = sizes[0] * sizes[1]
        G, D, B, P = arrays(answer(first, second), G=(n, n), D=(n, n), B=(1, n), P=(n, n))
        got, expected = _kernel(G, D, B, P), _kernel(*first) * _kernel(*second)
        if n > 1 and not close(got, expected):
            hint = (
                "Right for one state each, off for more, where G, B and P must all number the states alike."
            )
            raise Mistake("factors out of order", hint, sizes=sizes)
        if not close(got[0], expected[0]):
            raise Mistake("wrong variance", "At lag 0, B P Bᵀ should be the product of the two variances.")
        if not close(got, expected):
            hint = "Right at lag 0, off at other lags. When you multiply two exponentials, what do their rates do?"
            raise Mistake("wrong rates", hint, G1=first[0], G2=second[0])
        if not (close(P, P.T) and close(D, G @ P + P @ G.T)):
            hint = "The kernel is right, but P would not stay put: your D does not replace what G drains."
            raise Mistake("not stationary", hint, sizes=sizes)
    return "Your process is stationary, and its kernel is the product."
