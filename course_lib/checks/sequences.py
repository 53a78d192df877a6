"""Checks for lesson 01. They ask what a density, a maximum and a forecast must satisfy."""

import numpy as np
import sympy as sp
from numpy.random import Generator
from numpy.typing import ArrayLike

from course_lib.checks.compare import bowl, close, log_density, numbers, parts
from course_lib.checks.edges import ANY, POSITIVE, expect_any_units, expect_plain_zeros, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


def _score(y: float, m: float, sigma: float) -> float:
    return log_density(np.array([y]), m, np.array([[sigma**2]]))


@exercise(
    "The score of a forecast", "rebuild", library="models.costs.gaussian models.autoregression.log_densities"
)
def check_forecast_score(answer: Answer, rng: Generator) -> str:
    m, sigma = rng.uniform([10, 2], [50, 6]).round(1).tolist()
    z = np.linspace(-4, 4, 9)
    scores = np.array([numbers(answer(y, m, sigma)) for y in m + sigma * z])
    drops = scores - scores[4]  # below the score of a perfect forecast
    trial = Trials(answer, "the score", _score, y=m + 2 * sigma, m=m, sigma=sigma)
    if close(drops, z**2 / 2):
        raise Mistake("sign flipped", "Your score rises as the forecast gets worse. A miss should lower it.")
    if (scores >= 0).all() and close(scores, scores[4] * np.exp(-(z**2) / 2)):
        raise Mistake("no logarithm", "That has the shape of the bell itself. We want its logarithm.")
    miss = Mistake("wrong price of missing", "Missing by k sigmas should cost k²/2.", k=z, m=m, sigma=sigma)
    expect("the price of missing", -drops, z**2 / 2, miss)
    area = np.exp(scores[4]) * sigma * np.sqrt(2 * np.pi)
    hint = f"The price of missing is right. But the area under your bell is {area:.3g}, not 1."
    if close(scores[4], 0):
        hint += " A wider bell would always win. What should vagueness cost?"
        raise trial.mistake("vagueness is free", hint)
    trial("wrong area", hint)
    news = "the miss is 50 sigmas, where the density itself is too small for floating point"
    trial.until(news, y=m + 50 * sigma)
    trial.vary(y=ANY, m=ANY, sigma=POSITIVE)
    trial.until("the bell is tall and narrow", y=1e-3, m=0.0, sigma=1e-3)
    return "Your bell has the right centre, the right width, and an area of 1."


@exercise("Two years ahead", "derive", marks=2)
def check_two_years_ahead(answer: Answer, rng: Generator) -> str:
    c, a, y = sp.symbols("c a y", real=True)
    sigma2, noises = sp.Symbol("sigma2", positive=True), sp.symbols("e1 e2")
    results = parts(answer(c, a, sigma2, y), "mean", "variance")
    mean, variance = (formula(result, c, a, sigma2, y) for result in results)
    value = y
    for noise in noises:
        value = c + a * value + noise
    if not same(mean, value.subs(dict.fromkeys(noises, 0))):
        raise Mistake("wrong mean", "The mean is not where two steps with no noise would lead from y.")
    if same(variance, sigma2):
        hint = "The mean is right. But you have not seen Y_(t+1) either, so its noise adds to your doubt."
        raise Mistake("first noise forgotten", hint)
    if not same(variance, sum(value.diff(noise) ** 2 * sigma2 for noise in noises)):
        hint = "The mean is right, the variance not yet. Two noises enter Y_(t+2): what variance does each bring?"
        raise Mistake("wrong variance", hint)
    return "Both are right. Doubt grows with the horizon, as old noise is carried along."


@exercise("When least squares is wrong", "derive", marks=2)
def check_best_growth_rate(answer: Answer, rng: Generator) -> str:
    y1, y2, y3, a = sp.symbols("y1 y2 y3 a", positive=True)
    got = formula(answer(y1, y2, y3), y1, y2, y3)

    def is_flat(power: int, rate: sp.Expr = got) -> bool:
        """If the variance grew as this power of the last count."""
        misses = (y2 - a * y1) ** 2 / y1**power + (y3 - a * y2) ** 2 / y2**power
        return same(misses.diff(a).subs(a, rate), 0)

    if is_flat(0):
        hint = "That is ordinary least squares. Here a miss after a large count is less of a surprise."
        raise Mistake("equal variances", hint)
    if is_flat(2):
        hint = "Close. It is the variance that grows with the count, not the spread."
        raise Mistake("spread for variance", hint)
    if not is_flat(1):
        refuse_slips("Your a", got, lambda mended: is_flat(1, mended))
        raise Mistake("not a maximum", "The log-likelihood of the two forecasts still slopes at your a.")
    return "The log-likelihood is flat there. Change the noise, and you change the best estimate."


@exercise("Sun and rain", "extend", marks=3)
def check_weather_loglik(answer: Answer, rng: Generator) -> str:
    for K, news in (
        (3, ""),
        (2, "there are two kinds of weather"),
        (6, "there are six kinds, and one is rare"),
    ):
        chances = rng.uniform(0.2, 1, (K + 1, K)) * np.where(np.arange(K) == 5, 1e-7, 1)
        start, *table = chances / chances.sum(axis=1, keepdims=True)
        with right_until(news):
            _try_diaries(answer, start, np.array(table), rng)
    return "Right for one day, for thousands, and for several diaries at once."


def _try_diaries(answer: Answer, start: Array, table: Array, rng: Generator) -> None:
    def score(*diaries: ArrayLike) -> float:
        return float(numbers(answer(start, table, [np.array(days, dtype=int) for days in diaries])))

    def mistake(misconception: str, hint: str, *diaries: ArrayLike) -> Mistake:
        return Mistake(misconception, hint, start=start, table=table, diaries=diaries)

    K = len(start)
    hint = "Off for a diary of a single day, which has no past but does have a probability."
    for i in range(K):
        expect("the result", score([i]), np.log(start[i]), mistake("first day", hint, [i]), atol=1e-4)
    # Giving a diary one more day must multiply its probability by an entry of the table.
    for days in ((0, 1), (1, 0), (1, 1), (0, K - 1), (K - 1, 0, 1), (0, 1, 0, 1), (0, 0, 0)):
        added = score(days) - score(days[:-1])
        if len(days) == 2 and days[0] != days[1] and close(added, np.log(table[days[::-1]])):
            hint = "Time runs backwards in your table. The row is today, the column tomorrow."
            raise mistake("table transposed", hint, days)
        hint = "Right for one day, off for more. A further day should keep the earlier terms, and add one of its own."
        expect(
            "the last day's term",
            added,
            np.log(table[days[-2:]]),
            mistake("wrong step", hint, days),
            atol=1e-4,
        )
    diaries = [rng.integers(K, size=length) for length in (4, 1, 7)] * 2
    if not close(score(*diaries), sum(score(days) for days in diaries)):
        hint = "Right for one diary. But your result for six is not the sum of your results for each."
        raise mistake("diaries not independent", hint, *diaries)
    long = rng.integers(min(K, 3), size=4000)
    pieces = [long[t : t + 201] for t in range(0, 4000, 200)]  # each begins on the last day of the one before
    expected = sum(score(days) for days in pieces) - sum(score(days[:1]) for days in pieces[1:])
    if not close(answer(start, table, [long]), expected):
        hint = (
            "Right for short diaries, off for 4000 days, whose probability is too small for floating point."
        )
        raise mistake("underflow", hint, long)


def _least_squares(y: Array, p: int, intercept: int = 1) -> float:
    """The next value that adds least to the smallest sum of squares: the one on the fitted plane."""

    def misfit(move: Array) -> float:  # its root is the last pivot of the table's QR
        values = np.r_[y, y[-1] + move]
        rows = np.lib.stride_tricks.sliding_window_view(values, p + 1)
        return np.linalg.qr(np.c_[np.ones((len(rows), intercept)), rows]).R[-1, -1] ** 2

    return y[-1] + bowl(misfit, 1)[0][0]


@exercise("Walking forwards", "extend", marks=3)
def check_walk_forward(answer: Answer, rng: Generator) -> str:
    y = (5 + rng.normal(size=16).cumsum()).round(2)
    _try_walking(answer, y, 1, 12, "No peeking. But even for p = 1, this is not")
    _try_walking(
        answer, y, 3, 12, "Right for p = 1. With p = 3, where the order of the lags matters, this is not"
    )
    for news, values, p, first in (
        ("y takes both signs, and then leaps", (y - y.mean()) * np.repeat([1, 50], [13, 3]), 2, 12),
        ("the first fit has just four rows", y[:8], 1, 5),
        ("y is long, and p is 11", rng.normal(size=300).cumsum(), 11, 297),
    ):
        with right_until(news):
            _try_walking(answer, values, p, first, "This is not")
    expect_plain_zeros(answer, {"y": y, "p": 3, "first": 12}, "y")
    expect_any_units(answer, {"y": y, "p": 3, "first": 12}, 1, y=1)
    return "Each forecast is the least-squares one, and none has seen its future."


def _try_walking(answer: Answer, y: Array, p: int, first: int, seen: str) -> None:
    def forecasts(values: Array) -> Array:
        return numbers(answer(values, p, first), (len(y) - first,))

    got, example = forecasts(y), {"y": y, "p": p, "first": first}
    for k in range(len(got)):
        if not close(forecasts(y + 3.0 * (np.arange(len(y)) >= first + k))[k], got[k]):
            hint = f"Your forecast of y[{first + k}] moved when y[{first + k}:] changed. It has peeked."
            raise Mistake("sees the future", hint, **example)
    right = [_least_squares(y[:t], p) for t in range(first, len(y))]
    fault = (
        "wrong for several lags" if p == 3 else "wrong fit",
        f"{seen} the least-squares forecast from y[:t].",
    )
    if close(got[0], right[0]):
        fault = (
            "not refitted",
            "The first forecast is right. A later one is not that of a new fit to all of y[:t].",
        )
    if close(got, [_least_squares(y[:t], p, intercept=0) for t in range(first, len(y))]):
        fault = "no intercept", "No peeking. But those are the forecasts of a fit with no intercept."
    expect("the forecast", got, right, Mistake(*fault, **example), 1e-5)
