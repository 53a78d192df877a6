"""The checks that give the marks. Students never get this file."""

import numpy as np
import sympy as sp

from course_lib.checks.compare import arrays, log_density, numbers, slopes
from course_lib.checks.exercise import exercise
from course_lib.checks.formulas import formula, same
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake


def require_formula(got, right, hint):
    if not same(got, right):
        refuse_slips("Your formula", got, lambda mended: same(mended, right))
        raise Mistake("wrong formula", hint)


@exercise("The average of two years", "derive", marks=4)
def check_variance_of_average(answer, rng):
    a, first, second = sp.symbols("a first second", real=True)
    sigma2 = sp.Symbol("sigma2", positive=True)
    average = (first + (a * first + second)) / 2
    right = sum(average.diff(noise) ** 2 * sigma2 for noise in (first, second))
    require_formula(
        formula(answer(a, sigma2), a, sigma2), right, "That is not what the two noises add up to."
    )
    return "Right: the first noise counts in both years."


@exercise("A connection that skips a step", "extend", marks=9, exact=True, library="models")
def check_skip_gradient(answer, rng):
    d, w = rng.uniform(0.4, 0.9, 2)
    x, y = rng.normal(0, 0.5, (2, 8))

    def cost(weights):
        h = [0.0, 0.0]
        for x_t in x:
            h.append(np.tanh(weights[0] * h[-1] + weights[1] * h[-2] + x_t))
        return ((h[2:] - y) ** 2).sum() / 2

    for weights, misconception, hint in (
        ((0.0, 0.0), "own shares", "Off for d = w = 0, where nothing flows back."),
        ((d, 0.0), "path through d", "Right for d = w = 0, off once h_t is read by the next step."),
        ((d, w), "path through w", "Right for w = 0, off once h_t is read two steps later too."),
    ):
        got = arrays(answer(*weights, x, y), dC_dd=(), dC_dw=())
        mistake = Mistake(misconception, hint, d=weights[0], w=weights[1], x=x, y=y)
        expect("the pair", got, slopes(cost, np.array(weights)), mistake)
    return "Both slopes match the measured ones."


@exercise("Tuning a moving average as it runs", "extend", marks=6, exact=True, library="models")
def check_smoothing_influence(answer, rng):
    alpha = rng.uniform(0.1, 0.4)
    for T in (1, 2, 9):
        x = rng.normal(size=T)

        def forecasts(alpha, x=x):
            return np.convolve(x, alpha * (1 - alpha) ** np.arange(len(x)))[: len(x)]

        measured = (forecasts(alpha + 1e-6) - forecasts(alpha - 1e-6)) / 2e-6
        mistake = Mistake(f"off for T = {T}", f"First off for T = {T}.", alpha=alpha, x=x)
        expect("the result", numbers(answer(alpha, x), (T,)), measured, mistake)
    return "Every entry matches the measured slope."


@exercise("A wait that may not be over", "derive", marks=4)
def check_waiting_slope(answer, rng):
    symbols = y_hat, y, failed = sp.symbols("y_hat y failed", real=True)
    got, rate = formula(answer(*symbols), *symbols), sp.exp(y_hat)
    right = -sp.log(rate**failed * sp.exp(-rate * y)).diff(y_hat)
    require_formula(got, right, "That is not the slope of minus the log-likelihood in both cases.")
    return "Right: the failures expected, minus those seen."


@exercise("Polls of different sizes", "extend", marks=11, library="models")
def check_poll_filter(answer, rng):
    m0, P0, Q, R = rng.uniform(0.5, 3, 4)
    for sizes, misconception, hint in (
        ([4], "update", "Off for a single poll."),
        ([4, 4, 4], "prediction", "Right for one poll, off for three of the same size."),
        ([2, 9, 5], "sizes", "Right until the polls differ in size."),
        ([0, 3, 0, 0, 7, 0], "gaps", "Right until a week has no poll."),
    ):
        n, T = np.array(sizes), len(sizes)
        x = np.where(n > 0, rng.normal(m0, 2, T), np.nan)
        got = arrays(answer(m0, P0, Q, R, x, n), means=(T,), variances=(T,), loglik=())
        K = P0 + Q * np.minimum.outer(range(T), range(T))  # of all the states, which we condition at once
        means, variances = np.zeros((2, T))
        for t in range(T):
            seen = np.flatnonzero(n[: t + 1])
            among = K[np.ix_(seen, seen)] + np.diag(R / n[seen])
            weights = np.linalg.solve(among, K[seen, t])
            means[t] = m0 + weights @ (x[seen] - m0)
            variances[t] = K[t, t] - weights @ K[seen, t]
        right = means, variances, log_density(x[seen], m0, among)
        for name, yours, value in zip(("means", "variances", "loglik"), got, right):
            expect(name, yours, value, Mistake(misconception, hint, m0=m0, P0=P0, Q=Q, R=R, x=x, n=n))
    return "Your beliefs and your likelihood match dense Gaussian conditioning."


@exercise("An M-step for a trend", "extend", marks=6, library="models")
def check_trend_step(answer, rng):
    for spread, misconception, hint in (
        (0, "known states", "Off even when the states are known exactly, with P and lag zero."),
        (1, "covariances", "Right when the states are known exactly, but not when P and lag count."),
    ):
        paths = (rng.normal(1, 1, 6) + spread * rng.normal(size=(12, 6))).cumsum(
            axis=1
        )  # they stand in for q
        covariance = np.cov(paths.T, ddof=0)
        example = {
            "m": paths.mean(axis=0),
            "P": covariance.diagonal().copy(),
            "lag": covariance.diagonal(1).copy(),
        }
        c, Q = arrays(answer(*example.values()), c=(), Q=())
        expect("c", c, np.diff(paths).mean(), Mistake(misconception, hint, **example))
        expect("Q", Q, np.diff(paths).var(), Mistake(misconception, hint, **example))
    return "No other c or Q gives a higher bound."
