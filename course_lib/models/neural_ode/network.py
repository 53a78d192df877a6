"""The field of `neural_ode`, its paths by RK4, and the gradient of their error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.neural_ode import rk4_network
from course_lib.numerics import networks
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, Seed, as_array, as_count, as_rng


class Params(NamedTuple):
    W1: Array  # (N_y, N_h)
    bias1: Array  # (N_h,)
    W2: Array  # (N_h, N_y)
    bias2: Array  # (N_y,)


def init(n_y: int, n_hidden: int = 50, seed: Seed = 0) -> Params:
    """Random weights whose tanh units bend at different places among states of size 2."""
    n_y = as_count("n_y", n_y)
    n_hidden = as_count("n_hidden", n_hidden, maximum=100_000)
    rng = as_rng(seed)
    W1 = rng.normal(0, 0.4, (n_y, n_hidden))
    W2 = rng.normal(0, 0.1, (n_hidden, n_y))
    return Params(W1, rng.normal(0, 0.5, n_hidden), W2, np.zeros(n_y))


def field(params: Params, y: Any, features: str | None = None) -> Any:
    """dy/dt at each row of y. It works on the tape too."""
    u = y * y * y if is_cube(features) else y
    return networks.apply([(params.W1, params.bias1), (params.W2, params.bias2)], u)


def path(params: Params, features: str | None, y0: Array, grid: Array) -> Array:
    """(len(grid), rows, N_y): the states from each row of y0, by one step from each time to the next."""
    dt = np.diff(grid)[:, None].repeat(len(y0), axis=1)
    return rk4_network.forward(*_for_kernel(params, y0.shape[1]), is_cube(features), y0, dt, False)[0]


def cost_and_gradient(
    params: Params,
    t: ArrayLike,
    y: ArrayLike,
    features: str | None = None,
    error: str = "squared",
    substeps: int = 1,
) -> tuple[float, Params]:
    """The mean "squared" or "absolute" error of paths that start at each window's first point.

    t is (windows, N) and y is (windows, N, N_y). RK4 takes `substeps` steps from one time to the next.
    After a window's first point, NaN is missing.
    """
    return cost_and_slopes(params, t, y, features, error, substeps)[:2]


def cost_and_slopes(
    params: Params,
    t: ArrayLike,
    y: ArrayLike,
    features: str | None,
    error: str = "squared",
    substeps: int = 1,
) -> tuple[float, Params, Array]:
    """`cost_and_gradient`, and the gradient for each path's start."""
    t = as_array("t", t)
    y = as_array("y", y, missing=True)
    substeps = as_count("substeps", substeps)
    if y.ndim != 3 or t.shape != y.shape[:2] or y.size == 0:
        raise ValueError(f"t must have shape (windows, N) and y (windows, N, N_y); got {t.shape}, {y.shape}.")
    if np.isnan(y[:, 0]).any():
        raise ValueError("y must have no NaN at a window's first point, where its path starts.")
    if error not in ("squared", "absolute"):
        raise ValueError(f"error must be 'squared' or 'absolute', got {error!r}.")
    weights = _for_kernel(params, y.shape[2])
    stages = 4 * substeps * t.size
    require_memory(stages * (len(weights[1]) + 3 * y.shape[2]), "A backward pass through y", "Thin it.")
    options = is_cube(features), error == "squared", substeps
    cost, (dC_dW1, dC_dW2, dC_dbias2, dC_dy0) = rk4_network.cost_and_gradient(*weights, t, y, *options)
    return float(cost), Params(dC_dW1[:-1], dC_dW1[-1], dC_dW2, dC_dbias2), dC_dy0


def is_cube(features: str | None) -> bool:
    if features not in (None, "cube"):
        raise ValueError(f"features must be None or 'cube', got {features!r}.")
    return features == "cube"


def _for_kernel(params: Params, n_y: int) -> tuple[Array, Array, Array]:
    """Checked weights, with bias1 as the last row of W1."""
    shapes = [np.shape(part) for part in params]
    n_h = shapes[1][0] if len(shapes) == 4 and shapes[1] else 0
    if n_h == 0 or shapes != [(n_y, n_h), (n_h,), (n_h, n_y), (n_y,)]:
        raise ValueError(f"params must be ({n_y}, N_h), (N_h,), (N_h, {n_y}) and ({n_y},); got {shapes}.")
    theta = as_array("params", np.concatenate(params, axis=None))
    split = (n_y + 1) * n_h
    return theta[:split].reshape(-1, n_h), theta[split:-n_y].reshape(n_h, -1), theta[-n_y:]
