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

from course_lib.models.kalman_model import Model, as_arrays, as_roots
from course_lib.models.kalman_passes import backward, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.progress import reported
from course_lib.numerics.small_matrices import multiply, regress, roots_of
from course_lib.numerics.validate import Array, as_count, as_positive, as_series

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
    counted: int


class _Layout(NamedTuple):
    """Which of those rows take part in each regression."""

    first: Any
    earlier: Any  # every row but the last of its sequence
    later: Any  # every row but the first
    patterns: list[
        tuple[Any, Any, Array]
    ]  # rows with the same sensors present, those sensors, their readings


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
    labels = ["x"] if len(sequences) == 1 else [f"sequences[{k}]" for k in range(len(sequences))]
    series = [as_series(label, x, len(model.B), missing=True) for label, x in zip(labels, sequences)]
    _refuse_hopeless(model, series, names)
    layout, expected = _lay_out(series), _expect(model, series)
    for iteration in itertools.count():
        yield Iterate(iteration, model, expected.loglik)
        with np.errstate(all="ignore"):
            proposal = _maximise(model, expected, layout, names)
        try:
            after = _expect(proposal, series)
        except ValueError:
            return
        fall = expected.loglik - after.loglik
        if fall > 1e-7 + 1e-13 * abs(after.loglik) or after.counted != expected.counted:
            return
        model, expected = proposal, after


def _refuse_hopeless(model: Model, series: list[Array], learn: set[str]) -> None:
    if not learn or not learn <= set(Model._fields):
        raise ValueError(f"learn must name some of {', '.join(Model._fields)}; got {sorted(learn, key=str)}.")
    if not series:
        raise ValueError("sequences is empty: pass at least one series after the model.")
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
    order = np.lexsort(seen.T)
    changes = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1)) + 1
    groups = [(rows, seen[rows[0]]) for rows in np.split(order, changes)]
    patterns = [(_run(rows), present, x[rows][:, present]) for rows, present in groups if present.any()]
    first, earlier = np.r_[0, ends[:-1]], np.delete(np.arange(len(x)), ends - 1)
    return _Layout(first, _run(earlier), _run(earlier + 1), patterns)


def _run(rows: Any) -> Any:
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
        column = m0.reshape(-1, 1)
        column, P0 = _refit(
            column, P0, _first_moments(column, expected, layout), "m0" in learn, "P0" in learn
        )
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
    m = expected.means[layout.first]
    total = _products(np.ones((len(m), 1)), m, m0)
    total[1:, 1:] += _sum(expected.covs[layout.first])
    return total / len(m)


def _step_moments(A: Array, expected: _Expected, layout: _Layout) -> Array:
    means, covs, lag, m = expected.means, expected.covs, expected.lag_sum, expected.means[layout.earlier]
    total = _products(m, means[layout.later], A)
    _add_uncertainty(total, A, _sum(covs[layout.earlier]), lag, _sum(covs[layout.later]))
    return total / len(m)


def _reading_moments(B: Array, R: Array, expected: _Expected, layout: _Layout) -> Array:
    d, n = B.shape
    total = np.zeros((n + d, n + d))
    for rows, seen, x in layout.patterns:
        k, loading = x.shape[1], B[seen]
        moments = _products(expected.means[rows], x, loading)
        _add_uncertainty(moments, loading, _sum(expected.covs[rows]), np.zeros((k, n)), np.zeros((k, k)))
        if k < d:
            # A missing reading is one more hidden variable. Through R, the others say something of its noise.
            order = np.argsort(~seen, kind="stable")
            weights, rest = regress(R[order].take(order, axis=1), k)
            back, fill = np.argsort(order), np.eye(n + d, n + k)
            fill[n:, n:] = weights[back]
            moments = fill @ moments @ fill.T
            moments[n:, n:] += len(x) * rest[back][:, back]
        total += moments
    return total / sum(len(x) for _, _, x in layout.patterns)


def _products(u: Array, y: Array, W: Array) -> Array:
    """Σ z zᵀ over the rows, for z = (u, y − W u)."""
    n = u.shape[1]
    z = np.empty((n + len(W), len(u)))
    z[:n], z[n:] = u.T, y.T
    z[n:] -= W @ z[:n]
    return z @ z.T


@kernel
def _add_uncertainty(total: Array, W: Array, cov_u: Array, cov_yu: Array, cov_y: Array) -> None:
    """Products of means become expected products: add the covariance of (u, y − W u)."""
    size, n = W.shape
    for i in range(n):
        for j in range(n):
            total[i, j] += cov_u[i, j]
    for i in range(size):
        for j in range(size):
            total[n + i, n + j] += cov_y[i, j]
        for k in range(n):
            cross = cov_yu[i, k]
            for j in range(n):
                cross -= W[i, j] * cov_u[j, k]
            total[n + i, k] += cross
            total[k, n + i] += cross
            for j in range(size):
                total[n + i, n + j] -= cross * W[j, k] + W[i, k] * cov_yu[j, k]


@kernel
def _sum(covs: Array) -> Array:
    """covs.sum(axis=0), which NumPy is slow at when the matrices are small."""
    T, n, _ = covs.shape
    flat, total = covs.reshape(T, n * n), np.zeros(n * n)
    for t in range(T):
        for i in range(n * n):
            total[i] += flat[t, i]
    return total.reshape(n, n)
