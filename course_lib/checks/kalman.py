"""Checks for lesson 07. The oracles are one dense Gaussian over the whole series, and a list of all paths."""

import itertools
from typing import Any

import numpy as np
import sympy as sp
from numpy.random import Generator

from course_lib.checks.compare import arrays, log_density, numbers
from course_lib.checks.edges import expect_any_units, expect_plain_zeros
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.formulas import formula, same, value_at
from course_lib.checks.slips import expect, refuse_slips
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

Model = tuple[Array, ...]
_POWERS = (0, 0, 2, 2, 1, 2)  # of the unit of the state and the readings, in A, B, Q, R, m0 and P0
_SINGULAR = "Right until Q is singular, as the boat's is."


def _model(rng: Generator, n: int = 3, d: int = 2) -> Model:
    Q, R, P0 = (np.cov(rng.normal(size=(size, 6))) + 0.3 * np.eye(size) for size in (n, d, n))
    A = 0.9 * np.linalg.qr(rng.normal(size=(n, n)))[0] + 0.1 * rng.normal(size=(n, n))
    return A, rng.normal(size=(d, n)), Q, R, rng.normal(size=n), P0


def _singular(model: Model) -> Model:
    A, B, _, R, m0, P0 = model
    return A, B, np.diag([0.0, 0.0, 1.0]), R, m0, P0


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


def _expect_beliefs(model: Model, x: Array, means: Array, covs: Array, mistake: Mistake) -> None:
    exact = [_last_state(model, x[: t + 1]) for t in range(len(x))]
    expect("covs", covs, [belief[1] for belief in exact], mistake)
    mistake.hint += " The covariances are right."
    expect("means", means, [belief[0] for belief in exact], mistake)


@exercise("Two sensors at once", "derive", marks=2)
def check_two_sensor_mean(answer: Answer, rng: Generator) -> str:
    m, x1, x2, s = sp.symbols("m x1 x2 s", real=True)
    P, R1, R2 = sp.symbols("P R1 R2", positive=True)
    got = formula(answer(m, P, x1, R1, x2, R2), m, P, x1, R1, x2, R2)
    if not got.has(m):
        raise Mistake("prior ignored", "Your mean does not depend on m. What if both sensors are very poor?")
    if not same(got.subs({x1: m, x2: m}), m):
        raise Mistake(
            "weights do not sum to one",
            "If both readings equal m, the mean should stay at m, and yours moves. What do your weights add up to?",
        )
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
        raise Mistake(
            "filtered variance", "That is the limit just after an update. What does predicting add?"
        )
    refuse_slips(
        "Your variance", got, lambda mended: stays(mended) and value_at(mended, {Q: 1, R: 1}).real > 0
    )
    raise Mistake(
        "not a fixed point",
        "An update and then a prediction should leave your variance as it is, and do not.",
    )


@exercise("The filter", "rebuild", library="models.kalman models.extended_filter models.linear_sde")
def check_filter_by_hand(answer: Answer, rng: Generator) -> str:
    model, x = _model(rng), rng.normal(size=(5, 2))
    gappy = np.where(np.isin(np.arange(5), (0, 3))[:, None], np.nan, x)
    trials = (
        (
            x[:1],
            "first step",
            "Already off for T = 1, which is one update of (m0, P0) and no prediction.",
        ),
        (
            x,
            "prediction",
            "Right for T = 1, and off afterwards, once m and P have to be predicted.",
        ),
        (
            gappy,
            "gaps",
            "Right without gaps, off with them. A gap has no update, but it has a row and a prediction.",
        ),
    )
    for data, misconception, hint in trials:
        _try_filter(answer, model, data, misconception, hint)
    _try_filter(answer, model, gappy[::-1], "gaps", "Right until the last reading is missing.")
    _try_filter(answer, _singular(model), x, "singular noise", _SINGULAR)
    inputs = {"model": model, "x": x}
    expect_plain_zeros(answer, inputs, "x")
    expect_any_units(answer, inputs, (1, 2), model=_POWERS, x=1)  # of the beliefs; log p has no power
    return "Your beliefs and your likelihood match dense Gaussian conditioning, gaps included."


def _try_filter(answer: Answer, model: Model, data: Array, misconception: str, hint: str) -> None:
    means, covs, loglik = arrays(answer(model, data), means=(len(data), 3), covs=(len(data), 3, 3), loglik=())
    _expect_beliefs(model, data, means, covs, Mistake(misconception, hint, model=model, x=data))
    hint = (
        "The beliefs are right, but not log p, to which each reading adds log N(v; 0, V), constants included."
    )
    expect("log p", loglik, _last_state(model, data)[2], Mistake("likelihood", hint, model=model, x=data))


def _surprising(model: Model, sizes: list[float], limit: float, rng: Generator) -> tuple[Array, Array]:
    """Readings whose squared standardised surprises are `sizes`, and the same with the rejected ones NaN."""
    B, R = model[1], model[3]
    x, kept = np.full((2, len(sizes), len(B)), np.nan)
    for t, size in enumerate(sizes):
        m, P, _ = _last_state(model, kept[: t + 1])
        direction = rng.choice([-1, 1], len(B)) * np.sqrt(size / len(B))
        x[t] = B @ m + np.linalg.cholesky(B @ P @ B.T + R) @ direction
        kept[t] = x[t] if size <= limit else np.nan
    return x, kept


@exercise("A filter that doubts its sensor", "extend", marks=3)
def check_gated_filter(answer: Answer, rng: Generator) -> str:
    model, limit = _model(rng), rng.uniform(4, 9)
    trials = (
        (
            [1e-4] * 4,
            "filter itself",
            "Off even when every reading is close to its prediction. Do exercise 3 first.",
        ),
        (
            [1e-4, np.nan, 1e-4, 1e4, 1e-4],
            "rejected step",
            "Right until a reading is missing or wild. Such a step changes neither m nor P in the update, "
            "but it is still recorded, and still followed by a prediction.",
        ),
        ([1e4, 1e-4, 1e-4], "first reading", "Right until the very first reading is wild."),
        ([1e-4, 1e-4, 1e4], "last reading", "Right until the very last reading is wild."),
        ([1e-4, 1e4, 1e4, 1e4, 1e-4], "wild run", "Right until several readings in a row are wild."),
        ([np.nan, 1e-4, np.nan], "gap at an end", "Right until the first and last readings are missing."),
        (
            list(rng.permutation([0.95, 1.05] * 4)),
            "size of the surprise",
            "Right for wild readings, off for close calls. Here each vᵀ V⁻¹ v is either 5% below the limit, and "
            "should be kept, or 5% above it, and should be rejected.",
        ),
    )
    for sizes, misconception, hint in trials:
        x, kept = _surprising(model, [limit * size for size in sizes], limit, rng)
        means, covs = arrays(answer(model, x, limit), means=(len(x), 3), covs=(len(x), 3, 3))
        _expect_beliefs(model, kept, means, covs, Mistake(misconception, hint, model=model, x=x, limit=limit))
    inputs = {"model": model, "x": x, "limit": limit}
    expect_any_units(answer, inputs, (1, 2), model=_POWERS, x=1)
    expect_plain_zeros(answer, inputs | {"limit": 1e6}, "x")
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
    trials = (
        (1, False, "first step", "Already off for T = 1, where only `initial` and the first evidence count."),
        (
            5,
            True,
            "not the best path",
            "Right for T = 1, but for T = 5 a likelier path exists. Try T = 2 by hand, and then T = 3.",
        ),
        (5, False, "transposed moves", "Right when M is symmetric, and only then. M[j, k] goes from j to k."),
    )
    for T, symmetric, misconception, hint in trials:
        paths = np.array(list(itertools.product(range(3), repeat=T)))
        failures, backwards = [], True
        for _ in range(30):
            initial, M = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)
            e = rng.uniform(0.05, 1, (T, 3))
            M = M[0][np.add.outer(range(3), range(3)) % 3] if symmetric else M
            path = _path(answer(initial, M, e), T, 3)
            as_given, turned = _scores(np.array([path, path[::-1]]), initial, M, e)
            best = _scores(paths, initial, M, e).max() - 1e-9
            backwards &= turned >= best
            if as_given < best:
                failures.append({"initial": initial, "M": M, "e": e})
        if failures and backwards:
            raise Mistake(
                "path reversed", "That is the likeliest path, from its last step to its first.", **failures[0]
            )
        if failures:
            raise Mistake(misconception, hint, **failures[0])
    # Evidence so strong that no transition could outweigh it.
    planted, M = rng.integers(4, size=1000), rng.dirichlet(np.full(4, 30), 4)
    e = np.where(planted[:, None] == np.arange(4), 1e-2, 1e-6)
    if (_path(answer(np.full(4, 0.25), M, e), 1000, 4) != planted).any():
        raise Mistake(
            "underflow", "Right on short series, but not on 1000 steps. How small do your products get?"
        )
    expect_any_units(answer, {"initial": np.full(4, 0.25), "M": M, "e": e[:10]}, 0, e=3)
    return "No path is likelier than yours, and a thousand steps are no trouble."
