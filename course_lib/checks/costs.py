"""Checks for lesson 05: slopes against measured ones, and costs against what they are meant to do."""

from functools import partial

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, close, numbers, parts, slopes
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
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
        refuse_slips("Your slope", got, lambda mended: same(mended, true))
        raise Mistake(
            "wrong slope", "That is not the slope of −log p. Write −log p in terms of ŷ alone first."
        )
    return "Prediction minus outcome, once more."


@exercise("A cost that shrugs off outliers", "derive", marks=2)
def check_student_slopes(answer: Answer, rng: Generator) -> str:
    z, m, ell = sp.symbols("z m ell", real=True)
    s, nu = sp.symbols("s nu", positive=True)
    meaning = {z: -m / sp.exp(ell), s: sp.exp(ell)}  # the target is y = 0
    C = (sp.log(s) + (nu + 1) / 2 * sp.log(1 + z**2 / nu)).xreplace(meaning)
    dC_dm, dC_dell = (formula(part, z, s, nu) for part in parts(answer(z, s, nu), "dC/dm", "dC/dℓ"))

    def is_slope(got: sp.Expr, variable: sp.Symbol) -> bool:
        return same(got.xreplace(meaning), C.diff(variable))

    if not is_slope(dC_dm, m):
        refuse_slips("dC/dm", dC_dm, lambda mended: is_slope(mended, m))
        raise Mistake("slope for the centre wrong", "dC/dm is off. Its path has two edges: m → z and z → C.")
    if is_slope(dC_dell + 1, ell):
        raise Mistake(
            "normaliser dropped", "dC/dm is right. But the scale also stands in front of the density."
        )
    if is_slope(dC_dell * s, ell):
        raise Mistake("slope in s", "dC/dm is right. The other is the slope in s, and not in ℓ = log s.")
    if not is_slope(dC_dell, ell):
        refuse_slips("dC/dℓ", dC_dell, lambda mended: is_slope(mended, ell))
        raise Mistake(
            "slope for the scale wrong",
            "dC/dm is right, dC/dℓ is not. ℓ reaches C through z and through 1/s.",
        )
    return "Both are right. However wild the outlier, its pull on the centre and the scale is bounded."


def _minus_sharpe(w: Array, y: Array, kappa: float) -> float:
    r = [now @ y_t - kappa * np.abs(now - before).sum() for before, now, y_t in zip([0 * w[0], *w], w, y)]
    return -float(np.mean(r) / np.std(r))


@exercise(
    "The Sharpe ratio with trading costs", "rebuild", library="models.portfolio.sharpe_cost", exact=True
)
def check_sharpe_of_weights(answer: Answer, rng: Generator) -> str:
    w, y = rng.uniform(-0.5, 0.5, (5, 2)), rng.normal(size=(5, 2))
    for kappa, wrong_value, wrong_slope in (
        (
            0.0,
            (
                "ratio wrong",
                "C is off even for κ = 0, where it is −μ/σ of the plain returns, both with the divisor T.",
            ),
            ("slope of the ratio wrong", "C is right, but not its slope for κ = 0. Each r_t feeds μ and σ."),
        ),
        (
            0.2,
            (
                "trades wrong",
                "Right for κ = 0, but C is off once each of the T trades is charged, the first one from w_0 = 0.",
            ),
            (
                "second child missed",
                "Only the slope with κ > 0 is off. w_t is in two trades: which return pays for each, with what sign?",
            ),
        ),
    ):
        C, dC_dw = arrays(answer(w, y, kappa), C=(), dC_dw=(5, 2))
        expect("C", C, _minus_sharpe(w, y, kappa), Mistake(*wrong_value, w=w, y=y, kappa=kappa))
        measured = slopes(partial(_minus_sharpe, y=y, kappa=kappa), w, 1e-7)
        expect("dC_dw", dC_dw, measured, Mistake(*wrong_slope, w=w, y=y, kappa=kappa), 1e-5)
    inputs = {"w": w, "y": y, "kappa": kappa}
    expect_plain_zeros(answer, inputs, "y")
    expect_any_units(answer, inputs, (0, 0), y=1, kappa=1)
    return "The cost is right, and its gradient matches the measured slopes."


def _sortino(r: Array, target: float) -> float:
    return float((r - target).sum() / np.sqrt(len(r)) / np.linalg.norm(r[r < target] - target))


@exercise("Only losses are risk", "extend", marks=3, exact=True)
def check_sortino(answer: Answer, rng: Generator) -> str:
    excess = rng.permutation(rng.uniform(0.5, 1, 6) * [-1, -1, 2, 2, 2, 2])
    for target in (0.0, rng.uniform(0.1, 0.3)):
        r = excess + target
        ratio, gradient = arrays(answer(r, target), ratio=(), gradient=(6,))
        measured = slopes(partial(_sortino, target=target), r)
        if target:
            fault = (
                "target ignored",
                "Right for a target of 0 only. The target enters above and below the line.",
            )
        elif not close(ratio, _sortino(r, target)):
            fault = (
                "ratio wrong",
                "The ratio is off, even for a target of 0. Both its means run over all T days.",
            )
        elif close(gradient[r > 0], measured[r > 0]):
            fault = "slope on losses wrong", "Right on the good days, off on the losses, which also feed σ₋."
        else:
            fault = (
                "slope on gains wrong",
                "The ratio is right. Its slope is off even on good days, which feed only μ.",
            )
        expect("the ratio", ratio, _sortino(r, target), Mistake(*fault, r=r, target=target))
        expect("the gradient", gradient, measured, Mistake(*fault, r=r, target=target))
    inputs = {"r": r, "target": target}
    expect_plain_zeros(answer, inputs, "r")
    expect_any_units(answer, inputs, (0, -1), r=1, target=1)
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
    known = np.array([y[row - window : row] for row in range(window, len(y))])
    right = np.vstack([0 * y[:window], known.mean(axis=1) / known.std(axis=1)])
    hint = (
        f"Nothing leaks, but an entry is not mean over spread for its asset's latest {window} known returns."
    )
    expect("x", x, right, Mistake("wrong window or spread", hint, y=y, window=window))
    for peg in (0.0, 0.1, 0.7, 1.1, 0.013):
        pegged = y * [0, 1] + [peg, 0]
        if not close(answer(pegged, window), x * [0, 1]):
            hint = f"Right until one asset's returns all equal {peg}. Its input should be 0, and the other's unchanged."
            hint += " In floating point, the standard deviation of equal numbers need not be 0." * bool(peg)
            raise Mistake("no variance", hint, y=pegged, window=window)
    inputs = {"y": y, "window": window}
    expect_plain_zeros(answer, inputs, "y")
    expect_any_units(answer, inputs, 0, y=np.array([1, 0]))
    return "Your input is right, and no change to the future moves it."


@exercise("Forecasting a bad day", "extend", marks=2, exact=True)
def check_quantile_cost(answer: Answer, rng: Generator) -> str:
    y = rng.normal(size=(10, 2))
    for below in rng.choice(np.arange(1, 10), 2, replace=False):
        level, y_hat = below / 20, np.full(y.shape, np.sort(y, axis=None)[below - 1 : below + 1].mean())
        C, slope = arrays(answer(y_hat, y, level), C=(), dC_dy_hat=y.shape)
        high, low = slope[y_hat > y], slope[y_hat < y]
        example = {"y_hat": y_hat, "y": y, "level": level}
        if close(high[0] - low[0], -1.0):
            raise Mistake(
                "wrong sign", "Your slope is lower where ŷ is too high. Does the cost fall there?", **example
            )
        if np.ptp(high) + np.ptp(low) > 1e-9 or not close(high[0] - low[0], 1.0):
            hint = f"The slope should have two values, 1 apart. Yours is {high[0]:.3g} above y, {low[0]:.3g} below."
            raise Mistake("not two prices", hint, **example)
        if abs(slope.sum()) > 1e-9:
            hint = f"{below} of 20 targets lie below this ŷ, so the slopes should sum to 0, not {slope.sum():.3g}."
            raise Mistake("wrong quantile", hint, **example)
        y_hat = rng.normal(size=y.shape)
        C, slope = arrays(answer(y_hat, y, level), C=(), dC_dy_hat=y.shape)
        prices = np.where(y_hat > y, high[0], low[0])
        hint = "Your prices balance. But at another ŷ, they do not give your slope, or your C summed over all entries."
        mistake = Mistake("cost and slope disagree", hint, **example | {"y_hat": y_hat})
        expect("the slope", slope, prices, mistake)
        expect("C", C, np.abs(prices * (y_hat - y)).sum(), mistake)
    inputs = {"y_hat": y_hat, "y": y, "level": level}
    expect_plain_zeros(answer, inputs, "y_hat", "y")
    expect_any_units(answer, inputs, (2, 0), y_hat=2, y=2)
    return "Your cost is level exactly at the quantile, and its slope is right."
