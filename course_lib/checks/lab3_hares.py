"""Checks for lab 3. Each gradient is compared with the measured slopes of a problem that has a closed form."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import expm
from scipy.special import ndtr

from course_lib.checks.compare import arrays, close, numbers, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.slips import expect
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "What will the hares do next?"
AFTER = "10"
_NAMES = "U", "V", "birth", "room", "catch", "plenty", "gain", "death"


def _as_stated(z: Array, theta: Array) -> Array:
    U, V, birth, room, catch, plenty, gain, death = np.exp([*z, *theta])
    meals = U * V / (1 + U / plenty)
    return np.array([birth * U * (1 - U / room) - catch * meals, gain * meals - death * V]) / [U, V]


def _pelt_cases(rng: Generator) -> list[tuple[str, str, Array, Array]]:
    """Experiments that switch on one effect at a time: a name, what was seen, z and theta."""
    z = rng.uniform(0.2, 1, (2, 3))
    theta = rng.uniform(-1, 0.5, (6, 3))
    room, plenty = 40 * np.eye(6)[[1, 3], :, None]
    return [
        ("plain law wrong", "Already off when room and plenty are huge.", z, theta + room + plenty),
        ("crowding wrong", "Right when room and plenty are huge, off for a small room.", z, theta + plenty),
        ("appetite wrong", "Right when plenty is huge, off when it is small.", z, theta),
    ]


@exercise("The law, in logarithms", "extend", marks=2)
def check_pelt_field(answer: Answer, rng: Generator) -> str:
    for misconception, seen, z, theta in _pelt_cases(rng):
        got = numbers(answer(z, theta), (2, 3))
        if close(got, _as_stated(z, theta) * np.exp(z)):
            raise Mistake("not in logarithms", "Those are the rates of U and V, not of their logarithms.")
        for name, row, right in zip("UV", got, _as_stated(z, theta)):
            expect(f"the rate of log {name}", row, right, Mistake(misconception, seen))
    return "That is the law, for each guess."


@exercise("Pulling back through the law", "extend", marks=4, exact=True)
def check_pelt_pullback(answer: Answer, rng: Generator) -> str:
    lam = rng.normal(size=(2, 3))
    for misconception, seen, z, theta in _pelt_cases(rng):
        got = np.vstack(arrays(answer(z, theta, lam), dC_dz=(2, 3), dC_dtheta=(6, 3)))
        right = np.vstack(slopes(lambda given: (lam * _as_stated(*given)).sum(), (z, theta)))
        if close(got[2:] * np.exp(theta), right[2:], atol=1e-7):
            raise Mistake(
                "not in logarithms", "Those are the slopes in the six rates, not in their logarithms."
            )
        for name, row, measured in zip(_NAMES, got, right):
            expect(f"the slope in log {name}", row, measured, Mistake(misconception, seen), atol=1e-7)
    return "All eight slopes are the measured ones."


@exercise("Back across one gap", "extend", marks=3, library="models.adjoint models.neural_ode")
def check_across_gap(answer: Answer, rng: Generator) -> str:
    for speed in (1, 1000):  # only the given dt can follow the quick one
        _try_a_gap(answer, rng, speed)
    return "The adjoint and the share are the measured slopes of the exact solution."


def _try_a_gap(answer: Answer, rng: Generator, speed: float) -> None:
    # The rate of log z is linear in log z and in theta, so a matrix exponential solves it.
    matrices = speed * rng.uniform(-0.5, 0.5, (4, 3, 3))
    theta = rng.uniform(-1, 1, (4, 2))
    start = rng.uniform(0.5, 2, (3, 2))
    lam = rng.normal(size=(3, 2))
    early = rng.uniform(1, 2)
    late = early + rng.uniform(0.6, 0.9) / speed * (1 if speed == 1 else 2)  # too far for one step
    dt = 0.02 / speed
    given = {"theta": theta, "lam": lam, "early": early, "late": late, "dt": dt}

    def flow(z: Array, theta: Array, time: float) -> Array:
        moves = expm(np.einsum("pij,pk->kij", matrices, theta) * time)
        return np.exp(np.einsum("kij,jk->ik", moves, np.log(z)))

    def pullback(z: Array, theta: Array, lam: Array) -> tuple[Array, Array]:
        pushes = matrices @ np.log(z)
        to_z = (
            lam * (theta[:, None] * pushes).sum(0) + np.einsum("pij,pk,ik->jk", matrices, theta, lam * z) / z
        )
        return to_z, (lam * z * pushes).sum(1)

    def z_at(t: float) -> Array:
        return flow(start, theta, t - early)

    right = slopes(lambda pair: (lam * flow(pair[0], pair[1], late - early)).sum(), (start, theta))
    got = arrays(answer(pullback, z_at, theta, lam, early, late, dt), lam_early=(3, 2), share=(4, 2))
    if not all(close(a, b, 1e-5) for a, b in zip(got, right)):
        finer = arrays(
            answer(pullback, z_at, theta, lam, early, late, dt / 4), lam_early=(3, 2), share=(4, 2)
        )
        errors = [np.abs(np.vstack(result) - np.vstack(right)).max() for result in (got, finer)]
        if errors[1] < errors[0] / 3:
            hint = f"With dt four times shorter, your error falls {errors[0] / errors[1]:.0f}-fold."
            raise Mistake(
                "low order", f"{hint} It would fall 256-fold if RK4 covered the whole gap.", **given
            )
    seen = f"For another field, from t = {late:.5g} back to {early:.5g} with dt = {dt:g},"
    expect(
        "lam_early", got[0], right[0], Mistake("wrong adjoint", f"{seen} the adjoint is off.", **given), 1e-5
    )
    expect("share", got[1], right[1], Mistake("wrong share", f"{seen} only the share is off.", **given), 1e-5)


@exercise("The whole record", "extend", marks=4, library="models.adjoint models.neural_ode", exact=True)
def check_record_gradient(answer: Answer, rng: Generator) -> str:
    theta, z0, log_sigma = (rng.uniform(-0.8, 0.8, (rows, 4)) for rows in (1, 3, 3))
    times = 2 + rng.uniform(0.2, 0.6, 5).cumsum()
    y = rng.normal(size=(5, 3))
    gappy = y.copy()
    gappy[[0, 2, 2, 2, 4], [1, 0, 1, 2, 0]] = np.nan

    def path(theta: Array, z0: Array, t: Array) -> Array:  # dz/dt = theta z
        return z0 * np.exp(theta * (t - t[0])[:, None, None])

    def across(lam: Array, early: float, late: float) -> tuple[Array, Array]:
        z_late = z0 * np.exp(theta * (late - times[0]))
        return lam * np.exp(theta * (late - early)), (late - early) * (lam * z_late).sum(0, keepdims=True)

    for misconception, seen, readings, noise in (
        ("one gap wrong", "Already off for two times, with sigma = 1.", y[:2], 0 * log_sigma),
        ("noise wrong", "Right for two times with sigma = 1, off for another sigma.", y[:2], log_sigma),
        ("gaps not chained", "Right for two times, off for five uneven ones.", y, log_sigma),
        ("missing reading", "Right when nothing is missing, off with NaN in y.", gappy, log_sigma),
    ):
        t = times[: len(readings)]

        def cost(v: Any, t: Array = t, y: Array = readings) -> Array:
            squares = (path(v[0], v[1], t) - y[:, :, None]) ** 2
            return np.nansum(squares / np.exp(2 * v[2]) + 2 * v[2] + np.log(2 * np.pi), axis=(0, 1)) / 2

        v = theta, z0, noise
        shapes = {"C": (4,), "dC_dtheta": (1, 4), "dC_dz0": (3, 4), "dC_dlog_sigma": (3, 4)}
        got = arrays(answer(across, t, readings, path(theta, z0, t), noise), **shapes)
        for name, value, right in zip(shapes, got, (cost(v), *slopes(lambda v: cost(v).sum(), v))):
            expect(
                name, value, right, Mistake(misconception, seen, t=t, y=readings, log_sigma=noise), atol=1e-7
            )
    return "The cost is the record's, and its three slopes are the measured ones."


@exercise("Through a slanting draw", "extend", marks=4, library="models", exact=True)
def check_slanting_gradient(answer: Answer, rng: Generator) -> str:
    m = rng.normal(size=3)
    W, mix = rng.uniform(-0.8, 0.8, (2, 3, 3))
    eps = rng.normal(size=(3, 5))
    for misconception, seen, weight, matrix, draws in (
        (
            "entropy wrong",
            "Already off for a cost of zero and a diagonal W, where only E log q is left.",
            0,
            W * np.eye(3),
            eps,
        ),
        (
            "entropy wrong off the diagonal",
            "With a cost of zero: right for a diagonal W, off for a full one.",
            0,
            W,
            eps,
        ),
        ("one draw wrong", "Right for a cost of zero, off for another cost with one draw.", 1, W, eps[:, :1]),
        ("draws not averaged", "Right for one draw, off for five.", 1, W, eps),
    ):

        def cost(v: Array, weight: int = weight) -> tuple[Array, Array]:
            return weight * np.cosh(mix @ v / 2).sum(0), weight * mix.T @ np.sinh(mix @ v / 2) / 2

        def estimate(q: Any, eps: Array = draws) -> float:
            S = np.where(np.eye(3), np.exp(q[1]), np.tril(q[1]))
            entropy = np.linalg.slogdet(2 * np.pi * np.e * S @ S.T)[1] / 2
            return cost((q[0] + eps.T @ S.T).T)[0].mean() - entropy

        C, dC_dm, dC_dW = arrays(answer(cost, m, matrix, draws), C=(), dC_dm=(3,), dC_dW=(3, 3))
        to_m, to_W = slopes(estimate, (m, matrix))
        if close(np.tril(dC_dW), to_W, atol=1e-7) and not close(dC_dW, to_W, atol=1e-7):
            raise Mistake(
                "slopes above the diagonal",
                "dC_dW is right but for its entries above the diagonal. C never reads those of W.",
            )
        for name, got, right in (
            ("C", C, estimate((m, matrix))),
            ("dC_dm", dC_dm, to_m),
            ("dC_dW", dC_dW, to_W),
        ):
            expect(name, got, right, Mistake(misconception, seen, m=m, W=matrix, eps=draws), atol=1e-7)
    return "That is the estimate of the bound, with its measured slopes."


@exercise("From draws to a band", "extend", marks=3)
def check_forecast_quantile(answer: Answer, rng: Generator) -> str:
    one_wide = np.r_[np.ones(99), 1e4]
    for misconception, seen, K, apart, wide, level in (
        ("one Gaussian wrong", "Already off for one draw.", 1, 1, 1, rng.uniform(0.6, 0.9)),
        ("mixture wrong", "Right for one draw, off for five.", 5, 2, 1, rng.uniform(0.03, 0.2)),
        ("mixture wrong", "Off for five draws that lie far apart.", 5, 3000, 1, rng.uniform(0.65, 0.75)),
        ("tail wrong", "Off far out in the upper tail of wide draws.", 5, 1, 300, 0.999),
        ("tail wrong", "Off far out in the lower tail of narrow draws.", 5, 0.01, 0.01, 0.001),
        ("tail wrong", "Off far out in the upper tail of one draw.", 1, 1, 1, 0.999),
        ("tail wrong", "Off far out in the lower tail of one draw.", 1, 1, 1, 0.001),
        ("tail wrong", "Off in the tail of 100 draws, of which one is far wider.", 100, 0.1, one_wide, 0.999),
    ):
        centres = apart * rng.normal(size=(3, K))
        sigmas = wide * rng.uniform(0.3, 1.5, (3, K))
        got = numbers(answer(centres, sigmas, level), (3,))
        for row, chance in enumerate(ndtr((got[:, None] - centres) / sigmas).mean(1)):
            if abs(chance - level) > 2e-6:
                hint = f"{seen} In row {row}, the chance below your value is {chance:.7g}, and should be {level:.7g}."
                raise Mistake(misconception, hint)
    return "The chance below each of your values is the one asked for."
