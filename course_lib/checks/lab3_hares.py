"""Checks for lab 3. Each gradient is compared with the measured slopes of a problem that has a closed form."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import expm
from scipy.special import ndtr

from course_lib.checks.compare import EXACT, arrays, close, numbers, slopes
from course_lib.checks.edges import ANY, MILD, right_until
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.trials import Trials, stand_in
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "What will the hares do next?"
AFTER = "10"
_RATES = "birth", "room", "catch", "plenty", "gain", "death"


def _as_stated(z: Array, theta: Array) -> Array:
    U, V, birth, room, catch, plenty, gain, death = np.exp([*z, *theta])
    meals = U * V / (1 + U / plenty)
    return np.array([birth * U * (1 - U / room) - catch * meals, gain * meals - death * V]) / [U, V]


def _guesses(rng: Generator, K: int = 3) -> dict[str, Any]:
    return {"z": rng.uniform(0.2, 1, (2, K)), "theta": rng.uniform(-1, 0.5, (6, K))}


def _try_law(trial: Trials) -> None:
    """Switch on one effect at a time, and then go to the sizes of the real data."""
    z, theta = trial.usual["z"], trial.usual["theta"]
    room, plenty = 40 * np.eye(6)[[1, 3], :, None]
    trial("plain law wrong", "Already off when room and plenty are huge.", theta=theta + room + plenty)
    hint = "Right when room and plenty are huge, off for a small room."
    trial("crowding wrong", hint, theta=theta + plenty)
    trial("appetite wrong", "Right when plenty is huge, off when it is small.")
    trial.vary(z=(*MILD, 12), theta=(*MILD, 8))
    for shift in (5, -7, 60, -60):
        other = theta + shift * np.c_[[0, 1, -1, 1, -1, 0]]
        trial.until(f"the counts are in other units, so that z is near {shift}", z=z + shift, theta=other)


@exercise("The law, in logarithms", "extend", marks=2)
def check_pelt_field(answer: Answer, rng: Generator) -> str:
    def rows(z: Array, theta: Array) -> Array:
        return numbers(answer(z, theta), z.shape)

    trial = Trials(rows, "the rate of log U, the rate of log V", _as_stated, **_guesses(rng))
    if not trial.off(lambda z, theta: _as_stated(z, theta) * np.exp(z)):
        raise Mistake("not in logarithms", "Those are the rates of U and V, not of their logarithms.")
    _try_law(trial)
    trial.until("there is one guess", **_guesses(rng, 1))
    return "That is the law, for each guess."


@exercise("Pulling back through the law", "extend", marks=4, exact=True)
def check_pelt_pullback(answer: Answer, rng: Generator) -> str:
    def rows(z: Array, theta: Array, lam: Array) -> Array:
        return np.vstack(arrays(answer(z, theta, lam), dC_dz=z.shape, dC_dtheta=theta.shape))

    def measured(z: Array, theta: Array, lam: Array) -> Array:
        return np.vstack(slopes(lambda given: (lam * _as_stated(*given)).sum(), (z, theta), EXACT))

    names = ", ".join(f"dC_dlog_{name}" for name in ("U", "V", *_RATES))
    trial = Trials(rows, names, measured, **_guesses(rng), lam=rng.normal(size=(2, 3)))
    if close(rows(**trial.usual)[2:] * np.exp(trial.usual["theta"]), measured(**trial.usual)[2:]):
        raise Mistake("not in logarithms", "Those are the slopes in the six rates, not in their logarithms.")
    _try_law(trial)
    trial.vary(lam=ANY)
    trial.until("there is one guess", **_guesses(rng, 1), lam=rng.normal(size=(2, 1)))
    return "All eight slopes are the measured ones."


@exercise("Back across one gap", "extend", marks=3, library="models.adjoint models.neural_ode")
def check_across_gap(answer: Answer, rng: Generator) -> str:
    one = np.ones((1, 1))
    pullback = stand_in("(z * lam, lam)", lambda z, theta, lam: (z * lam, 1.0 * lam))
    usual = {"pullback": pullback, "z_at": stand_in("1", lambda t: one), "theta": one, "lam": one}
    usual |= {"early": 1.0, "late": 1.7, "dt": 0.01}
    rough = Trials(
        answer, "lam_early, share", lambda *_: (np.exp(0.7) * one, np.expm1(0.7) * one), 0.02, **usual
    )
    rough("wrong adjoint", "Off even for J = 1, where λ(t) should be exp(late − t).", "lam_early")
    rough("wrong share", "Off for J = 1 and ∂f/∂θ = 1, where the share is the integral of λ over the gap.")
    coarse, right = rough.results(dt=0.5)["lam_early"]
    if not close(coarse, right, 4e-4) and close(coarse, rough.results()["lam_early"][0]):
        raise rough.mistake("dt ignored", "Your error is the same for dt = 0.5 and for dt = 0.01.")
    _try_a_gap(answer, rng, (3, 4, 2), early=1.5, speed=1)
    with right_until("the field is so quick that only the given dt can follow it"):
        _try_a_gap(answer, rng, (3, 4, 2), early=1.5, speed=1000)
    with right_until("there is one state, one rate and one guess, and the gap starts at time 0"):
        _try_a_gap(answer, rng, (1, 1, 1), early=0.0, speed=1)
    with right_until("lam is in the thousands"):
        _try_a_gap(answer, rng, (2, 2, 2), early=1900.0, speed=0.1, size=1e3)
    hint = "Right for short steps. But with a gap of 0.7 and dt = 0.5, your error is above that of two RK4 steps."
    if not close(coarse, right, 4e-4):
        raise rough.mistake("step longer than dt", hint, dt=0.5)
    return "The adjoint and the share are the measured slopes of the exact solution."


def _try_a_gap(
    answer: Answer, rng: Generator, sizes: Any, early: float, speed: float, size: float = 1
) -> None:
    # The rate of log z is linear in log z and in theta, so a matrix exponential solves it.
    N_z, N_theta, K = sizes
    matrices, start = speed * rng.uniform(-0.5, 0.5, (N_theta, N_z, N_z)), rng.uniform(0.5, 2, (N_z, K))
    late, dt = early + rng.uniform(1.2, 1.8) / speed, 0.02 / speed

    def flow(z: Array, theta: Array, time: float) -> Array:
        moves = expm(np.einsum("pij,pk->kij", matrices, theta) * time)
        return np.exp(np.einsum("kij,jk->ik", moves, np.log(z)))

    def pullback(z: Array, theta: Array, lam: Array) -> tuple[Array, Array]:
        pushes, across = matrices @ np.log(z), np.einsum("pij,pk,ik->jk", matrices, theta, lam * z)
        return lam * (theta[:, None] * pushes).sum(0) + across / z, (lam * z * pushes).sum(1)

    def z_at(t: float) -> Array:
        return flow(start, theta, t - early)

    theta, lam = rng.uniform(-1, 1, (N_theta, K)), size * rng.normal(size=(N_z, K))
    right = slopes(lambda pair: (lam * flow(pair[0], pair[1], late - early)).sum(), (start, theta))
    given = {"pullback": pullback, "z_at": z_at, "theta": theta, "lam": lam, "early": early, "late": late}
    trial = Trials(answer, "lam_early, share", lambda *_: right, 1e-5, **given, dt=dt)
    if not trial.off():
        return
    coarse, fine = (
        max(np.abs(a - b).max() for a, b in trial.results(dt=step).values()) for step in (dt, dt / 4)
    )
    if fine < coarse / 3:
        hint = f"With dt four times shorter, your error falls {coarse / fine:.0f}-fold."
        raise trial.mistake("low order", f"{hint} It would fall 256-fold if RK4 covered the whole gap.")
    hint = "The adjoint is near enough for J = 1, but off for a field whose J changes along the path."
    trial("wrong adjoint", hint, "lam_early")
    trial("wrong share", "The share is near enough for J = 1, but off for a curved field.")


def _path(theta: Array, z0: Array, t: Array) -> Array:
    return z0 * np.exp(theta * (t - t[0])[:, None, None])  # dz/dt = theta z


def _record_slopes(theta: Array, z0: Array, t: Array, y: Array, log_sigma: Array) -> tuple[Array, ...]:
    def cost(v: Any) -> Array:
        squares = (_path(v[0], v[1], t) - np.nan_to_num(y)[:, :, None]) ** 2
        terms = squares / np.exp(2 * v[2]) + 2 * v[2] + np.log(2 * np.pi)
        return np.einsum("nj,njk->k", ~np.isnan(y), terms) / 2

    return cost((theta, z0, log_sigma)), *slopes(lambda v: cost(v).sum(), (theta, z0, log_sigma), EXACT)


@exercise("The whole record", "extend", marks=4, library="models.adjoint models.neural_ode", exact=True)
def check_record_gradient(answer: Answer, rng: Generator) -> str:
    def on_a_path(theta: Array, z0: Array, t: Array, y: Array, log_sigma: Array) -> Any:
        def across(lam: Array, early: float, late: float) -> tuple[Array, Array]:
            if ((t > early + 1e-6) & (t < late - 1e-6)).any():
                raise ValueError("across was called for times that are not neighbours")
            z_late = z0 * np.exp(theta * (late - t[0]))
            return lam * np.exp(theta * (late - early)), (late - early) * (lam * z_late).sum(0, keepdims=True)

        return answer(across, t, y, _path(theta, z0, t), log_sigma)

    theta, z0, log_sigma = (rng.uniform(-0.8, 0.8, (rows, 4)) for rows in (1, 3, 3))
    t, y, gaps = 2 + rng.uniform(0.2, 0.6, 5).cumsum(), rng.normal(size=(5, 3)), np.zeros((5, 3))
    gaps[[0, 2, 2, 2, 4], [1, 0, 1, 2, 0]] = np.nan
    names = "C, dC_dtheta, dC_dz0, dC_dlog_sigma"
    trial = Trials(on_a_path, names, _record_slopes, theta=theta, z0=z0, t=t, y=y, log_sigma=log_sigma)
    trial("one gap wrong", "Already off for two times, with sigma = 1.", t=t[:2], y=y[:2], log_sigma=0 * z0)
    trial("noise wrong", "Right for two times with sigma = 1, off for another sigma.", t=t[:2], y=y[:2])
    trial("gaps not chained", "Right for two times, off for five uneven ones.")
    trial("missing reading", "Right when nothing is missing, off with NaN in y.", y=y + gaps)
    trial.vary(z0=ANY, y=ANY, log_sigma=(*MILD, 10))
    news = "the first and last rows are all NaN"
    trial.until(news, "missing reading", y=y + np.c_[[np.nan, 0, 0, 0, np.nan]])
    trial.until("one entry is never read", "missing reading", y=y + [0, np.nan, 0])
    single = {"theta": theta[:, :1], "z0": z0[:1, :1], "log_sigma": log_sigma[:1, :1]}
    news = "one guess has one state, and 60 times"
    trial.until(news, **single, t=np.arange(60) / 30, y=rng.normal(size=(60, 1)))
    for shift in (6, 60, -60):
        trial.until(f"every log_sigma is near {shift}", log_sigma=log_sigma + shift)
    return "The cost is the record's, and its three slopes are the measured ones."


@exercise("Through a slanting draw", "extend", marks=4, library="models", exact=True)
def check_slanting_gradient(answer: Answer, rng: Generator) -> str:
    def measured(cost: Answer, m: Array, W: Array, eps: Array) -> tuple[Any, ...]:
        def estimate(q: Any) -> float:
            S = np.where(np.eye(len(m)), np.exp(q[1]), np.tril(q[1]))
            entropy = np.log(np.sqrt(2 * np.pi * np.e) * S.diagonal()).sum()
            return cost((q[0] + eps.T @ S.T).T)[0].mean() - entropy

        return estimate((m, W)), *slopes(estimate, (m, W), EXACT)

    def curved(v: Array) -> tuple[Array, Array]:
        sums = v.cumsum(axis=0)
        return (sums**4).sum(axis=0) / 4, (sums**3)[::-1].cumsum(axis=0)[::-1]

    m, W, eps = rng.normal(size=3), rng.uniform(-0.8, 0.8, (3, 3)), rng.normal(size=(3, 5))
    trial = Trials(answer, "C, dC_dm, dC_dW", measured, cost=curved, m=m, W=W, eps=eps)
    zero, (got, right) = stand_in("zero", lambda v: (0 * v[0], 0 * v)), trial.results()["dC_dW"]
    hint = "Already off for a cost of zero and a diagonal W, where only E log q is left."
    trial("entropy wrong", hint, cost=zero, W=W * np.eye(3))
    hint = "With a cost of zero: right for a diagonal W, off for a full one."
    trial("entropy wrong off the diagonal", hint, cost=zero)
    if close(np.tril(got), right):
        hint = "dC_dW is right but for its entries above the diagonal. C never reads those of W."
        trial("slopes above the diagonal", hint, "dC_dW")
    trial("one draw wrong", "Right for a cost of zero, off for another cost with one draw.", eps=eps[:, :1])
    trial("draws not averaged", "Right for one draw, off for five.")
    trial.vary(m=ANY, W=MILD, eps=MILD)
    trial.until("there is one unknown", m=m[:1], W=W[:1, :1], eps=eps[:1])
    for shift in (-60, 60):
        trial.until(f"the diagonal of W is near {shift}", W=W + shift * np.eye(3), m=0 * m)
    return "That is the estimate of the bound, with its measured slopes."


@exercise("From draws to a band", "extend", marks=3)
def check_forecast_quantile(answer: Answer, rng: Generator) -> str:
    one_wide = np.r_[np.ones(99), 1e4]
    for misconception, seen, K, apart, wide, level in (
        ("one Gaussian wrong", "Already off for one draw.", 1, 1, 1, rng.uniform(0.6, 0.9)),
        ("mixture wrong", "Right for one draw, off for five.", 5, 2, 1, rng.uniform(0.03, 0.2)),
        ("mixture wrong", "Off for five draws that lie far apart.", 5, 3000, 1, rng.uniform(0.65, 0.75)),
        ("mixture wrong", "Off for the median of three draws.", 3, 2, 1, 0.5),
        ("mixture wrong", "Off for very narrow draws.", 2, 0.001, 0.002, rng.uniform(0.2, 0.4)),
        ("tail wrong", "Off far out in the upper tail of wide draws.", 5, 1, 300, 0.999),
        ("tail wrong", "Off far out in the lower tail of narrow draws.", 5, 0.01, 0.01, 0.001),
        ("tail wrong", "Off far out in the upper tail of one draw.", 1, 1, 1, 0.999),
        ("tail wrong", "Off far out in the lower tail of one draw.", 1, 1, 1, 0.001),
        ("tail wrong", "Off in the tail of 100 draws, of which one is far wider.", 100, 0.1, one_wide, 0.999),
    ):
        N = 24 if K == 2 else 3  # a loose tolerance shows only in some rows
        centres = apart * rng.normal(size=(N, K)) + np.resize([0, -200, 1000], (N, 1))
        sigmas = wide * rng.uniform(0.3, 1.5, (N, K))
        got = numbers(answer(centres, sigmas, level), (N,))
        for row, chance in enumerate(ndtr((got[:, None] - centres) / sigmas).mean(1)):
            if abs(chance - level) > 1.05e-6:
                hint = f"{seen} In row {row}, the chance below your value is {chance:.7g}, and should be {level:.7g}."
                raise Mistake(misconception, hint, centres=centres, sigmas=sigmas, level=level)
    return "The chance below each of your values is the one asked for."
