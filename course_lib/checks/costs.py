"""Checks for lesson 05: slopes against measured ones, and costs against what they are meant to do."""

import statistics
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import EXACT, arrays, close, numbers, parts, slopes
from course_lib.checks.edges import ANY, expect_any_units, expect_plain_zeros, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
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
        hint = "That is not the slope of −log p. Write −log p in terms of ŷ alone first."
        raise Mistake("wrong slope", hint)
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
        hint = "dC/dm is right. But the scale also stands in front of the density."
        raise Mistake("normaliser dropped", hint)
    if is_slope(dC_dell * s, ell):
        raise Mistake("slope in s", "dC/dm is right. The other is the slope in s, and not in ℓ = log s.")
    if not is_slope(dC_dell, ell):
        refuse_slips("dC/dℓ", dC_dell, lambda mended: is_slope(mended, ell))
        hint = "dC/dm is right, dC/dℓ is not. ℓ reaches C through z and through 1/s."
        raise Mistake("slope for the scale wrong", hint)
    return "Both are right. However wild the outlier, its pull on the centre and the scale is bounded."


def _minus_sharpe(w: Array, y: Array, kappa: float) -> Any:
    trades = w - np.vstack([0 * w[0], w[:-1]])
    r = (w * y).sum(axis=1) - kappa * (trades * np.sign(trades.real)).sum(axis=1)
    return -r.mean() / np.sqrt(np.mean((r - r.mean()) ** 2))


def _with_slopes(cost: Answer, first: Array, *rest: Any) -> tuple[float, Array]:
    return cost(first, *rest), slopes(lambda first: cost(first, *rest), first, EXACT)


@exercise(
    "The Sharpe ratio with trading costs", "rebuild", library="models.portfolio.sharpe_cost", exact=True
)
def check_sharpe_of_weights(answer: Answer, rng: Generator) -> str:
    w, y = rng.uniform(-0.5, 0.5, (5, 2)), rng.normal(size=(5, 2))
    trial = Trials(answer, "C, dC_dw", partial(_with_slopes, _minus_sharpe), w=w, y=y, kappa=0.2)
    hint = "C is off even for κ = 0, where it is −μ/σ of the plain returns, both with the divisor T."
    trial("ratio wrong", hint, "C", kappa=0.0)
    trial("slope of the ratio wrong", "The slope is off even for κ = 0. Each r_t feeds μ and σ.", kappa=0.0)
    hint = "Right for κ = 0, but C is off once each of the T trades is charged, the first one from w_0 = 0."
    trial("trades wrong", hint, "C")
    hint = (
        "Only the slope with κ > 0 is off. w_t is in two trades: which return pays for each, with what sign?"
    )
    trial("second child missed", hint)
    trial.vary(w=(1e-3, 1e3, -1), y=ANY, kappa=(0.01, 10))
    trial.until("the portfolio gains steadily", y=y + 5 / w)
    trial.until("the portfolio loses steadily", y=y - 5 / w)
    trial.until("there is one asset", w=w.reshape(-1, 1), y=y.reshape(-1, 1))
    expect_any_units(answer, trial.usual, (0, 0), y=1, kappa=1)
    return "The cost is right, and its gradient matches the measured slopes."


def _sortino(r: Array, target: float) -> Any:
    losses = r[r.real < target] - target
    return (r - target).sum() / np.sqrt(len(r) * (losses @ losses))


@exercise("Only losses are risk", "extend", marks=3, exact=True)
def check_sortino(answer: Answer, rng: Generator) -> str:
    r, target = rng.permutation(rng.uniform(0.5, 1, 6) * [-1, -1, 2, 2, 2, 2]), rng.uniform(0.1, 0.3)
    trial = Trials(answer, "ratio, gradient", partial(_with_slopes, _sortino), r=r, target=0.0)
    hint = "The ratio is off, even for a target of 0. Both its means run over all T days."
    trial("ratio wrong", hint, "ratio")
    got, right = trial.results()["gradient"]
    if close(got[r > 0], right[r > 0]):
        trial("slope on losses wrong", "Right on the good days, off on the losses, which also feed σ₋.")
    trial("slope on gains wrong", "The slope is off even on good days, which feed only μ.")
    hint = "Right for a target of 0 only. The target enters above and below the line."
    trial("target ignored", hint, r=np.r_[r + target, target / 2], target=target)
    trial.until("the target is negative", r=np.r_[r, -target / 2], target=-target)
    trial.until("every return is below the target", target=3.0)
    trial.until("there is just one small loss", r=np.r_[abs(r), -0.01])
    trial.until("two losses are equal", r=np.r_[r, r.min()])
    trial.until("a return equals the target", "zero treated specially", r=np.r_[0, r, 0])
    expect_any_units(answer, {"r": r, "target": target}, (0, -1), r=1, target=1)
    return "The ratio and its gradient are right. On a good day the slope is positive: windfalls are welcome."


def _momentum(y: Array, window: int) -> Array:
    x = 0 * y
    for t, asset in np.ndindex(y.shape):
        known = y[:t, asset][-window:].tolist()
        if len(known) == window and (spread := statistics.pstdev(known)):  # in exact fractions
            x[t, asset] = statistics.fmean(known) / spread
    return x


@exercise("An input that cannot see ahead", "extend", marks=2)
def check_momentum_input(answer: Answer, rng: Generator) -> str:
    y, window = rng.normal(size=(12, 2)), int(rng.integers(3, 6))
    trial = Trials(answer, "x", _momentum, y=y, window=window)
    x = numbers(answer(y, window), y.shape)
    for row in range(len(y)):
        altered = np.vstack([y[:row], rng.normal(size=y[row:].shape)])
        moved = np.flatnonzero(np.abs(numbers(answer(altered, window), y.shape) - x).max(axis=1) > 1e-9)
        if len(moved) and moved[0] <= row:
            hint = f"We changed y from row {row} on, and row {moved[0]} of x moved. It cannot know that yet."
            raise trial.mistake("looks ahead", hint)
    if x[:window].any():
        hint = f"Nothing leaks. But the first {window} rows know too few returns, and should be 0."
        raise trial.mistake("starts too early", hint)
    hint = (
        f"Nothing leaks, but an entry is not mean over spread for its asset's latest {window} known returns."
    )
    trial("wrong window or spread", hint)
    for peg in (0.0, 0.1, 0.7, 1.1, 0.013):
        pegged = y * [0, 1] + [peg, 0]
        if not close(answer(pegged, window), x * [0, 1]):
            hint = f"Right until one asset's returns all equal {peg}. Its input should be 0, and the other's unchanged."
            hint += " In floating point, the standard deviation of equal numbers need not be 0." * bool(peg)
            raise trial.mistake("no variance", hint, y=pegged)
    trial.vary(y=(0,))
    trial.until("a peg begins and ends", "no variance", y=np.vstack([y[:3], 0 * y[:7] + 0.1, y[3:6]]))
    many = rng.normal(size=(5, 600))[[0, 1, 2, 3, 4, 4, 4, 4]]  # so many, since this fault strikes one in 100
    if (last := numbers(answer(many, 3), many.shape)[-1]).any():
        hint = "Right until a peg follows some moves. A running standard deviation may keep a trace of them."
        raise Mistake("no variance", hint, y=many[:, last != 0][:, :1], window=3)
    if not numbers(answer(steady := 500 + 1e-3 * y, window), y.shape)[window:].all():
        hint = "Right until the returns differ by only a few parts in a million. They are not equal, yet you give 0."
        raise trial.mistake("nearly equal taken for equal", hint, y=steady)
    trial.until("a window begins and ends with the same return", y=y[[0, 0, 1] * 4], window=4)
    trial.until("the mean is far larger than the spread", y=y + [100, -100])
    trial.until("there is one asset, and the window is 11", y=y.reshape(-1, 1), window=11)
    for size in (1, 2, 12, 15):
        trial.until(f"the window is {size}, and T is 12", window=size)
    expect_any_units(answer, trial.usual, 0, y=np.array([1, 0]))
    return "Your input is right, and no change to the future moves it."


@exercise("Forecasting a bad day", "extend", marks=2, exact=True)
def check_quantile_cost(answer: Answer, rng: Generator) -> str:
    for shape, below, news in (
        ((10, 2), rng.integers(1, 10), ""),
        ((4, 5), rng.integers(11, 20), "the level is above a half"),
        ((1000, 1), 1, "the level is 0.001"),
        ((1, 1000), 999, "the level is 0.999"),
    ):
        with right_until(news):
            _try_level(answer, rng.normal(size=shape), int(below), rng)
    y_hat, y = rng.choice([-1, 1], (2, 6, 2)) * (
        rng.uniform(1, 2, (6, 2)) + [[[0]], [[0.5]]]
    )  # far from the kink
    inputs = {"y_hat": y_hat, "y": y, "level": 0.3}
    expect_plain_zeros(answer, inputs, "y_hat", "y")
    expect_any_units(answer, inputs, (2, 0), y_hat=2, y=2)
    return "Your cost is level exactly at the quantile, and its slope is right."


def _try_level(answer: Answer, y: Array, below: int, rng: Generator) -> None:
    y_hat = np.full(y.shape, np.sort(y, axis=None)[below - 1 : below + 1].mean())
    example = {"y_hat": y_hat, "y": y, "level": below / y.size}
    slope = arrays(answer(*example.values()), C=(), dC_dy_hat=y.shape)[1]
    high, low = slope[y_hat > y], slope[y_hat < y]
    if close(high[0] - low[0], -1.0):
        hint = "Your slope is lower where ŷ is too high. Does the cost fall there?"
        raise Mistake("wrong sign", hint, **example)
    if np.ptp(high) + np.ptp(low) > 1e-9 or not close(high[0] - low[0], 1.0):
        hint = f"The slope should have two values, 1 apart. Yours are {np.unique(high.round(4))[:3]} "
        raise Mistake(
            "not two prices",
            f"{hint}where ŷ is above y, and {np.unique(low.round(4))[:3]} where it is below.",
            **example,
        )
    if abs(slope.sum()) > 1e-9:
        hint = f"{below} of {y.size} targets lie below this ŷ, so the slopes should sum to 0, not {slope.sum():.3g}."
        raise Mistake("wrong quantile", hint, **example)
    example["y_hat"] = y_hat = y + rng.normal(size=y.shape) * rng.permuted(np.resize([1, 1e-3], y.shape))
    C, slope = arrays(answer(*example.values()), C=(), dC_dy_hat=y.shape)
    prices = np.where(y_hat > y, high[0], low[0])
    hint = "Your prices balance. But at another ŷ, with large and tiny misses, they do not give your slope."
    expect("the slope", slope, prices, Mistake("cost and slope disagree", hint, **example))
    hint = "Your slope is right. But C is not the price times the miss, summed over all entries."
    expect("C", C, np.abs(prices * (y_hat - y)).sum(), Mistake("cost and slope disagree", hint, **example))
