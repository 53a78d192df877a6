"""The Kalman filter and smoother (lesson 07), and learning their model (lesson 08).

Data x has shape (T,) or (T, d), with NaN for a missing reading. Lesson 07 builds the textbook filter and
smoother, and lesson 08 one round of EM. Ours are in `kalman.step`, `kalman.passes` and `kalman.learning`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.kalman.fitting import Fit as Fit
from course_lib.models.kalman.fitting import em as em
from course_lib.models.kalman.fitting import em_steps as em_steps
from course_lib.models.kalman.fitting import fit as fit
from course_lib.models.kalman.model import Beliefs as Beliefs
from course_lib.models.kalman.model import Model as Model
from course_lib.models.kalman.model import Roots, as_arrays, as_roots, as_x
from course_lib.models.kalman.passes import backward, backward_path, beliefs, forward, unobserved
from course_lib.numerics.limits import require_memory
from course_lib.numerics.prediction import Prediction
from course_lib.numerics.validate import Array, Seed, as_count, as_rng


class Simulation(NamedTuple):
    states: Array  # (T, n)
    x: Array  # (T, d)


def filter(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_t) for every t."""
    return beliefs(*_posed(model, x), smoothing=False)


def smooth(model: Model, x: ArrayLike) -> Beliefs:
    """p(S_t | x_1, …, x_T) for every t."""
    return beliefs(*_posed(model, x), smoothing=True)


def lag_covariances(model: Model, x: ArrayLike) -> Array:
    """(T − 1, n, n): entry k is the covariance of state k + 1 (rows) with state k (columns), given x."""
    return backward(forward(*_posed(model, x), smoothing=True), lags=True)[2]


def predict(model: Model, x: ArrayLike) -> Prediction:
    """The distribution of each reading, given the steps before it. It has the shape of x."""
    return _predict(model, x, 0)


def forecast(model: Model, x: ArrayLike, steps: int) -> Prediction:
    """The distribution of the readings in each of the next `steps` steps. The future is a gap at the end."""
    mean, std = _predict(model, x, as_count("steps", steps))
    return Prediction(mean[-steps:].copy(), std[-steps:].copy())


def residuals(model: Model, x: ArrayLike) -> Array:
    """The one-step errors over their standard deviations. If the model is right, a column is white N(0, 1)."""
    with np.errstate(all="ignore"):  # an exactly predictable reading has none
        return _predict(model, x, 0).residuals(_posed(model, x)[1])


def log_densities(model: Model, x: ArrayLike) -> Array:
    """(T,): log p(x_t | the steps before it), of all the sensors together. NaN where nothing was read."""
    trail = forward(*_posed(model, x), smoothing=False)
    return np.where(np.isnan(trail.u).all(axis=1), np.nan, trail.log_densities)


def sample(model: Model, x: ArrayLike, n_paths: int = 1, seed: Seed = 0) -> Array:
    """Whole paths of the state drawn from p(S_1, …, S_T | x), as (T, n_paths, n)."""
    n_paths = as_count("n_paths", n_paths)
    rng = as_rng(seed)
    trail = forward(*_posed(model, x), smoothing=True)
    require_memory(3 * n_paths * trail.means.size, f"{n_paths:,} paths", "Draw fewer at a time.")
    shocks = rng.standard_normal((n_paths, *trail.means.shape))
    return np.stack([backward_path(*trail[:5], one) for one in shocks], axis=1)


def simulate(model: Model, steps: int, seed: Seed = 0) -> Simulation:
    """States and readings drawn from the model."""
    steps = as_count("steps", steps)
    rng = as_rng(seed)
    A, B, root_Q, root_R, m0, root_P0, _ = as_roots(as_arrays(model), steps)
    require_memory(3 * steps * sum(B.shape), f"{steps:,} steps", "Simulate fewer.")
    shocks = rng.standard_normal((steps, len(m0)))
    pushes = np.einsum("...ij,...j->...i", root_Q, shocks[1:], order="C")
    states = unobserved(A, pushes, 0 * root_P0, m0 + root_P0 @ shocks[0], 0 * root_P0).means
    return Simulation(states, states @ B.T + rng.standard_normal((steps, len(B))) @ root_R.T)


def _posed(model: Model, x: ArrayLike, ahead: int = 0) -> tuple[Roots, Array]:
    """What the filter takes: the model's roots, and the rows of x with `ahead` empty ones after them."""
    model = as_arrays(model)
    (rows,) = as_x(model, [x])
    if ahead:
        require_memory(3 * ahead * sum(model.B.shape) ** 2, f"{ahead:,} steps", "Forecast fewer.")
        rows = np.vstack([rows, np.full((ahead, len(model.B)), np.nan)])
    return as_roots(model, len(rows)), rows


def _predict(model: Model, x: ArrayLike, ahead: int) -> Prediction:
    """B m⁻ and the root of the diagonal of V."""
    roots, rows = _posed(model, x, ahead)
    A, B, root_Q, root_R, m0, root_P0, _ = roots
    trail = forward(roots, rows, smoothing=False)
    mean = np.vstack([B @ m0, (B @ A @ trail.means[:-1, :, None])[..., 0]])
    moved = np.square(B @ A @ trail.L[trail.table[:-1]]).sum(axis=-1) + np.square(B @ root_Q).sum(axis=-1)
    std = np.sqrt(np.vstack([np.square(B @ root_P0).sum(axis=1), moved]) + np.square(root_R).sum(axis=1))
    return Prediction(mean[:, 0], std[:, 0]) if np.ndim(x) == 1 else Prediction(mean, std)
