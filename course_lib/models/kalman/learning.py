"""Expectation-maximisation for the linear Gaussian state-space model (lesson 08).

The M-step is three regressions: of the first state on the constant 1 (m0, P0), of each state on the one
before (A, Q), and of each reading on its state (B, R). Each regresses the *residual* of the current model,
and so finds a correction. That keeps small noise accurate beside a large signal.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.kalman.model import Model, Problem, as_roots
from course_lib.models.kalman.passes import backward, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.small_matrices import multiply, regress, roots_of
from course_lib.numerics.validate import Array

_sum = partial(np.einsum, "tij->ij")  # .sum(axis=0) is slow on a stack of small matrices


class Iterate(NamedTuple):
    """The model after `iteration` steps of EM, and its log-likelihood."""

    iteration: int
    model: Model
    loglik: float

    @property
    def cost(self) -> float:
        return -self.loglik


class _Expected(NamedTuple):
    """The E-step's result, with all sequences laid end to end."""

    means: Array
    covs: Array
    lag_sum: Array  # Σ Cov(S_t, S_(t−1) | x)
    loglik: float
    counted: int  # readings in the likelihood; fewer once a variance has collapsed


class _Pattern(NamedTuple):
    """The rows in which the same sensors are present."""

    rows: Any
    seen: Any  # (d,), true for those sensors
    x: Array  # their readings


class _Layout(NamedTuple):
    """Which rows take part in each regression."""

    first: Any  # the first row of each sequence
    earlier: Any  # every row but the last of its sequence
    later: Any  # every row but the first
    patterns: list[_Pattern]


def iterates(problem: Problem) -> Iterator[Iterate]:
    """Yield the guess, then each EM iterate. It ends only if rounding spoils a step."""
    model, series, learn, diagonal = problem
    layout = _lay_out(series)
    expected = _expect(model, series)
    for iteration in itertools.count():
        yield Iterate(iteration, model, expected.loglik)
        with np.errstate(all="ignore"):
            proposal = _maximise(model, expected, layout, learn)
        for name in diagonal:
            proposal = proposal._replace(**{name: np.diag(getattr(proposal, name).diagonal())})
        try:
            after = _expect(proposal, series)
        except ValueError:  # rounding has left a model that the filter refuses
            return
        fall = expected.loglik - after.loglik  # never positive in exact arithmetic
        if fall > 1e-7 + 1e-13 * abs(after.loglik) or after.counted != expected.counted:
            return
        model = proposal
        expected = after


def _lay_out(series: list[Array]) -> _Layout:
    x = np.concatenate(series)
    ends = np.cumsum([len(x) for x in series])
    seen = ~np.isnan(x)
    order = np.lexsort(seen.T)  # brings together the rows with the same gaps
    changes = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1)) + 1
    groups = [(rows, seen[rows[0]]) for rows in np.split(order, changes)]
    patterns = [
        _Pattern(_sliced(rows), present, x[rows].compress(present, axis=1))
        for rows, present in groups
        if present.any()
    ]
    first = np.r_[0, ends[:-1]]
    earlier = np.delete(np.arange(len(x)), ends - 1)
    return _Layout(first, _sliced(earlier), _sliced(earlier + 1), patterns)


def _sliced(rows: Any) -> Any:
    """Consecutive rows as a slice, which selects them without a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows


def _expect(model: Model, series: list[Array]) -> _Expected:
    trails = (forward(as_roots(model, len(x)), x, smoothing=True) for x in series)
    parts = [(*backward(trail, lags=True), trail.loglik, trail.counted) for trail in trails]
    means, covs, lags, logliks, counts = zip(*parts)
    joined = [arrays[0] if len(series) == 1 else np.concatenate(arrays) for arrays in (means, covs, lags)]
    return _Expected(joined[0], joined[1], _sum(joined[2]), sum(logliks), sum(counts))


def _maximise(model: Model, expected: _Expected, layout: _Layout, learn: set[str]) -> Model:
    A, B, Q, R, m0, P0 = model
    m, P, lag_sum = expected[:3]
    first, earlier, later, _ = layout
    if learn & {"m0", "P0"}:
        W = m0.reshape(-1, 1)  # the weights on the constant 1
        moments = _moments(W, np.ones((len(first), 1)), m[first], np.zeros((1, 1)), 0 * W, _sum(P[first]))
        W, P0 = _refit(W, P0, moments / len(first), "m0" in learn, "P0" in learn)
        m0 = W[:, 0]
    if learn & {"A", "Q"}:
        moments = _moments(A, m[earlier], m[later], _sum(P[earlier]), lag_sum, _sum(P[later]))
        A, Q = _refit(A, Q, moments / (len(m) - len(first)), "A" in learn, "Q" in learn)
    if learn & {"B", "R"}:
        B, R = _refit(B, R, _reading_moments(B, R, expected, layout), "B" in learn, "R" in learn)
    return Model(A, B, Q, R, m0, P0)


@kernel
def _refit(W: Array, noise: Array, moments: Array, learn_W: bool, learn_noise: bool) -> tuple[Array, Array]:
    """The best W and noise in y = W u + N(0, noise), from the mean second moments of (u, y − W u)."""
    size, n = W.shape
    # Residuals lie where the old noise has variance. This projection clears away the rounding elsewhere.
    support = regress(noise, size)[0]
    correction, rest = regress(moments, n if learn_W else 0)
    W = W.copy()
    noise = noise.copy()
    root = np.zeros((size, size))
    for i in range(size):
        for j in range(n if learn_W else 0):
            for k in range(size):
                W[i, j] += support[i, k] * correction[n + k, j]
    if learn_noise:
        multiply(support, roots_of(rest[n:, n:].copy().reshape(1, size, size))[0][0], root)
        multiply(root, root.T, noise)
    return W, noise


def _reading_moments(B: Array, R: Array, expected: _Expected, layout: _Layout) -> Array:
    d, n = B.shape
    total = np.zeros((n + d, n + d))
    for rows, seen, x in layout.patterns:
        k = x.shape[1]
        cov = _sum(expected.covs[rows])
        moments = _moments(B[seen], expected.means[rows], x, cov, np.zeros((k, n)), np.zeros((k, k)))
        total += moments if k == d else _with_missing_sensors(moments, R, seen, len(x))
    return total / sum(len(x) for _, _, x in layout.patterns)


def _with_missing_sensors(moments: Array, R: Array, seen: Any, rows: int) -> Array:
    """A missing reading is one more hidden variable. Its noise is a regression on the others', given by R."""
    d = len(R)
    k = int(seen.sum())
    n = len(moments) - k
    seen_first = np.argsort(~seen, kind="stable")
    weights, unexplained = regress(R[seen_first].take(seen_first, axis=1), k)
    back = np.argsort(seen_first)
    fill = np.eye(n + d, n + k)  # from (state, noise of the sensors seen) to (state, noise of them all)
    fill[n:, n:] = weights[back]
    moments = fill @ moments @ fill.T
    moments[n:, n:] += rows * unexplained[back][:, back]
    return moments


@kernel
def _moments(W: Array, u: Array, y: Array, cov_u: Array, cov_yu: Array, cov_y: Array) -> Array:
    """Σ E[z zᵀ] for z = (u, y − W u), from the means of u and y in each row and their summed covariances."""
    size, n = W.shape
    rows = len(u)
    z = np.empty((n + size, rows))
    for j in range(n):
        for t in range(rows):
            z[j, t] = u[t, j]
    for i in range(size):
        for t in range(rows):
            z[n + i, t] = y[t, i]
        for j in range(n):
            residual = z[n + i]
            regressor = z[j]
            weight = W[i, j]
            for t in range(rows):
                residual[t] -= weight * regressor[t]
    total = np.dot(z, z.T)

    # That was the product of the means. An expected product also has the covariance of z.
    for i in range(n):
        for j in range(n):
            total[i, j] += cov_u[i, j]
    for i in range(size):
        for j in range(size):
            total[n + i, n + j] += cov_y[i, j]
        for k in range(n):
            cross = cov_yu[i, k]  # becomes Cov(y − W u, u)
            for j in range(n):
                cross -= W[i, j] * cov_u[j, k]
            total[n + i, k] += cross
            total[k, n + i] += cross
            for j in range(size):
                total[n + i, n + j] -= cross * W[j, k] + W[i, k] * cov_yu[j, k]
    return total
