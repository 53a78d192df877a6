"""Checks for lab 2. Every state and reading of a short series form one dense Gaussian, which judges each step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from course_lib.checks.compare import arrays, close, divergence, log_density, numbers, slopes
from course_lib.checks.edges import UNUSUAL, variations
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.slips import expect
from course_lib.checks.trials import Trials
from course_lib.checks.verdict import Mistake
from course_lib.numerics.validate import Array

TITLE = "Is the Earth breathing more deeply?"
AFTER = "08"


class _Series(NamedTuple):
    model: tuple[Any, ...]  # A, Q, R, m0, P0
    u: Array
    x: Array

    def given(self, count: int | None = None) -> tuple[Array, Array, float]:
        """The mean and covariance of all the states, given the first `count` readings; and their log density."""
        _, Q, R, m0, P0 = self.model
        T, n = self.u.shape
        reach = np.linalg.inv(self.shocks())
        mean, K = reach[:, :n] @ m0, reach @ block_diag(P0, *[Q] * (T - 1)) @ reach.T
        read = np.flatnonzero(~np.isnan(self.x[:count]))
        B, x = block_diag(*self.u)[read], self.x[read]
        V = B @ K @ B.T + R * np.eye(len(read))
        gain = np.linalg.solve(V, B @ K).T
        return mean + gain @ (x - B @ mean), K - gain @ B @ K, log_density(x, B @ mean, V)

    def shocks(self) -> Array:
        """The matrix that turns all the states into the first one and the shocks."""
        return np.eye(self.u.size) - np.kron(np.eye(len(self.u), k=-1), self.model[0])

    def each(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        T, n = self.u.shape
        return mean.reshape(T, n), np.einsum("titj->tij", cov.reshape(T, n, T, n)).copy()

    def predicted(self) -> tuple[Array, Array]:
        means, covs = zip(*(self.each(*self.given(t)[:2]) for t in range(len(self.u))))
        return np.einsum("tti->ti", means).copy(), np.einsum("ttij->tij", covs).copy()

    def smoothed(self) -> tuple[Array, Array]:
        return self.each(*self.given()[:2])

    def prices(self) -> tuple[Array, Array]:
        """The λ and Λ that would turn the predictions into the smoothed beliefs."""
        (m, P), (means, covs) = self.predicted(), self.smoothed()
        inverse = np.linalg.inv(P)
        return np.einsum("tij,tj->ti", inverse, m - means), inverse @ (P - covs) @ inverse

    def moments(self) -> Array:
        (mean, cov, _), to_shocks = self.given(), self.shocks()
        return self.each(mean, to_shocks @ (cov + np.outer(mean, mean)) @ to_shocks.T)[1][1:].mean(axis=0)


def _covariance(rng: Generator, n: int) -> Array:
    root = rng.normal(0, 0.5, (n, n))
    return root @ root.T + 0.3 * np.eye(n)


def _series(rng: Generator, n: int = 3, T: int = 6) -> tuple[_Series, _Series]:
    """A series, and the same with three readings missing."""
    A = 0.6 * np.eye(n) + rng.normal(0, 0.3, (n, n))
    model = A, _covariance(rng, n), rng.uniform(0.2, 0.6), rng.normal(size=n), _covariance(rng, n)
    whole = _Series(model, rng.normal(size=(T, n)), rng.normal(0, 2, T))
    return whole, whole._replace(x=np.where(np.isin(np.arange(T), [0, 3, T - 1]), np.nan, whole.x))


def _other_series(rng: Generator, n: int = 3) -> Iterator[tuple[str, _Series]]:
    (A, Q, R, m0, P0), u, x = usual = _series(rng, n)[0]
    for news, _, changed in variations(usual._asdict(), u=(0, -1, 10), x=(0, 1e3)):
        yield news, _Series(**changed)
    for unit in (3e-4, 1e3):
        model = A, unit**2 * Q, unit**2 * R, unit * m0, unit**2 * P0
        yield f"the state and the readings are multiplied by {unit:g}", _Series(model, u, unit * x)
    yield "the state moves very little", _Series((np.eye(n), 1e-4 * Q, R, m0, 0.01 * P0), u, x)
    yield (
        "three readings in a row are missing",
        _Series(usual.model, u, np.where([0, 1, 1, 1, 0, 0], np.nan, x)),
    )
    yield "T is 2", _Series(usual.model, u[:2], x[:2])
    (_, Q, R, m0, P0), u, x = _series(rng, 1, 30)[0]
    yield "one state runs for 30 steps", _Series((np.eye(1), 0.01 * Q, R, m0, P0), u, x)


def _try_recursion(answer: Answer, names: str, referee: Answer, rng: Generator) -> None:
    """Four experiments, each of which adds one thing that can go wrong; and then other series."""
    (model, u, x), gappy = _series(rng)
    trial = Trials(answer, names, lambda *inputs: referee(_Series(*inputs)), model=model, u=u, x=x)
    trial("wrong for one step", "Already off for T = 1.", u=u[:1], x=x[:1])
    hint = "Right for T = 1, off for T = 6 with A = I and nothing missing."
    trial("steps not linked", hint, model=(np.eye(3), *model[1:]))
    hint = "Right for A = I, off for another A, though it is symmetric. Look at what A multiplies, and on which side."
    trial("A misused", hint, model=((model[0] + model[0].T) / 2, *model[1:]))
    trial("A transposed", "Right whenever A is symmetric, and only then.")
    trial("missing reading", "Right when nothing is missing, off with NaN in x.", x=gappy.x)
    trial.until("Q is singular", model=(np.eye(3), np.diag([1.0, 0, 0]), *model[2:]))
    for news, series in _other_series(rng):
        trial.until(news, **series._asdict())


@exercise("The inputs", "extend", marks=1)
def check_season_inputs(answer: Answer, rng: Generator) -> str:
    def turns(times: Array, H: int) -> Array:
        return np.exp(2j * np.pi * np.outer(times, np.arange(H + 1))).view(float)

    trial = Trials(answer, "u", turns, times=1960 + rng.uniform(0, 3, 5), H=1)
    trial("first wave wrong", "Off for H = 1.")
    trial("later waves wrong", "Right for H = 1, off for H = 3.", H=3)
    trial.vary(times=(0, -1))
    trial.until("H is 0", "no waves", H=0)
    trial.until("H is 13, and there is one time", times=np.array([0.3]), H=13)
    return "Those are the rows of the regression."


@exercise("Forwards", "extend", marks=4, library="models")
def check_filter_with_inputs(answer: Answer, rng: Generator) -> str:
    (*_, m0, P0), u, _ = series = _series(rng)[0]
    m_pred, P_pred, _ = arrays(answer(*series), m_pred=u.shape, P_pred=(*u.shape, len(m0)), loglik=())
    if not (close(m_pred[0], m0) and close(P_pred[0], P0)):
        hint = "The first rows should be m0 and P0: no reading has been seen yet."
        raise Mistake("first prediction wrong", hint)
    _try_recursion(
        answer, "m_pred, P_pred, loglik", lambda series: (*series.predicted(), series.given()[2]), rng
    )
    return "Your predictions and likelihood are those of one dense Gaussian, with gaps too."


@exercise("Backwards", "extend", marks=4, library="models", exact=True)
def check_slopes_of_surprise(answer: Answer, rng: Generator) -> str:
    _try_recursion(
        lambda *inputs: answer(*inputs, *_Series(*inputs).predicted()), "lam, Lam", _Series.prices, rng
    )
    return "These turn the predictions into the exact smoothed beliefs."


@exercise("The shocks in hindsight", "extend", marks=3, library="models")
def check_shock_moments(answer: Answer, rng: Generator) -> str:
    def on(series: _Series) -> Trials:
        lam, Lam = series.prices()
        return Trials(answer, "M", lambda *_: series.moments(), Q=series.model[1], lam=lam, Lam=Lam)

    def moments(lam: Array, Lam: Array) -> Array:
        return numbers(answer(Q, lam, Lam), Q.shape, "M")

    trial = on(_series(rng)[0])
    Q, lam, Lam = trial.usual.values()
    hint = "Off when lam and Lam are zero, so that the readings say nothing."
    expect("M", moments(0 * lam, 0 * Lam), Q, Mistake("prior forgotten", hint, Q=Q))
    got, later = moments(lam, Lam), np.arange(len(lam)) > 0
    if not close(got, moments(lam * later[:, None], Lam * later[:, None, None])):
        hint = "Your result depends on lam[0] or Lam[0], but no shock leads to the first state."
        raise trial.mistake("first step counted", hint)
    if close(got, moments(0 * lam, Lam)) or close(got, moments(lam, 0 * Lam)):
        hint = "Your result ignores one of lam and Lam. A second moment needs both a mean and a covariance."
        raise trial.mistake("half of the moment", hint)
    trial("wrong moments", "Right when the readings say nothing, off for the lam and Lam of a real series.")
    on(_Series((np.eye(3), np.diag([1.0, 0, 0]), 0.5, Q[0], Q), lam, lam[:, 0])).until("Q is singular")
    for news, series in _other_series(rng):
        on(series).until(news)
    return "Those are the shocks' second moments, and you inverted nothing."


def _bound(series: _Series, Q: Array, R: float) -> float:
    """The new likelihood, less the KL from the old posterior to the new one."""
    A, _, _, m0, P0 = series.model
    (m, P, _), (mean, cov, loglik) = series.given(), series._replace(model=(A, Q, R, m0, P0)).given()
    return loglik - divergence(m, P, mean, cov)


@exercise("The bound", "extend", marks=4, library="models")
def check_noise_bound(answer: Answer, rng: Generator) -> str:
    def on(series: _Series, Q: Array, R: float) -> Trials:
        means, covs = series.smoothed()
        given = {"loglik": series.given()[2], "M": series.moments(), "u": series.u, "x": series.x}
        given = {"new": (Q, R), "old": series.model[1:3], **given, "means": means, "covs": covs}
        return Trials(answer, "the bound", lambda *_: _bound(series, Q, R), **given)

    whole, gappy = _series(rng)
    Q, R = whole.model[1:3]
    on(whole, Q, R)("does not touch", "Off when new equals old, where the bound touches the likelihood.")
    on(whole, Q, 3 * R)("sensor's term wrong", "Right when new equals old, off when only R changes.")
    on(whole, _covariance(rng, 3), R)(
        "shocks' term wrong", "Right when only R changes, off when only Q does."
    )
    on(gappy, 2 * Q, 3 * R)("missing reading", "Right when nothing is missing, off with NaN in x.")
    for news, series in _other_series(rng):
        on(series, 3 * series.model[1], series.model[2] / 2).until(news)
    return "That is the new likelihood less the KL between the two posteriors, as the lesson promised."


def _try_ties(answer: Answer, series: _Series, groups: Any, misconception: str, seen: str) -> None:
    result = answer(groups, series.moments(), series.u, series.x, *series.smoothed())
    Q, R = arrays(result, Q=(len(groups),) * 2, R=())
    _, first, member = np.unique(groups, return_index=True, return_inverse=True)
    tied = Q.diagonal()[first]
    if not close(Q, np.diag(tied[member]), atol=0) or min(*tied, float(R)) <= 0:
        hint = "Q should be diagonal, with one positive variance for each group, and R positive."
        raise Mistake("wrong form", hint, groups=groups, Q=Q, R=R)
    rises = slopes(
        lambda v: _bound(series, np.diag(np.exp(v[member])), np.exp(v[-1])), np.log([*tied, R]), 1e-2
    )
    if np.abs(rises).max() > 1e-3:
        k = np.abs(rises).argmax()
        name = "R" if k == len(tied) else f"the variance of group {groups[first[k]]}"
        hint = f"{seen}, the bound would be higher if {name} were {'larger' if rises[k] > 0 else 'smaller'}."
        raise Mistake(misconception, hint, groups=groups, u=series.u, x=series.x)


@exercise("The top of the bound", "extend", marks=4, library="models")
def check_tied_noises(answer: Answer, rng: Generator) -> str:
    whole, gappy = _series(rng, n=5)
    _try_ties(answer, whole, [0, 1, 2, 3, 4], "not the top", "With no shared variances and nothing missing")
    _try_ties(
        answer,
        whole,
        [0, 1, 1, 1, 2],
        "groups wrong",
        "Right when each state is alone. With shared variances",
    )
    seen = "Right for groups of neighbours, numbered 0, 1, 2. With scattered ones"
    _try_ties(answer, whole, [2, 0, 2, 9, 0], "groups wrong", seen)
    _try_ties(
        answer, gappy, [0, 0, 1, 1, 1], "missing reading", "Right when nothing is missing. With NaN in x"
    )
    for news, series in _other_series(rng):
        groups = [1, 0, 1][: series.u.shape[1]]
        _try_ties(answer, series, groups, UNUSUAL, f"Right until {news}. Then")
    return "The bound is flat in every variance that is free to move."
