"""Checks for lab 5. Costs come from dense Gaussians and quadrature, and slopes from nudging."""

from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.optimize import minimize_scalar

from course_lib.checks.compare import arrays, close, log_density, numbers, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "One glance at a new currency"
AFTER = "15"


@exercise("What the encoder sees", "extend", marks=3)
def check_look_around(answer: Answer, rng: Generator) -> str:
    r, widths = rng.normal(0, 2, 40).round(2), [1, 3, 10]
    r[5] = 0.0  # a quiet day is not a missing one
    for values, misconception, seen in (
        (r[:1], "own day wrong", "Already off for one day, where each sum has a single term."),
        (
            r,
            "neighbours wrong",
            "Right for one day, off for forty, with nothing missing and one return of 0.",
        ),
        (np.where(np.isin(np.arange(40), [0, 3, 4]), np.nan, r), "missing day", "Right until r holds NaN."),
    ):
        days = np.flatnonzero(~np.isnan(values))
        weights = np.exp(-np.abs(np.arange(len(values))[:, None, None] - days) / np.c_[widths])
        right = np.log((1 + weights @ values[days] ** 2) / (1 + weights.sum(axis=2)))
        got = numbers(answer(values, widths), right.shape)
        expect("the feature", got, right, Mistake(misconception, seen, r=values, widths=widths))
    return "Those are the weighted sums, from both sides and across gaps."


def _network(rng: Generator) -> tuple[Array, ...]:
    shapes: list[Any] = [2, (2, 3), 3, (3, 4)]
    return tuple(rng.normal(0, 0.5, shape).round(2) for shape in shapes)


def _outputs(params: tuple[Array, ...], features: Array) -> Array:
    """The statement's formula, a day at a time: the rows are m and log s."""
    a, b, c, e = params
    return np.transpose([a + b @ np.tanh(c + e @ phi) for phi in features])


@exercise("The encoder", "extend", marks=1)
def check_encode_days(answer: Answer, rng: Generator) -> str:
    params, features = _network(rng), rng.normal(size=(5, 4))
    (m, s), (right_m, log_s) = arrays(answer(params, features), m=(5,), s=(5,)), _outputs(params, features)
    expect("m", m, right_m, Mistake("wrong mean", "m does not follow the statement's two formulas."))
    if close(s, log_s):
        raise Mistake("logarithm returned", "Your second result is log s. Return s itself.")
    expect("s", s, np.exp(log_s), Mistake("wrong spread", "m is right, but log s is not the second output."))
    return "One network gives every day its Gaussian."


def _step(rho: float, m: Array, s: Array, A: float, Q: float) -> float:
    """One day's cost, as the KL between two joint Gaussians that share yesterday's marginal."""
    P, reach = np.outer(s, s) * [[1, rho], [rho, 1]], np.array([1, A])
    mean, K = m[0] * reach, s[0] ** 2 * np.outer(reach, reach) + np.diag([0, Q])
    return log_density(m, m, P) - log_density(m, mean, K) + np.linalg.solve(K, P).trace() / 2 - 1


def _searched(m: Array, s: Array, A: float, Q: float) -> float:
    bounds, options = (-0.999, 0.999), {"xatol": 1e-10}
    return minimize_scalar(_step, bounds=bounds, args=(m, s, A, Q), options=options).x


@exercise("Joining the marginals", "derive", marks=4)
def check_best_correlation(answer: Answer, rng: Generator) -> str:
    symbols = sp.symbols("A Q s_before s", positive=True)
    got = formula(answer(*symbols), *symbols)
    cases = rng.uniform([0.3, 0.2, 0.4, 0.4], [0.95, 1, 1.5, 1.5], (4, 4))
    right = np.array([_searched(np.zeros(2), case[2:], *case[:2]) for case in cases])

    def values(expression: sp.Expr) -> Array:
        return np.array([value_at(expression, dict(zip(symbols, case))) for case in cases])

    def is_right(expression: sp.Expr) -> bool:
        return bool(np.abs(values(expression) - right).max() < 1e-6)

    if is_right(got):
        return "That is the minimum. It tends to 1 as Q shrinks: a quiet prior ties the days together."
    if is_right(-1 / got):
        raise Mistake("other root", "That is the quadratic's other root, which is below -1.")
    refuse_slips("Your formula", got, is_right)
    k = np.nan_to_num(np.abs(values(got) - right), nan=np.inf).argmax()
    hint = f"Your formula gives {values(got)[k].real:.4g} here, and a search finds the minimum at {right[k]:.4g}."
    raise Mistake("not the minimum", hint, **dict(zip(map(str, symbols), cases[k])))


def _window(marginals: tuple[Array, Array], r: Array, A: float, Q: float, rho: list[float]) -> float:
    (m, s), (eps, w) = marginals, np.polynomial.hermite_e.hermegauss(30)
    x = m[:, None] + s[:, None] * eps
    misfit = (np.log(2 * np.pi * np.exp(x)) + r[:, None] ** 2 / np.exp(x)) / 2 @ w / w.sum()
    return sum(_step(rho[n], m[n : n + 2], s[n : n + 2], A, Q) for n in range(len(rho))) + np.nansum(
        misfit[1:]
    )


@exercise("The cost of a window, and its slopes", "extend", marks=5, library="models", exact=True)
def check_window_cost(answer: Answer, rng: Generator) -> str:
    m, s, r = rng.normal(size=4), rng.uniform(0.4, 1, 4), rng.normal(0, 1.5, 4)
    A, Q, gap = rng.uniform(0.5, 0.9), rng.uniform(0.2, 0.6), np.nan
    rho = [_searched(m[n : n + 2], s[n : n + 2], A, Q) for n in range(3)]
    for values, misconception, seen in (
        ([gap, gap], "one step wrong", "Already off for an anchor and one day, with no returns."),
        ([gap] * 4, "steps not summed", "Right for one step, off for three, with no returns."),
        (
            [gap, *r[1:]],
            "misfit wrong",
            "Right with no returns, off once the days after the anchor have them.",
        ),
        (r, "anchor charged", "Right while r[0] is missing. But r[0] should not matter."),
        (
            [r[0], 0, gap, r[3]],
            "missing day",
            "Right for ordinary returns, off with one of 0 and one missing.",
        ),
    ):
        N, values = len(values), np.array(values)
        got = arrays(answer(m[:N], s[:N], values, A, Q), C=(), dC_dm=(N,), dC_ds=(N,))
        cost = partial(_window, r=values, A=A, Q=Q, rho=rho[: N - 1])
        right = cost((m[:N], s[:N])), *slopes(cost, (m[:N], s[:N]))
        for name, value, expected in zip(("C", "dC_dm", "dC_ds"), got, right):
            hint = seen if name == "C" else f"{seen} Your C is right here, so look at the slope."
            expect(
                name,
                value,
                expected,
                Mistake(misconception, hint, m=m[:N], s=s[:N], r=values, A=A, Q=Q),
                1e-5,
                1e-5,
            )
    return "The cost is the chain's KL plus the misfit, and your slopes are the measured ones."


def _linear_cost(params: tuple[Array, ...], features: Array, dC_dm: Array, dC_ds: Array) -> float:
    m, log_s = _outputs(params, features)
    return float(dC_dm @ m + dC_ds @ np.exp(log_s))


@exercise("Back through the encoder", "extend", marks=4, library="models numerics.networks", exact=True)
def check_encoder_gradient(answer: Answer, rng: Generator) -> str:
    params, features, (dC_dm, dC_ds) = _network(rng), rng.normal(size=(5, 4)), rng.normal(size=(2, 5))
    shapes = {f"dC_d{name}": array.shape for name, array in zip("abce", params)}
    for N, through_s, misconception, seen in (
        (1, 0, "path through m wrong", "Already off for one day with dC_ds = 0."),
        (1, 1, "path through s wrong", "Right for one day with dC_ds = 0, off when it is not."),
        (5, 1, "days not summed", "Right for one day, off for five."),
    ):
        given = {"features": features[:N], "dC_dm": dC_dm[:N], "dC_ds": through_s * dC_ds[:N]}
        got = arrays(answer(params, *given.values()), **shapes)
        for name, value, right in zip(shapes, got, slopes(partial(_linear_cost, **given), params)):
            expect(name, value, right, Mistake(misconception, seen, **given))
    return "All four gradients match the measured slopes."


def _days_paid(prices: Array, allowed: int) -> Answer:
    """A cost with a price for each day. Its "gradient" marks the days that have paid."""
    asked: set[int] = set()

    def one_window(first: int, stop: int) -> tuple[float, Array]:
        if not 0 <= first < stop - 1 < len(prices):
            raise IndexError(
                f"one_window({first}, {stop}) needs an anchor and a day within the {len(prices)} rows"
            )
        asked.add(first)
        if len(asked) > allowed:
            raise RuntimeError("one_window was called on more windows than were drawn")
        paid = np.isin(np.arange(len(prices)), np.arange(first + 1, stop)).astype(np.float64)
        return float(paid @ prices), paid

    return one_window


@exercise("A few windows stand for all", "extend", marks=3)
def check_from_windows(answer: Answer, rng: Generator) -> str:
    tau = int(rng.integers(3, 6))
    for N, drawn, misconception, seen in (
        (3 * tau + 1, [1], "wrong weight", "Off for one draw from three whole windows."),
        (
            3 * tau + 1,
            [0, 2, 2, 2],
            "draws misweighted",
            "Right for one draw, off for four, some of them the same.",
        ),
        (3 * tau + 2, [3, 0], "short window", "Right for whole windows, off when the last has one day."),
        (4 * tau, [3], "short window", "Right so far, but off when the last window lacks one day."),
    ):
        prices, window = rng.uniform(1, 2, N), np.r_[-1, np.arange(N - 1) // tau]
        C, gradient = arrays(
            answer(_days_paid(prices, len(set(drawn))), N, tau, np.array(drawn)), C=(), gradient=(N,)
        )
        weights = np.equal.outer(window, drawn).mean(axis=1) * (window[-1] + 1)
        given = {"N": N, "tau": tau, "drawn": np.array(drawn)}
        if not np.array_equal(gradient != 0, weights != 0):
            hint = f"Days {np.flatnonzero(weights).tolist()} should pay, and {np.flatnonzero(gradient).tolist()} did."
            raise Mistake("wrong days", hint, **given)
        expect("C", C, weights @ prices, Mistake(misconception, seen, **given))
        expect("the gradient", gradient, weights, Mistake(misconception, f"{seen} Your C is right.", **given))
    return "Averaged over the draws, every day pays exactly once."
