"""The Kalman filter and smoother (lesson 07), and learning their model (lesson 08).

Data x has shape (T,) or (T, d), with NaN for a missing reading. Lesson 07 builds the textbook filter and
smoother, and lesson 08 one round of EM. Ours are in `kalman.passes` and `kalman.learning`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman.fitting import Fit as Fit
from course_lib.models.kalman.fitting import em as em
from course_lib.models.kalman.fitting import em_steps as em_steps
from course_lib.models.kalman.fitting import fit as fit
from course_lib.models.kalman.model import Model as Model
from course_lib.models.kalman.model import as_arrays, as_roots, as_x
from course_lib.models.kalman.passes import Trail, backward, backward_path, filtered_covs, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.limits import require_memory
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.validate import Array, Seed, as_count, as_rng


class Beliefs(NamedTuple):
    """A Gaussian for each state, and log p(x)."""

    means: Array  # (T, n)
    covs: Array  # (T, n, n)
    loglik: float

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def std(self) -> Array:
        return np.sqrt(self.covs.diagonal(axis1=1, axis2=2))


class Simulation(NamedTuple):
    states: Array  # (T, n)
    x: Array  # (T, d)


def filter(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_t) for every t."""
    trail = _run(model, x, smoothing=False)
    return Beliefs(trail.means, filtered_covs(trail), trail.loglik)


def smooth(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_T) for every t."""
    trail = _run(model, x, smoothing=True)
    means, covs, _ = backward(trail, lags=False)
    return Beliefs(means, covs, trail.loglik)


def lag_covariances(model: Model, x: ArrayLike) -> Array:
    """(T − 1, n, n): entry k is the covariance of state k + 1 (rows) with state k (columns), given x."""
    return backward(_run(model, x, smoothing=True), lags=True)[2]


def predict(model: Model, x: ArrayLike) -> Prediction:
    """The distribution of each reading, given the steps before it. It has the shape of x."""
    return _predict(as_arrays(model), x, 0)


def forecast(model: Model, x: ArrayLike, steps: int) -> Prediction:
    """The distribution of the readings in each of the next `steps` steps. The future is a gap at the end."""
    mean, std = _predict(as_arrays(model), x, as_count("steps", steps))
    return Prediction(mean[-steps:].copy(), std[-steps:].copy())


def residuals(model: Model, x: ArrayLike) -> Array:
    """The one-step errors over their standard deviations. If the model is right, a column is white N(0, 1)."""
    model = as_arrays(model)
    with np.errstate(all="ignore"):  # an exactly predictable reading has none
        return _predict(model, x, 0).residuals(as_x(model, [x])[0])


def log_densities(model: Model, x: ArrayLike) -> Array:
    """(T,): log p(x_t | the steps before it), of all the sensors together. NaN where nothing was read."""
    trail = _run(model, x, smoothing=False)
    return np.where(np.isnan(trail.u).all(axis=1), np.nan, trail.log_densities)


def sample(model: Model, x: ArrayLike, n_paths: int = 1, seed: Seed = 0) -> Array:
    """Whole paths of the state drawn from p(S_1, …, S_T | x), as (T, n_paths, n)."""
    n_paths = as_count("n_paths", n_paths)
    rng = as_rng(seed)
    trail = _run(model, x, smoothing=True)
    require_memory(2 * n_paths * trail.means.size, f"{n_paths:,} paths", "Draw fewer at a time.")
    return np.stack([backward_path(trail, rng.standard_normal(trail.means.shape)) for _ in range(n_paths)], 1)


def simulate(model: Model, steps: int, seed: Seed = 0) -> Simulation:
    """States and readings drawn from the model."""
    steps = as_count("steps", steps)
    rng = as_rng(seed)
    A, B, root_Q, root_R, m0, root_P0 = as_roots(as_arrays(model), steps)
    require_memory(3 * steps * sum(B.shape), f"{steps:,} steps", "Simulate fewer.")
    shocks = rng.standard_normal((steps, len(m0)))
    states = np.vstack([m0 + root_P0 @ shocks[0], np.einsum("...ij,...j->...i", root_Q, shocks[1:])])
    _carry_forward(A, states)
    if not np.isfinite(states).all():
        raise ValueError(f"The state overflows within {steps} steps: A is explosive.")
    return Simulation(states, states @ B.T + rng.standard_normal((steps, len(B))) @ root_R.T)


def _run(model: Model, x: ArrayLike, smoothing: bool) -> Trail:
    model = as_arrays(model)
    (rows,) = as_x(model, [x])
    return forward(as_roots(model, len(rows)), rows, smoothing)


def _predict(model: Model, x: ArrayLike, ahead: int) -> Prediction:
    """B m⁻ and the root of the diagonal of V, for the rows of x and for `ahead` more."""
    (rows,) = as_x(model, [x])
    d, n = model.B.shape
    require_memory(3 * ahead * n * (n + d), f"{ahead:,} steps", "Forecast fewer.")
    rows = np.vstack([rows, np.full((ahead, d), np.nan)])
    A, B, root_Q, root_R, m0, root_P0 = roots = as_roots(model, len(rows))
    trail = forward(roots, rows, smoothing=False)
    BA = B @ A
    mean = np.vstack([B @ m0, (BA @ trail.means[:-1, :, None])[..., 0]])
    moved = np.square(BA @ trail.L[trail.table[:-1]]).sum(axis=2) + np.square(B @ root_Q).sum(axis=2)
    std = np.sqrt(np.vstack([np.square(B @ root_P0).sum(axis=1), moved]) + np.square(root_R).sum(axis=1))
    return Prediction(mean[:, 0], std[:, 0]) if np.ndim(x) == 1 else Prediction(mean, std)


@kernel
def _carry_forward(A: Array, states: Array) -> None:
    for t in range(1, len(states)):
        for i in range(states.shape[1]):
            for j in range(states.shape[1]):
                states[t, i] += A[t - 1 if len(A) > 1 else 0, i, j] * states[t - 1, j]
