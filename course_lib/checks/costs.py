"""Checks for lesson 05: slopes against measured ones, and costs against what they are meant to do."""

from functools import partial

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


@exercise("A cost for counts", "derive", marks=1)
def check_poisson_slope(answer: Answer, rng: Generator) -> str:
    y_hat, y = sp.Symbol("y_hat", real=True), sp.Symbol("y", positive=True)
    got, rate = formula(answer(y_hat, y), y_hat, y), sp.exp(y_hat)
    true = -sp.log(rate**y * sp.exp(-rate)).diff(y_hat)
    if same(got, -true):
        raise Mistake("sign", "That is the slope of log p. Which way does the cost point?")
    if same(got * rate, true):
        raise Mistake("stopped at the rate", "That is the slope in the rate ν. One more edge leads to ŷ.")
    if not same(got, true):
        raise Mistake("wrong slope", "The slope should vanish when the rate equals the count. Does yours?")
    return "Prediction minus outcome, once more."


@exercise("A cost that shrugs off outliers", "derive", marks=2)
def check_student_slopes(answer: Answer, rng: Generator) -> str:
    z, m, ell = sp.symbols("z m ell", real=True)
    s, nu = sp.symbols("s nu", positive=True)
    meaning = {z: -m / sp.exp(ell), s: sp.exp(ell)}  # the target is y = 0
    C = (sp.log(s) + (nu + 1) / 2 * sp.log(1 + z**2 / nu)).xreplace(meaning)
    dC_dm, dC_dell = (
        formula(part, z, s, nu).xreplace(meaning) for part in parts(answer(z, s, nu), "dC/dm", "dC/dℓ")
    )
    if not same(dC_dm, C.diff(m)):
        hint = "dC/dm is off. Raising m lowers z: by how much? For large ν you should get -z/s."
        raise Mistake("slope for the centre wrong", hint)
    if same(dC_dell + 1, C.diff(ell)):
        raise Mistake(
            "normaliser dropped", "dC/dm is right. But the scale also stands in front of the density."
        )
    if not same(dC_dell, C.diff(ell)):
        hint = "dC/dm is right, dC/dℓ is not. Differentiate in ℓ = log s; for large ν you should get 1 - z²."
        raise Mistake("slope for the scale wrong", hint)
    return "Both are right. However wild the outlier, its pull on the centre and the scale is bounded."


def _minus_sharpe(w: Array, y: Array, kappa: float) -> float:
    r = [now @ y_t - kappa * np.abs(now - before).sum() for before, now, y_t in zip([0 * w[0], *w], w, y)]
    return -float(np.mean(r) / np.std(r))


@exercise("The Sharpe ratio with trading costs", "rebuild")
def check_sharpe_of_weights(answer: Answer, rng: Generator) -> str:
    w, y = rng.uniform(-0.5, 0.5, (5, 2)), rng.normal(size=(5, 2))
    for kappa, wrong_value, wrong_slope in (
        (
            0.0,
            ("ratio wrong", "C is off even for κ = 0. Mind its sign, and the divisor T in σ."),
            ("slope of the ratio wrong", "C is right, but not its slope for κ = 0. Each r_t feeds μ and σ."),
        ),
        (
            0.2,
            ("trades wrong", "Right for κ = 0. Is every trade charged, the first one from w_0 = 0 included?"),
            (
                "second child missed",
                "Only the slope with κ > 0 is off. Which two trades does w_t take part in?",
            ),
        ),
    ):
        C, dC_dw = arrays(answer(w, y, kappa), C=(), dC_dw=(5, 2))
        if not close(C, _minus_sharpe(w, y, kappa)):
            raise Mistake(*wrong_value, w=w, y=y, kappa=kappa)
        if not close(dC_dw, slopes(partial(_minus_sharpe, y=y, kappa=kappa), w, 1e-7), 1e-5):
            raise Mistake(*wrong_slope, w=w, y=y, kappa=kappa)
    return "The cost is right, and its gradient matches the measured slopes."


def _sortino(r: Array, target: float) -> float:
    return float((r - target).sum() / np.sqrt(len(r)) / np.linalg.norm(r[r < target] - target))


@exercise("Only losses are risk", "extend", marks=3)
def check_sortino(answer: Answer, rng: Generator) -> str:
    excess = rng.permutation(rng.uniform(0.5, 1, 6) * [-1, -1, 2, 2, 2, 2])
    for target in (0.0, rng.uniform(0.1, 0.3)):
        r = excess + target
        ratio, gradient = arrays(answer(r, target), ratio=(), gradient=(6,))
        measured = slopes(partial(_sortino, target=target), r)
        if close(ratio, _sortino(r, target)) and close(gradient, measured):
            continue
        if target:
            fault = "target ignored", "Right for a target of 0. The target enters above and below the line."
        elif not close(ratio, _sortino(r, target)):
            fault = (
                "ratio wrong",
                "The ratio is off. The mean in σ₋ runs over all T days, good ones included.",
            )
        elif close(gradient[r > 0], measured[r > 0]):
            fault = "slope on losses wrong", "Right on the good days. A loss also feeds σ₋: follow that path."
        else:
            fault = "slope on gains wrong", "The ratio is right. On a good day, what is r_t's only child?"
        raise Mistake(*fault, r=r, target=target)
    return "The ratio and its gradient are right. On a good day the slope is positive: windfalls are welcome."


@exercise("An input that cannot see ahead", "extend", marks=2)
def check_momentum_input(answer: Answer, rng: Generator) -> str:
    y, window = rng.normal(size=(12, 2)), int(rng.integers(3, 6))
    x = numbers(answer(y, window), y.shape)
    for row in range(len(y)):
        altered = np.vstack([y[:row], rng.normal(size=y[row:].shape)])
        moved = np.flatnonzero(np.abs(numbers(answer(altered, window), y.shape) - x).max(axis=1) > 1e-9)
        if len(moved) and moved[0] <= row:
            hint = f"We changed y from row {row} on, and row {moved[0]} of x moved. It cannot know that yet."
            raise Mistake("looks ahead", hint, y=y, window=window)
    if x[:window].any():
        hint = f"Nothing leaks. But the first {window} rows know too few returns, and should be 0."
        raise Mistake("starts too early", hint, y=y, window=window)
    for row in range(window, len(y)):
        known = y[row - window : row]
        if not close(x[row] * known.std(axis=0), known.mean(axis=0)):
            hint = f"Nothing leaks, but row {row} is off. Use the latest {window} known returns, and ddof=0."
            raise Mistake("wrong window or spread", hint, y=y, window=window)
    pegged = y * [0, 1]
    if not close(answer(pegged, window), x * [0, 1]):
        hint = "Right until one asset stops moving. Its input should be 0, and the other's unchanged."
        raise Mistake("no variance", hint, y=pegged, window=window)
    return "Your input is right, and no change to the future moves it."


@exercise("Forecasting a bad day", "extend", marks=2)
def check_quantile_cost(answer: Answer, rng: Generator) -> str:
    y = rng.normal(size=(10, 2))
    for below in rng.choice(np.arange(1, 10), 2, replace=False):
        level, y_hat = below / 20, np.full(y.shape, np.sort(y, axis=None)[below - 1 : below + 1].mean())
        C, slope = arrays(answer(y_hat, y, level), C=(), dC_dy_hat=y.shape)
        high, low = slope[y_hat > y], slope[y_hat < y]
        example = {"y_hat": y_hat, "y": y, "level": level}
        if np.ptp(high) + np.ptp(low) > 1e-9 or not close(high[0] - low[0], 1.0):
            hint = "The slope should take just two values, 1 apart: the higher one where ŷ is above y."
            raise Mistake("not two prices", hint, **example)
        if abs(slope.sum()) > 1e-9:
            hint = (
                f"{below} of 20 targets lie below this ŷ, so your slopes should cancel. Which miss is rarer?"
            )
            raise Mistake("wrong quantile", hint, **example)
        y_hat = rng.normal(size=y.shape)
        C, slope = arrays(answer(y_hat, y, level), C=(), dC_dy_hat=y.shape)
        prices = np.where(y_hat > y, high[0], low[0])
        if not (close(slope, prices) and close(C, np.abs(prices * (y_hat - y)).sum())):
            hint = "Your prices balance. C should be the sum, over all entries, of price times size of miss."
            raise Mistake("cost and slope disagree", hint, **example | {"y_hat": y_hat})
    return "Your cost is level exactly at the quantile, and its slope is right."
