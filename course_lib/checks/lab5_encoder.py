"""Checks for lab 5. Costs come from dense Gaussians and quadrature, and slopes from nudging."""

from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy.optimize import minimize_scalar

from course_lib.checks.compare import EXACT, arrays, close, divergence, slopes
from course_lib.checks.edges import ANY, MILD
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.cubature import gauss_hermite
from course_lib.numerics.validate import Array

TITLE = "One glance at a new currency"
AFTER = "15"


def _by_all_pairs(r: Array, widths: Any) -> Array:
    days = np.flatnonzero(~np.isnan(r))
    weights = np.exp(-np.abs(np.arange(len(r))[:, None, None] - days) / np.c_[widths])
    return np.log((1 + weights @ r[days] ** 2) / (1 + weights.sum(axis=2)))


@exercise("What the encoder sees", "extend", marks=3)
def check_look_around(answer: Answer, rng: Generator) -> str:
    r = rng.normal(0, 2, 40).round(2)
    trial = Trials(answer, "the feature", _by_all_pairs, r=r, widths=[1, 3, 10])
    trial("own day wrong", "Already off for one day, where each sum has a single term.", r=r[:1])
    trial("neighbours wrong", "Right for one day, off for forty, with nothing missing.")
    trial.vary(r=ANY)
    trial.until("r holds NaN", "missing day", r=np.where(np.isin(np.arange(40), [0, 3, 4, 39]), np.nan, r))
    trial.until("a gap lasts 60 days", "missing day", r=np.r_[r, [np.nan] * 60, r])
    trial.until("the widths are 75 and 0.3, on 320 days", r=np.tile(r, 8), widths=[75, 0.3])
    trial.until("there is one width", widths=[2.5])
    return "Those are the weighted sums, from both sides and across gaps."


def _network(rng: Generator, N: int = 5, N_h: int = 3, K: int = 4) -> dict[str, Any]:
    shapes: list[Any] = [2, (2, N_h), N_h, (N_h, K)]
    params = tuple(rng.normal(0, 0.5, shape).round(2) for shape in shapes)
    return {"params": params, "features": rng.normal(size=(N, K))}


def _try_extremes(trial: Trials, **factors: Any) -> None:
    trial.vary(params=MILD, features=(*MILD, 20), **factors)
    a, *rest = trial.usual["params"]
    for shift in (-12, 60):
        trial.until(f"log s is near {shift}", params=(a + [0, shift], *rest))


def _marginals(params: tuple[Array, ...], features: Array) -> tuple[Array, Array]:
    """The statement's formula, a day at a time."""
    a, b, c, e = params
    m, log_s = np.transpose([a + b @ np.tanh(c + e @ phi) for phi in features])
    return m, np.exp(log_s)


@exercise("The encoder", "extend", marks=1)
def check_encode_days(answer: Answer, rng: Generator) -> str:
    trial = Trials(answer, "m, s", _marginals, **_network(rng))
    trial("wrong mean", "m does not follow the statement's two formulas.", "m")
    got, s = trial.results()["s"]
    if close(got, np.log(s)):
        raise Mistake("logarithm returned", "Your second result is log s. Return s itself.")
    trial("wrong spread", "Your log s should be the second output of the network.")
    trial.until("there is one day, one unit and one feature", **_network(rng, 1, 1, 1))
    _try_extremes(trial)
    return "One network gives every day its Gaussian."


def _step(rho: float, m: Array, s: Array, A: float, Q: float) -> float:
    """One day's cost, as the KL between two joint Gaussians that share yesterday's marginal."""
    P, reach = np.outer(s, s) * [[1, rho], [rho, 1]], np.array([1, A])
    mean, K = m[0] * reach, s[0] ** 2 * np.outer(reach, reach) + np.diag([0, Q])
    return divergence(m, P, mean, K)


def _searched(m: Array, s: Array, A: float, Q: float) -> float:
    bounds, options = (-1 + 1e-9, 1 - 1e-9), {"xatol": 1e-10}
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


def _window(m: Array, s: Array, r: Array, A: float, Q: float) -> tuple[Any, ...]:
    pairs = [slice(n, n + 2) for n in range(len(m) - 1)]
    best, (eps, w) = [_searched(m[n], s[n], A, Q) for n in pairs], gauss_hermite(1, 30)

    def cost(marginals: tuple[Array, Array]) -> float:
        m, s = marginals
        x = m[:, None] + s[:, None] * eps.T
        misfit = (np.log(2 * np.pi * np.exp(x)) + r[:, None] ** 2 / np.exp(x)) / 2 @ w
        return sum(_step(rho, m[n], s[n], A, Q) for rho, n in zip(best, pairs)) + np.nansum(misfit[1:])

    return cost((m, s)), *slopes(cost, (m, s))


@exercise("The cost of a window, and its slopes", "extend", marks=5, library="models", exact=True)
def check_window_cost(answer: Answer, rng: Generator) -> str:
    m, s, r, gap = rng.normal(size=4), rng.uniform(0.4, 1, 4), rng.normal(0, 1.5, 4), np.nan
    usual = {"m": m, "s": s, "r": r, "A": rng.uniform(0.5, 0.9), "Q": rng.uniform(0.2, 0.6)}
    trial = Trials(answer, "C, dC_dm, dC_ds", _window, 1e-5, 1e-5, **usual)
    hint = "Already off for an anchor and one day, with no returns."
    trial("one step wrong", hint, m=m[:2], s=s[:2], r=gap * r[:2])
    trial("steps not summed", "Right for one step, off for three, with no returns.", r=gap * r)
    hint = "Right with no returns, off once the days after the anchor have them."
    trial("misfit wrong", hint, r=np.r_[gap, r[1:]])
    trial("anchor charged", "Right while r[0] is missing. But r[0] should not matter.")
    trial.vary(m=(0, 8), s=(0.01, 3), r=(30,), Q=(100,))
    trial.until("one return is 0 and one is missing", "missing day", r=np.r_[r[0], 0, gap, r[3]])
    trial.until("A is 0.993 and Q is 0.001, which ties the days closely", A=0.993, Q=0.001, s=s / 9 + 2)
    trial.until("m is near -12, and the returns are small", m=m - 12, r=r / 300, A=1.0)
    trial.until("m is near -60", m=m - 60)
    return "The cost is the chain's KL plus the misfit, and your slopes are the measured ones."


def _measured_gradient(params: tuple[Array, ...], features: Array, dC_dm: Array, dC_ds: Array) -> Any:
    return slopes(
        lambda params: np.sum(np.multiply(_marginals(params, features), [dC_dm, dC_ds])), params, EXACT
    )


@exercise("Back through the encoder", "extend", marks=4, library="models numerics.networks", exact=True)
def check_encoder_gradient(answer: Answer, rng: Generator) -> str:
    dC_dm, dC_ds = rng.normal(size=(2, 5))
    names = "dC_da, dC_db, dC_dc, dC_de"
    trial = Trials(answer, names, _measured_gradient, **_network(rng), dC_dm=dC_dm, dC_ds=dC_ds)
    day: dict[str, Any] = {name: trial.usual[name][:1] for name in ("features", "dC_dm", "dC_ds")}
    trial("path through m wrong", "Already off for one day with dC_ds = 0.", **day | {"dC_ds": np.zeros(1)})
    trial("path through s wrong", "Right for one day with dC_ds = 0, off when it is not.", **day)
    trial("days not summed", "Right for one day, off for five.")
    trial.until("there is one unit and one feature", **_network(rng, 5, 1, 1))
    _try_extremes(trial, dC_dm=ANY, dC_ds=ANY)
    return "All four gradients match the measured slopes."


def _days_paid(prices: Array, allowed: int) -> Answer:
    """A cost with a price for each day. Its "gradient" marks the days that have paid."""
    asked: set[int] = set()

    def one_window(first: int, stop: int) -> tuple[float, Array]:
        if not 0 <= first < stop - 1 < len(prices):
            raise IndexError(f"one_window({first}, {stop}) needs an anchor and a day, in {len(prices)} rows")
        asked.add(first)
        if len(asked) > allowed:
            raise RuntimeError("one_window was called on more windows than were drawn")
        paid = np.isin(np.arange(len(prices)), np.arange(first + 1, stop)).astype(np.float64)
        return float(paid @ prices), paid

    return one_window


@exercise("A few windows stand for all", "extend", marks=3)
def check_from_windows(answer: Answer, rng: Generator) -> str:
    def trial(N: int, tau: int, drawn: list[int], misconception: str, seen: str) -> None:
        prices, window = rng.uniform(-200, 200, N), np.r_[-1, np.arange(N - 1) // tau]
        result = answer(_days_paid(prices, len(set(drawn))), N, tau, np.array(drawn))
        C, gradient = arrays(result, C=(), gradient=(N,))
        weights = np.equal.outer(window, drawn).mean(axis=1) * (window[-1] + 1)
        given = {"N": N, "tau": tau, "drawn": np.array(drawn)}
        if not np.array_equal(gradient != 0, weights != 0):
            hint = f"Days {np.flatnonzero(weights).tolist()} should pay, and {np.flatnonzero(gradient).tolist()} did."
            raise Mistake("wrong days", hint, **given)
        expect("C", C, weights @ prices, Mistake(misconception, seen, **given))
        expect("the gradient", gradient, weights, Mistake(misconception, f"{seen} Your C is right.", **given))

    tau = int(rng.integers(3, 6))
    trial(3 * tau + 1, tau, [1], "wrong weight", "Off for one draw from three whole windows.")
    hint = "Right for one draw, off for four, some of them the same."
    trial(3 * tau + 1, tau, [0, 2, 2, 2], "draws misweighted", hint)
    trial(3 * tau + 2, tau, [3, 0], "short window", "Right for whole windows, off when the last has one day.")
    trial(4 * tau, tau, [3], "short window", "Right so far, but off when the last window lacks one day.")
    trial(tau, 2 * tau, [0, 0], "short window", "Right until the series is shorter than one window.")
    trial(300, 1, [298, 0, 7], "many windows", "Right until there are 299 windows of one day.")
    return "Averaged over the draws, every day pays exactly once."
