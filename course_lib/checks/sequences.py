"""Checks for lesson 01. They ask what a density, a maximum and a forecast must satisfy."""

import itertools

import numpy as np
import sympy as sp
from numpy.random import Generator
from numpy.typing import ArrayLike

from course_lib.checks.compare import close, numbers, parts
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array


@exercise(
    "The score of a forecast", "rebuild", library="models.costs.gaussian models.autoregression.log_densities"
)
def check_forecast_score(answer: Answer, rng: Generator) -> str:
    m, sigma = rng.uniform([10, 2], [50, 6]).round(1).tolist()
    z = np.linspace(-8, 8, 33)
    scores = np.array([numbers(answer(y, m, sigma)) for y in m + sigma * z])
    drops = scores - scores[16]  # below the score of a perfect forecast
    if close(drops, z**2 / 2):
        raise Mistake("sign flipped", "Your score rises as the forecast gets worse. A miss should lower it.")
    if (scores >= 0).all() and close(scores, scores[16] * np.exp(-(z**2) / 2)):
        raise Mistake("no logarithm", "That has the shape of the bell itself. We want its logarithm.")
    hint = "Missing by k sigmas should cost k²/2, and does not."
    if not close(drops, -(z**2) / 2):
        miss = Mistake("wrong price of missing", hint, y=m + 2 * sigma, m=m, sigma=sigma)
        expect("the price of missing by two sigmas", -drops[20], 2, miss)
        raise miss
    area = np.exp(scores).sum() * sigma / 2
    if close(scores[16], 0):
        hint = (
            f"The price of missing is right. But the area under your bell is {area:.1f}, not 1, "
            "so a wider bell would always win. What should vagueness cost?"
        )
        raise Mistake("vagueness is free", hint, m=m, sigma=sigma)
    if not close(area, 1):
        hint = (
            f"The price of missing is right, but your bell's area is {area:.3g}, not 1. Check the other term."
        )
        raise Mistake("wrong area", hint, m=m, sigma=sigma)
    expect_plain_zeros(answer, {"y": m + sigma, "m": m, "sigma": sigma}, "y", "m")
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

    def is_flat(
        power: int, rate: sp.Expr = got
    ) -> bool:  # if the variance grew as this power of the last count
        misses = (y2 - a * y1) ** 2 / y1**power + (y3 - a * y2) ** 2 / y2**power
        return same(misses.diff(a).subs(a, rate), 0)

    if is_flat(0):
        hint = "That is ordinary least squares. Here a miss after a large count is less of a surprise."
        raise Mistake("equal variances", hint)
    if is_flat(2):
        raise Mistake(
            "spread for variance", "Close. It is the variance that grows with the count, not the spread."
        )
    if not is_flat(1):
        refuse_slips("Your a", got, lambda mended: is_flat(1, mended))
        raise Mistake("not a maximum", "The log-likelihood of the two forecasts still slopes at your a.")
    return "The log-likelihood is flat there. Change the noise, and you change the best estimate."


@exercise("Sun and rain", "extend", marks=3)
def check_weather_loglik(answer: Answer, rng: Generator) -> str:
    start, table = rng.dirichlet([4, 4, 4]), rng.dirichlet([4, 4, 4], size=3)
    weather = {"start": start, "table": table}

    def score(*diaries: ArrayLike) -> float:
        return float(numbers(answer(start, table, [np.array(days, dtype=int) for days in diaries])))

    for i in range(3):
        hint = "Off for a diary of a single day, which has no past but does have a probability."
        expect(
            "the result", score([i]), np.log(start[i]), Mistake("first day", hint, start=start, diaries=[[i]])
        )
    # Giving a diary one more day must multiply its probability by an entry of the table.
    ratios = np.exp([[score([i, j]) - score([i]) for j in range(3)] for i in range(3)])
    for days in (*itertools.product(range(3), repeat=2), *itertools.permutations(range(3))):
        if close(score(days) - score(days[:-1]), np.log(table[days[-2:]])):
            continue
        if close(ratios, table.T):
            hint = "Time runs backwards in your table. The row is today, the column tomorrow."
            raise Mistake("table transposed", hint, **weather, diaries=[days])
        hint = "Right for one day, off for more. A further day should keep the earlier terms, and add one of its own."
        raise Mistake("wrong step", hint, **weather, diaries=[days])
    diaries = [rng.integers(3, size=length) for length in (4, 1, 7)]
    if not close(score(*diaries), sum(score(days) for days in diaries)):
        hint = "Right for one diary. But your result for three is not the sum of your results for each."
        raise Mistake("diaries not independent", hint, **weather, diaries=diaries)
    long = rng.integers(3, size=3000)
    pieces = [long[t : t + 101] for t in range(0, 3000, 100)]  # each begins on the last day of the one before
    expected = sum(score(days) for days in pieces) - sum(score(days[:1]) for days in pieces[1:])
    if not close(answer(start, table, [long]), expected):
        hint = (
            "Right for short diaries, off for 3000 days, whose probability is too small for floating point."
        )
        raise Mistake("underflow", hint)
    return "Right for one day, for thousands, and for several diaries at once."


def _is_least_squares(y: Array, p: int, forecast: float) -> bool:
    """A point on the fitted plane adds nothing to the smallest sum of squares. Any other point does."""

    def misfit(values: Array) -> float:  # its root is the last pivot of the table's QR
        rows = [[1, *values[t - p : t + 1]] for t in range(p, len(values))]
        return abs(np.linalg.qr(np.array(rows)).R[-1, -1])

    return close(misfit(np.append(y, forecast)), misfit(y), rtol=1e-11, atol=0)


@exercise("Walking forwards", "extend", marks=3)
def check_walk_forward(answer: Answer, rng: Generator) -> str:
    y, first = (5 + rng.normal(size=16).cumsum()).round(2), 12

    def forecasts(values: Array, p: int) -> Array:
        return numbers(answer(values, p, first), (len(y) - first,))

    for p in (1, 3):
        got, example = forecasts(y, p), {"y": y, "p": p, "first": first}
        for k in range(len(got)):
            if not close(forecasts(y + 3.0 * (np.arange(len(y)) >= first + k), p)[k], got[k]):
                hint = f"Your forecast of y[{first + k}] moved when y[{first + k}:] changed. It has peeked."
                raise Mistake("sees the future", hint, **example)
        if not close(forecasts(y + 10, p), got + 10):
            hint = "No peeking. But adding 10 to y should add 10 to each forecast. Is there an intercept?"
            raise Mistake("no intercept", hint, **example)
        right = [_is_least_squares(y[: first + k], p, forecast) for k, forecast in enumerate(got)]
        if right[0] and not all(right):
            raise Mistake(
                "not refitted",
                "The first forecast is right. A later one is not that of a new fit to all of y[:t].",
                **example,
            )
        if not all(right) and p > 1:
            hint = (
                "Right for p = 1, off for p = 3, where the order and the number of the lags begin to matter."
            )
            raise Mistake("wrong for several lags", hint, **example)
        if not all(right):
            hint = "No peeking. But even for p = 1, this is not the forecast of y[t] by least squares on all of y[:t]."
            raise Mistake("wrong fit", hint, **example)
    expect_plain_zeros(answer, example, "y")
    expect_any_units(answer, example, 1, y=1)
    return "Each forecast is the least-squares one, and none has seen its future."
