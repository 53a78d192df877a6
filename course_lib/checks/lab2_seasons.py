"""Checks for lab 2. Every state and reading of a short series form one dense Gaussian, which judges each step."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from course_lib.checks.compare import arrays, log_density, numbers, slopes
from course_lib.checks.exercise import Answer, exercise
from course_lib.checks.slips import expect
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
        beliefs = [self.each(*self.given(t)[:2]) for t in range(len(self.u))]
        return np.array([m[t] for t, (m, _) in enumerate(beliefs)]), np.array(
            [P[t] for t, (_, P) in enumerate(beliefs)]
        )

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


def _trials(rng: Generator) -> Iterator[tuple[_Series, Mistake]]:
    """Four experiments, each of which adds one thing that can go wrong."""
    whole, gappy = _series(rng)
    still = whole._replace(model=(np.eye(3), *whole.model[1:]))
    for series, misconception, seen in (
        (_Series(whole.model, whole.u[:1], whole.x[:1]), "wrong for one step", "Already off for T = 1."),
        (still, "steps not linked", "Right for T = 1, off for T = 6 with A = I and nothing missing."),
        (whole, "A misused", "Right for A = I, off for an A that is not symmetric."),
        (gappy, "missing reading", "Right when nothing is missing, off with NaN in x."),
    ):
        yield series, Mistake(misconception, seen, **series._asdict())


@exercise("The inputs", "extend", marks=1)
def check_season_inputs(answer: Answer, rng: Generator) -> str:
    times = 1960 + rng.uniform(0, 3, 5)
    for H, misconception in ((1, "first wave wrong"), (3, "later waves wrong"), (0, "no waves")):
        turns = np.exp(2j * np.pi * np.outer(times, np.arange(H + 1))).view(float)
        mistake = Mistake(misconception, f"Off for H = {H}.", times=times, H=H)
        expect("u", numbers(answer(times, H), turns.shape), turns, mistake)
    return "Those are the rows of the regression."


@exercise("Forwards", "extend", marks=4, library="models")
def check_filter_with_inputs(answer: Answer, rng: Generator) -> str:
    for series, mistake in _trials(rng):
        T, n = series.u.shape
        got = arrays(answer(*series), m_pred=(T, n), P_pred=(T, n, n), loglik=())
        m, P = series.predicted()
        if not (np.allclose(got[0][0], m[0]) and np.allclose(got[1][0], P[0])):
            raise Mistake(
                "first prediction wrong", "The first rows should be m0 and P0: no reading has been seen yet."
            )
        for name, value, right in zip(("m_pred", "P_pred", "loglik"), got, (m, P, series.given()[2])):
            expect(name, value, right, mistake)
    return "Your predictions and likelihood are those of one dense Gaussian, with gaps too."


@exercise("Backwards", "extend", marks=4, library="models", exact=True)
def check_slopes_of_surprise(answer: Answer, rng: Generator) -> str:
    for series, mistake in _trials(rng):
        T, n = series.u.shape
        got = arrays(answer(*series, *series.predicted()), lam=(T, n), Lam=(T, n, n))
        for name, value, right in zip(("lam", "Lam"), got, series.prices()):
            expect(name, value, right, mistake)
    return "These turn the predictions into the exact smoothed beliefs."


@exercise("The shocks in hindsight", "extend", marks=3, library="models")
def check_shock_moments(answer: Answer, rng: Generator) -> str:
    series = _series(rng)[0]
    Q, (lam, Lam) = series.model[1], series.prices()

    def moments(lam: Array, Lam: Array) -> Array:
        return numbers(answer(Q, lam, Lam), Q.shape, "M")

    mistake = Mistake(
        "prior forgotten", "Off when lam and Lam are zero, so that the readings say nothing.", Q=Q
    )
    expect("M", moments(0 * lam, 0 * Lam), Q, mistake)
    got, later = moments(lam, Lam), np.arange(len(lam)) > 0
    if not np.allclose(got, moments(lam * later[:, None], Lam * later[:, None, None])):
        raise Mistake(
            "first step counted",
            "Your result depends on lam[0] or Lam[0], but no shock leads to the first state.",
        )
    if np.allclose(got, moments(0 * lam, Lam)) or np.allclose(got, moments(lam, 0 * Lam)):
        hint = "Your result ignores one of lam and Lam. A second moment needs both a mean and a covariance."
        raise Mistake("half of the moment", hint)
    hint = "Right when the readings say nothing, off for the lam and Lam of a real series."
    expect("M", got, series.moments(), Mistake("wrong moments", hint, Q=Q, lam=lam, Lam=Lam))
    return "Those are the shocks' second moments, and you inverted nothing."


def _bound(series: _Series, Q: Array, R: float) -> float:
    """The new likelihood, less the KL from the old posterior to the new one."""
    A, _, _, m0, P0 = series.model
    (m, P, _), (mean, cov, loglik) = series.given(), series._replace(model=(A, Q, R, m0, P0)).given()
    return (
        loglik
        - log_density(m, m, P)
        + log_density(m, mean, cov)
        - (np.linalg.solve(cov, P).trace() - len(m)) / 2
    )


@exercise("The bound", "extend", marks=4, library="models")
def check_noise_bound(answer: Answer, rng: Generator) -> str:
    whole, gappy = _series(rng)
    old = Q, R = whole.model[1:3]
    for series, new, misconception, seen in (
        (whole, old, "does not touch", "Off when new equals old, where the bound touches the likelihood."),
        (whole, (Q, 3 * R), "sensor's term wrong", "Right when new equals old, off when only R changes."),
        (
            whole,
            (_covariance(rng, 3), R),
            "shocks' term wrong",
            "Right when only R changes, off when only Q does.",
        ),
        (gappy, (2 * Q, 3 * R), "missing reading", "Right when nothing is missing, off with NaN in x."),
    ):
        got = numbers(
            answer(new, old, series.given()[2], series.moments(), series.u, series.x, *series.smoothed())
        )
        expect(
            "the bound", got, _bound(series, *new), Mistake(misconception, seen, new=new, old=old, x=series.x)
        )
    return "That is the new likelihood less the KL between the two posteriors, as the lesson promised."


def _tied_bound(series: _Series, member: Any, logs: Array) -> float:
    return _bound(series, np.diag(np.exp(logs[member])), np.exp(logs[-1]))


@exercise("The top of the bound", "extend", marks=4, library="models")
def check_tied_noises(answer: Answer, rng: Generator) -> str:
    whole, gappy = _series(rng, n=5)
    for series, groups, misconception, seen in (
        (whole, [0, 1, 2, 3, 4], "not the top", "With no shared variances and nothing missing"),
        (whole, [0, 1, 1, 1, 2], "groups wrong", "Right when each state is alone. With shared variances"),
        (
            whole,
            [2, 0, 2, 5, 0],
            "groups wrong",
            "Right for groups of neighbours, numbered 0, 1, 2. With scattered ones",
        ),
        (gappy, [0, 0, 1, 1, 1], "missing reading", "Right when nothing is missing. With NaN in x"),
    ):
        Q, R = arrays(
            answer(groups, series.moments(), series.u, series.x, *series.smoothed()), Q=(5, 5), R=()
        )
        _, first, member = np.unique(groups, return_index=True, return_inverse=True)
        tied = Q.diagonal()[first]
        if not np.allclose(Q, np.diag(tied[member])) or min(*tied, float(R)) <= 0:
            hint = "Q should be diagonal, with one positive variance for each group, and R positive."
            raise Mistake("wrong form", hint, groups=groups, Q=Q, R=R)
        rises = slopes(partial(_tied_bound, series, member), np.log([*tied, R]), 1e-3)
        if np.abs(rises).max() > 1e-4:
            k = np.abs(rises).argmax()
            name = "R" if k == len(tied) else f"the variance of group {groups[first[k]]}"
            hint = (
                f"{seen}, the bound would be higher if {name} were {'larger' if rises[k] > 0 else 'smaller'}."
            )
            raise Mistake(misconception, hint, groups=groups, x=series.x)
    return "The bound is flat in every variance that is free to move."
