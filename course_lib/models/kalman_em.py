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
from course_lib.numerics.progress import reported
from course_lib.numerics.small_matrices import regress, roots_of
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

    x: Array
    first: Any
    earlier: Any  # every row but the last of its sequence
    patterns: list[tuple[Any, Any]]  # (rows, sensors present in them), for rows that hold a reading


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
        if step.iteration and abs(logliks[-1] - logliks[-2]) < tol:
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
    patterns = [(rows, seen[rows[0]]) for rows in np.split(order, changes) if seen[rows[0]].any()]
    return _Layout(x, np.r_[0, ends[:-1]], np.delete(np.arange(len(x)), ends - 1), patterns)


def _expect(model: Model, series: list[Array]) -> _Expected:
    trails = (forward(as_roots(model, len(x)), x, smoothing=True) for x in series)
    parts = [(*backward(trail, lags=True), trail.loglik, trail.counted) for trail in trails]
    means, covs, lags, logliks, counts = zip(*parts)
    lag_sum = sum(np.einsum("tij->ij", lag) for lag in lags)
    return _Expected(np.concatenate(means), np.concatenate(covs), lag_sum, sum(logliks), sum(counts))


def _maximise(model: Model, expected: _Expected, layout: _Layout, learn: set[str]) -> Model:
    A, B, Q, R, m0, P0 = model
    if learn & {"m0", "P0"}:
        column, P0 = _refit(
            m0[:, None], P0, _first_moments(m0, expected, layout), "m0" in learn, "P0" in learn
        )
        m0 = column[:, 0]
    if learn & {"A", "Q"}:
        A, Q = _refit(A, Q, _step_moments(A, expected, layout), "A" in learn, "Q" in learn)
    if learn & {"B", "R"}:
        B, R = _refit(B, R, _reading_moments(B, R, expected, layout), "B" in learn, "R" in learn)
    return Model(A, B, Q, R, m0, P0)


def _refit(W: Array, noise: Array, moments: Array, learn_W: bool, learn_noise: bool) -> tuple[Array, Array]:
    """The best W and noise in y = W u + N(0, noise), from the mean second moments of (u, y − W u)."""
    size, n = W.shape
    # Residuals lie where the old noise has variance. This projection clears away the rounding elsewhere.
    support = regress(noise, size)[0]
    if learn_W:
        correction, moments = regress(moments, n)
        W = W + support @ correction[n:]
    if learn_noise:
        root = support @ roots_of(moments[None, n:, n:].copy())[0][0]
        noise = root @ root.T
        noise = (noise + noise.T) / 2
    return W, noise


def _first_moments(m0: Array, expected: _Expected, layout: _Layout) -> Array:
    pairs = np.ones((len(layout.first), 1 + len(m0)))
    pairs[:, 1:] = expected.means[layout.first] - m0
    total = pairs.T @ pairs
    total[1:, 1:] += _sum(expected.covs, layout.first)
    return total / len(pairs)


def _step_moments(A: Array, expected: _Expected, layout: _Layout) -> Array:
    earlier, later, n = layout.earlier, layout.earlier + 1, len(A)
    m, P, lag = expected.means.take(earlier, 0), _sum(expected.covs, earlier), expected.lag_sum
    total = _moments(m, expected.means.take(later, 0) - m @ A.T, P, lag - A @ P)
    total[n:, n:] += _sum(expected.covs, later) - A @ lag.T - (lag - A @ P) @ A.T
    return total / len(m)


def _reading_moments(B: Array, R: Array, expected: _Expected, layout: _Layout) -> Array:
    n, total = B.shape[1], np.zeros((sum(B.shape), sum(B.shape)))
    for rows, seen in layout.patterns:
        m, P = expected.means.take(rows, 0), _sum(expected.covs, rows)
        residuals, loading = layout.x.take(rows, 0) - m @ B.T, B
        if not seen.all():
            # A missing reading is one more hidden variable. Through R, the others say something of its noise.
            order = np.argsort(~seen, kind="stable")
            back = np.argsort(order)
            weights, rest = regress(R[np.ix_(order, order)], int(seen.sum()))
            residuals, loading = residuals[:, seen] @ weights[back].T, weights[back] @ B[seen]
            total[n:, n:] += len(rows) * rest[np.ix_(back, back)]
        total += _moments(m, residuals, P, -loading @ P)
        total[n:, n:] += loading @ P @ loading.T
    return total / sum(len(rows) for rows, _ in layout.patterns)


def _moments(m: Array, residuals: Array, P: Array, cross: Array) -> Array:
    """Σ E[z zᵀ] for z = (state, residual), save for the residuals' own covariance, which the caller adds."""
    n = len(P)
    total = np.empty((n + len(cross), n + len(cross)))
    total[:n, :n], total[n:, n:] = m.T @ m + P, residuals.T @ residuals
    total[n:, :n] = residuals.T @ m + cross
    total[:n, n:] = total[n:, :n].T
    return total


def _sum(covs: Array, rows: Any) -> Array:
    return np.einsum("tij->ij", covs.take(rows, 0))
