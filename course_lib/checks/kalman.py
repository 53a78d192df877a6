"""Checks for lesson 07. The oracles are one dense Gaussian over the whole series, and a list of all paths."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import log_density, numbers
from course_lib.checks.edges import ANY, UNUSUAL, expect_any_units
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import refuse_slips
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

Model = tuple[Array, ...]
_POWERS = (0, 0, 2, 2, 1, 2)  # of the unit of the state and the readings, in A, B, Q, R, m0 and P0


def _model(rng: Generator, n: int = 3, d: int = 2) -> Model:
    Q, R, P0 = (np.cov(rng.normal(size=(size, 6))) + 0.3 * np.eye(size) for size in (n, d, n))
    A = 0.9 * np.linalg.qr(rng.normal(size=(n, n)))[0] + 0.1 * rng.normal(size=(n, n))
    return A, rng.normal(size=(d, n)), Q, R, rng.normal(size=n), P0


def _other_models(rng: Generator) -> Iterator[tuple[str, Model]]:
    A, B, Q, R, m0, P0 = _model(rng)
    yield "Q is singular, as the boat's is", (A, B, np.diag([0.0, 0.0, 1.0]), R, m0, P0)
    yield "the states hardly move", (A, B, 1e-4 * Q, R, m0, 1e-4 * P0)
    yield "the start is vague and the state grows", (1.5 * A, B, Q, R, 100 * m0, 1e4 * P0)
    yield "the sensors are very sharp", (A, B, Q, 1e-4 * R, m0, P0)
    yield "there is one state and one sensor", _model(rng, 1, 1)
    yield "there are more sensors than states", _model(rng, 2, 4)


def _joint(model: Model, T: int) -> tuple[Array, Array]:
    """The mean and covariance of all T readings, followed by the last state."""
    A, B, Q, R, m0, P0 = model
    d, n = B.shape
    spread = np.linalg.inv(np.eye(T * n) - np.kron(np.eye(T, k=-1), A))
    shocks = np.kron(np.eye(T), Q)
    shocks[:n, :n] = P0
    rows = np.vstack([np.kron(np.eye(T), B) @ spread, spread[-n:]])
    cov = rows @ shocks @ rows.T
    cov[: T * d, : T * d] += np.kron(np.eye(T), R)
    return rows[:, :n] @ m0, cov


def _last_state(model: Model, x: Array) -> tuple[Array, Array, float]:
    """The mean and covariance of the last state given x, and log p(x)."""
    mean, cov = _joint(model, len(x))
    seen, state = np.flatnonzero(~np.isnan(x.ravel())), slice(x.size, None)
    miss, among, between = x.ravel()[seen] - mean[seen], cov[np.ix_(seen, seen)], cov[state, seen]
    weights = np.linalg.inv(among)
    loglik = log_density(miss, 0, among)
    return mean[state] + between @ weights @ miss, cov[state, state] - between @ weights @ between.T, loglik


def _beliefs(model: Model, x: Array) -> tuple[Array, Array, float]:
    means, covs, logliks = zip(*(_last_state(model, x[: t + 1]) for t in range(len(x))))
    return np.array(means), np.array(covs), logliks[-1]


@exercise("Two sensors at once", "derive", marks=2)
def check_two_sensor_mean(answer: Answer, rng: Generator) -> str:
    m, x1, x2, s = sp.symbols("m x1 x2 s", real=True)
    P, R1, R2 = sp.symbols("P R1 R2", positive=True)
    got = formula(answer(m, P, x1, R1, x2, R2), m, P, x1, R1, x2, R2)
    if not got.has(m):
        raise Mistake("prior ignored", "Your mean does not depend on m. What if both sensors are very poor?")
    if not same(got.subs({x1: m, x2: m}), m):
        hint = "If both readings equal m, the mean should stay at m, and yours moves. What do your weights add up to?"
        raise Mistake("weights do not sum to one", hint)
    slope = ((s - m) ** 2 / P + (x1 - s) ** 2 / R1 + (x2 - s) ** 2 / R2).diff(s)
    if not same(slope.subs(s, got) + 1, 1):
        refuse_slips("Your mean", got, lambda mended: same(slope.subs(s, mended) + 1, 1))
        hint = "Your weights sum to one, but the posterior peaks elsewhere. Which variance sets each weight?"
        raise Mistake("wrong weights", hint)
    return "The posterior peaks there. Each opinion counts in proportion to one over its variance."


@exercise("Where the doubt settles", "derive", marks=2)
def check_settled_variance(answer: Answer, rng: Generator) -> str:
    Q, R = sp.symbols("Q R", positive=True)
    got = formula(answer(Q, R), Q, R)

    def stays(P: Any) -> bool:
        return same(1 / (1 / P + 1 / R) + Q, P)

    if stays(got):
        if value_at(got, {Q: 1, R: 1}).real < 0:
            raise Mistake("negative root", "That solves the equation, but it is negative at Q = R = 1.")
        return "An update and a prediction bring that variance back to itself."
    if stays(got + Q):
        hint = "That is the limit just after an update. What does predicting add?"
        raise Mistake("filtered variance", hint)
    refuse_slips(
        "Your variance", got, lambda mended: stays(mended) and value_at(mended, {Q: 1, R: 1}).real > 0
    )
    hint = "An update and then a prediction should leave your variance as it is, and do not."
    raise Mistake("not a fixed point", hint)


@exercise("The filter", "rebuild", library="models.kalman models.extended_filter models.linear_sde")
def check_filter_by_hand(answer: Answer, rng: Generator) -> str:
    model, x = _model(rng), rng.normal(size=(5, 2))
    gappy = np.where(np.isin(np.arange(5), (0, 3))[:, None], np.nan, x)
    trial = Trials(answer, "means, covs, loglik", _beliefs, model=model, x=x)
    hint = "Already off for T = 1, which is one update of (m0, P0) and no prediction."
    trial("first step", hint, "covs, means", x=x[:1])
    hint = "Right for T = 1, and off afterwards, once m and P have to be predicted."
    trial("prediction", hint, "covs, means")
    trial("likelihood", "Each reading should add log N(v; 0, V) to log p, constants included.")
    hint = "Right without gaps, off with them. A gap has no update, but it has a row and a prediction."
    trial("gaps", hint, x=gappy)
    trial.vary(x=ANY)
    trial.until("the last reading is missing", "gaps", x=gappy[::-1])
    for news, other in _other_models(rng):
        trial.until(news, model=other, x=rng.normal(size=(5, len(other[1]))))
    small = tuple(part * 1e-2**power for part, power in zip(_model(rng, 2, 4), _POWERS))
    news = "four sensors have variances near 0.0001, which a fixed guard on V or on det V would swamp"
    trial.until(news, model=small, x=np.zeros((3, 4)))
    expect_any_units(answer, trial.usual, (1, 2), model=_POWERS, x=1)  # of the beliefs; log p has no power
    return "Your beliefs and your likelihood match dense Gaussian conditioning, gaps included."


def _try_gate(answer: Answer, model: Model, limit: float, rng: Generator, sizes: Any, *fault: str) -> Array:
    """Make readings whose squared standardised surprises are these multiples of the limit, and try them."""
    B, R = model[1], model[3]
    x, kept = np.full((2, len(sizes), len(B)), np.nan)
    for t, size in enumerate(sizes):
        m, P, _ = _last_state(model, kept[: t + 1])
        direction = rng.choice([-1, 1], len(B)) * np.sqrt(limit * size / len(B))
        x[t] = B @ m + np.linalg.cholesky(B @ P @ B.T + R) @ direction
        kept[t] = x[t] if size <= 1 else np.nan
    Trials(answer, "means, covs", lambda *_: _beliefs(model, kept), 1e-5, model=model, x=x, limit=limit)(
        *fault
    )
    return x


@exercise("A filter that doubts its sensor", "extend", marks=3)
def check_gated_filter(answer: Answer, rng: Generator) -> str:
    model, limit = _model(rng), rng.uniform(4, 9)
    gate, calm, wild = partial(_try_gate, answer, model, limit, rng), 1e-4, 1e4
    gate(
        [calm] * 4,
        "filter itself",
        "Off even when every reading is close to its prediction. Do exercise 3 first.",
    )
    hint = "Right until a reading is missing or wild. Such a step changes neither m nor P in the update, "
    hint += "but it is still recorded, and still followed by a prediction."
    gate([calm, np.nan, calm, wild, calm], "rejected step", hint)
    gate([wild, calm, calm], "first reading", "Right until the very first reading is wild.")
    gate([calm, calm, wild], "last reading", "Right until the very last reading is wild.")
    gate([calm, *[wild] * 11, calm], "wild run", "Right until several readings in a row are wild.")
    gate([np.nan, calm, np.nan], "gap at an end", "Right until the first and last readings are missing.")
    hint = (
        "Here each vᵀ V⁻¹ v is either 1% below the limit, and should be kept, or 1% above it, and should not."
    )
    near = rng.permutation([0.99, 1.01] * 4)
    x = gate(near, "size of the surprise", f"Right for wild readings, off for close calls. {hint}")
    for (news, other), bound in zip(_other_models(rng), (0.2, 50, 4, 4, 1e3, 0.5)):
        seen = f"Right until {news}, with a limit of {bound:g}. {hint}"
        _try_gate(answer, other, bound, rng, [calm, *near[:4]], UNUSUAL, seen)
    level = tuple(map(np.array, ([[1.0]], [[1.0]], [[1.0]], [[1.0]], [0.0], [[3.0]])))
    kept = Trials(
        answer, "means, covs", lambda model, x, _: _beliefs(model, x), model=model, x=x, limit=np.inf
    )
    news = "vᵀ V⁻¹ v equals the limit, which is not above it"
    kept.until(news, model=level, x=np.array([[4.0]]), limit=4.0)
    kept.vary(x=(0, 1e3))
    expect_any_units(answer, {"model": model, "x": x, "limit": limit}, (1, 2), model=_POWERS, x=1)
    return "Your gate lets through exactly the readings within the limit, and filters them correctly."


def _scores(paths: Any, initial: Array, M: Array, e: Array) -> Array:
    moves = np.log(M)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return np.log(initial)[paths[:, 0]] + moves + np.log(e)[np.arange(len(e)), paths].sum(axis=1)


def _path(result: Any, T: int, K: int) -> Any:
    path = numbers(result, (T,), "The path")
    if not np.isin(path, range(K)).all():
        raise Mistake("not states", f"The path should hold whole numbers from 0 to {K - 1}.")
    return path.astype(int)


@exercise("The likeliest path", "extend", marks=3)
def check_likeliest_path(answer: Answer, rng: Generator) -> str:
    best = partial(_try_paths, answer, rng)
    best(1, 3, "first step", "Already off for T = 1, where only `initial` and the first evidence count.")
    hint = "Right for T = 1, but for T = 5 a likelier path exists. Try T = 2 by hand, and then T = 3."
    best(5, 3, "not the best path", hint, symmetric=True)
    best(5, 3, "transposed moves", "Right when M is symmetric, and only then. M[j, k] goes from j to k.")
    best(2, 7, UNUSUAL, "Right until there are seven states and two steps.")
    best(9, 2, UNUSUAL, "Right until some probabilities are tiny.", power=3)
    # Evidence so strong that no transition could outweigh it.
    planted, M = rng.integers(4, size=1000), rng.dirichlet(np.full(4, 30), 4)
    e = np.where(planted[:, None] == np.arange(4), 1e-2, 1e-6)
    if (_path(answer(np.full(4, 0.25), M, e), 1000, 4) != planted).any():
        hint = "Right on short series, but not on 1000 steps. How small do your products get?"
        raise Mistake("underflow", hint)
    expect_any_units(answer, {"initial": np.full(4, 0.25), "M": M, "e": e[:10]}, 0, e=3)
    return "No path is likelier than yours, and a thousand steps are no trouble."


def _try_paths(
    answer: Answer, rng: Generator, T: int, K: int, *fault: str, symmetric: bool = False, power: int = 1
) -> None:
    paths = np.array(list(itertools.product(range(K), repeat=T)))
    failures, backwards = [], True
    for _ in range(30):
        chances = rng.uniform(0.02, 1, (K + 1, K)) ** (2 * power)
        chances /= chances.sum(axis=1, keepdims=True)
        M = chances[1][np.add.outer(range(K), range(K)) % K] if symmetric else chances[1:]
        inputs = {"initial": chances[0], "M": M, "e": rng.uniform(0.05, 1, (T, K)) ** power}
        path = _path(answer(*inputs.values()), T, K)
        as_given, turned = _scores(np.array([path, path[::-1]]), **inputs)
        best = _scores(paths, **inputs).max() - 1e-9
        backwards &= turned >= best
        failures += [inputs] * bool(as_given < best)
    if failures and backwards:
        fault = "path reversed", "That is the likeliest path, from its last step to its first."
    if failures:
        raise Mistake(*fault, **failures[0])
