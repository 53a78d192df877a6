"""The Kalman filter and smoother (lesson 07), and learning their model by EM (lesson 08).

Data x has shape (T,) or (T, d), with NaN for a missing reading. To forecast, append rows of NaN.
The recursions are in `kalman.passes`, and EM is in `kalman.learning`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman.learning import Fit as Fit
from course_lib.models.kalman.learning import em as em
from course_lib.models.kalman.learning import em_steps as em_steps
from course_lib.models.kalman.model import Model as Model
from course_lib.models.kalman.model import as_arrays, as_roots
from course_lib.models.kalman.passes import Trail, backward, backward_path, filtered_covs, forward
from course_lib.numerics.jit import kernel
from course_lib.numerics.validate import Array, as_count, as_series


class Beliefs(NamedTuple):
    """A Gaussian for each state, and log p(x)."""

    means: Array  # (T, n)
    covs: Array  # (T, n, n)
    loglik: float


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


def sample(model: Model, x: ArrayLike, n_paths: int = 1, seed: int = 0) -> Array:
    """Whole paths of the state drawn from p(S_1, …, S_T | x), as (T, n_paths, n)."""
    n_paths, rng = as_count("n_paths", n_paths), np.random.default_rng(as_count("seed", seed, minimum=0))
    trail = _run(model, x, smoothing=True)
    return np.stack([backward_path(trail, rng.standard_normal(trail.means.shape)) for _ in range(n_paths)], 1)


def simulate(model: Model, steps: int, seed: int = 0) -> Simulation:
    """States and readings drawn from the model."""
    steps, rng = as_count("steps", steps), np.random.default_rng(as_count("seed", seed, minimum=0))
    A, B, root_Q, root_R, m0, root_P0 = as_roots(as_arrays(model), steps)
    shocks = rng.standard_normal((steps, len(m0)))
    states = np.vstack([m0 + root_P0 @ shocks[0], np.einsum("...ij,...j->...i", root_Q, shocks[1:])])
    _carry_forward(A, states)
    if not np.isfinite(states).all():
        raise ValueError(f"The state overflows within {steps} steps: A is explosive.")
    return Simulation(states, states @ B.T + rng.standard_normal((steps, len(B))) @ root_R.T)


def _run(model: Model, x: ArrayLike, smoothing: bool) -> Trail:
    model = as_arrays(model)
    x = as_series("x", x, len(model.B), missing=True)
    return forward(as_roots(model, len(x)), x, smoothing)


@kernel
def _carry_forward(A: Array, states: Array) -> None:
    for t in range(1, len(states)):
        for i in range(states.shape[1]):
            for j in range(states.shape[1]):
                states[t, i] += A[t - 1 if len(A) > 1 else 0, i, j] * states[t - 1, j]
