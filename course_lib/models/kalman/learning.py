"""Expectation-maximisation for the linear Gaussian state-space model (lesson 08).

The M-step is three regressions: of the first state on the constant 1 (m0, P0), of each state on the one
before (A, Q), and of each reading on its state (B, R). Each regresses the *residual* of the current model,
and so finds a correction. That keeps small noise accurate beside a large signal.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman.model import Model, as_arrays, as_roots
from course_lib.models.kalman.passes import backward, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.progress import reported
from course_lib.numerics.small_matrices import multiply, regress, roots_of
from course_lib.numerics.validate import Array, as_count, as_positive, as_sequences

COLLAPSE = (
    "The next step was lost to rounding, so this is the last sound model. Usually a variance is collapsing "
    "towards zero: learn fewer parameters, or use more data."
)


class Iterate(NamedTuple):
    """The model after `iteration` steps of EM, and its log-likelihood."""

    iteration: int
    model: Model
    loglik: float

    @property
    def cost(self) -> float:
        return -self.loglik


class Fit(NamedTuple):
    """`logliks[k]` is the log-likelihood after k steps, and the last belongs to `model`."""

    model: Model
    logliks: Array
    converged: bool
    reason: str  # why EM stopped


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


def em(
    model: Model,
    *sequences: ArrayLike,
    learn: Iterable[str] = Model._fields,
    max_iter: int = 1000,
    tol: float = 1e-9,
    progress: bool = False,
) -> Fit:
    """Climb the likelihood from `model`, changing only the parameters named in `learn`.

    Stops when a step gains less than `tol` in log-likelihood; `tol=0` never calls that converged.
    """
    max_iter, tol = as_count("max_iter", max_iter, minimum=0), as_positive("tol", tol, or_zero=True)
    steps = itertools.islice(em_steps(model, *sequences, learn=learn), max_iter + 1)
    logliks: list[float] = []
    converged, reason = False, COLLAPSE
    for step in reported(steps, "EM", max_iter + 1, progress):
        model = step.model
        logliks.append(step.loglik)
        if step.iteration and tol > 0 and logliks[-1] - logliks[-2] < tol:
            converged, reason = True, f"Converged: step {step.iteration} gained less than tol = {tol:g}."
            break
        if step.iteration == max_iter:
            reason = f"Not converged: stopped at max_iter = {max_iter}."
    return Fit(model, np.array(logliks), converged, reason)


def em_steps(model: Model, *sequences: ArrayLike, learn: Iterable[str] = Model._fields) -> Iterator[Iterate]:
    """Yield the start, then each EM iterate. It ends only if rounding spoils a step."""
    model, names = as_arrays(model), {learn} if isinstance(learn, str) else set(learn)
    series = as_sequences("x", sequences, len(model.B))
    _refuse_hopeless(model, series, names)
    layout, expected = _lay_out(series), _expect(model, series)
    for iteration in itertools.count():
        yield Iterate(iteration, model, expected.loglik)
        with np.errstate(all="ignore"):
            proposal = _maximise(model, expected, layout, names)
        try:
            after = _expect(proposal, series)
        except ValueError:  # rounding has left a model that the filter refuses
            return
        fall = expected.loglik - after.loglik  # never positive in exact arithmetic
        if fall > 1e-7 + 1e-13 * abs(after.loglik) or after.counted != expected.counted:
            return
        model, expected = proposal, after


def _refuse_hopeless(model: Model, series: list[Array], learn: set[str]) -> None:
    if not learn or not learn <= set(Model._fields):
        raise ValueError(f"learn must name some of {', '.join(Model._fields)}; got {sorted(learn, key=str)}.")
    if learn & {"A", "Q"} and (model.A.ndim == 3 or model.Q.ndim == 3):
        raise ValueError("learn cannot include A or Q when either is a stack that changes with time.")
    if learn & {"A", "Q"} and max(map(len, series)) < 2:
        raise ValueError("There are too few observations to learn A or Q: x needs at least two steps.")
    x = np.concatenate(series)
    readings, needed = np.count_nonzero(~np.isnan(x)), 2 if learn & {"Q", "R"} else 1
    if readings < needed:
        raise ValueError(f"There are too few observations: x holds {readings} that are not NaN.")
    if learn & {"Q", "R"} and not (np.fmax.reduce(x) > np.fmin.reduce(x)).any():
        raise ValueError("x is constant, so there is no noise from which to learn Q or R.")


def _lay_out(series: list[Array]) -> _Layout:
    x, ends = np.concatenate(series), np.cumsum([len(x) for x in series])
    seen = ~np.isnan(x)
    order = np.lexsort(seen.T)  # brings together the rows with the same gaps
    changes = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1)) + 1
    groups = [(rows, seen[rows[0]]) for rows in np.split(order, changes)]
    patterns = [
        _Pattern(_sliced(rows), present, x[rows].compress(present, axis=1))
        for rows, present in groups
        if present.any()
    ]
    first, earlier = np.r_[0, ends[:-1]], np.delete(np.arange(len(x)), ends - 1)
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
    if learn & {"m0", "P0"}:
        column = m0.reshape(-1, 1)  # the weights on the constant 1
        moments = _first_moments(column, expected, layout)
        column, P0 = _refit(column, P0, moments, "m0" in learn, "P0" in learn)
        m0 = column[:, 0]
    if learn & {"A", "Q"}:
        A, Q = _refit(A, Q, _step_moments(A, expected, layout), "A" in learn, "Q" in learn)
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
    W, noise, root = W.copy(), noise.copy(), np.zeros((size, size))
    for i in range(size):
        for j in range(n if learn_W else 0):
            for k in range(size):
                W[i, j] += support[i, k] * correction[n + k, j]
    if learn_noise:
        multiply(support, roots_of(rest[n:, n:].copy().reshape(1, size, size))[0][0], root)
        multiply(root, root.T, noise)
    return W, noise


def _first_moments(m0: Array, expected: _Expected, layout: _Layout) -> Array:
    m, cov = expected.means[layout.first], _sum(expected.covs[layout.first])
    return _moments(m0, np.ones((len(m), 1)), m, np.zeros((1, 1)), np.zeros(m0.shape), cov) / len(m)


def _step_moments(A: Array, expected: _Expected, layout: _Layout) -> Array:
    u, y = expected.means[layout.earlier], expected.means[layout.later]
    cov_u, cov_y = _sum(expected.covs[layout.earlier]), _sum(expected.covs[layout.later])
    return _moments(A, u, y, cov_u, expected.lag_sum, cov_y) / len(u)


def _reading_moments(B: Array, R: Array, expected: _Expected, layout: _Layout) -> Array:
    d, n = B.shape
    total = np.zeros((n + d, n + d))
    for rows, seen, x in layout.patterns:
        k, cov = x.shape[1], _sum(expected.covs[rows])
        moments = _moments(B[seen], expected.means[rows], x, cov, np.zeros((k, n)), np.zeros((k, k)))
        total += moments if k == d else _with_missing_sensors(moments, R, seen, len(x))
    return total / sum(len(x) for _, _, x in layout.patterns)


def _with_missing_sensors(moments: Array, R: Array, seen: Any, rows: int) -> Array:
    """A missing reading is one more hidden variable. Its noise is a regression on the others', given by R."""
    d, k = len(R), int(seen.sum())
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
    (size, n), rows = W.shape, len(u)
    z = np.empty((n + size, rows))
    for j in range(n):
        for t in range(rows):
            z[j, t] = u[t, j]
    for i in range(size):
        for t in range(rows):
            z[n + i, t] = y[t, i]
        for j in range(n):
            residual, regressor, weight = z[n + i], z[j], W[i, j]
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


@kernel
def _sum(covs: Array) -> Array:
    """covs.sum(axis=0), which NumPy is slow at when the matrices are small."""
    T, n, _ = covs.shape
    flat, total = covs.reshape(T, n * n), np.zeros(n * n)
    for t in range(T):
        for i in range(n * n):
            total[i] += flat[t, i]
    return total.reshape(n, n)
