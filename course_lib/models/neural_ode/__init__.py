"""A neural ODE whose state is observed (lesson 09): dy/dt = tanh(u W1 + bias1) W2 + bias2, u = y or y³.

The gradient here goes back through the solver's stages. `adjoint` has the continuous alternative.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.neural_ode import rk4_network
from course_lib.numerics import networks
from course_lib.numerics.clock import subdivide
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.progress import final, reported
from course_lib.numerics.rmsprop import rmsprop
from course_lib.numerics.validate import Array, as_array, as_count, as_rising_times, as_series, as_vector

STAGES = ((0.01, 1000), (0.05, 200), (0.25, 150), (1.0, 120))  # (window / series, most iterations)
GOOD_ENOUGH = 1e-7  # a mean squared error that ends a stage, in units where the states reach ±2
LONGEST_MOVE = 0.5  # of the data in one step of the solver, in the same units
MAX_STEPS = 10**7  # of one prediction
MAX_STORED = 2 * 10**8  # hidden activations kept for a backward pass


class Params(NamedTuple):
    W1: Array  # (N_y, N_h)
    bias1: Array  # (N_h,)
    W2: Array  # (N_h, N_y)
    bias2: Array  # (N_y,)


def init(n_y: int, n_hidden: int = 50, seed: int = 0) -> Params:
    """Random weights whose tanh units bend at different places among states of size 2."""
    n_y, n_hidden, rng = as_count("n_y", n_y), as_count("n_hidden", n_hidden), np.random.default_rng(seed)
    W1, W2 = rng.normal(0, 0.4, (n_y, n_hidden)), rng.normal(0, 0.1, (n_hidden, n_y))
    return Params(W1, rng.normal(0, 0.5, n_hidden), W2, np.zeros(n_y))


def field(params: Params, y: Any, features: str | None = None) -> Any:
    """dy/dt at each row of y. It works on the tape too."""
    u = y * y * y if _is_cube(features) else y
    return networks.apply([(params.W1, params.bias1), (params.W2, params.bias2)], u)


class Fit(NamedTuple):
    """A network after `iteration` updates, the last of them on windows of `window` points.

    `cost` is the optimiser's error on those windows, and `dt` the longest step that `predict` takes.
    """

    params: Params
    features: str | None
    dt: float
    iteration: int
    window: int
    cost: float

    def field(self, y: ArrayLike) -> Array:
        """The learned dy/dt at each row of y."""
        return field(self.params, self._states("y", y), self.features)

    def predict(self, y0: ArrayLike, t: ArrayLike) -> Array:
        """The path from y(t[0]) = y0, of shape (len(t), *y0.shape). y0 is one state, or rows of them."""
        rows = self._states("y0", y0).reshape(-1, len(self.params.bias2))
        grid, asked = subdivide(as_vector("t", t), self.dt, MAX_STEPS // len(rows))
        dt = np.diff(grid)[:, None].repeat(len(rows), axis=1)
        weights = _for_kernel(self.params, rows.shape[1])
        path = rk4_network.forward(*weights, _is_cube(self.features), rows, dt, False)[0]
        return path[asked].reshape(len(asked), *np.shape(y0))

    def _states(self, name: str, value: ArrayLike) -> Array:
        states, n_y = np.atleast_1d(as_array(name, value)), len(self.params.bias2)
        if states.shape[-1] != n_y or states.size == 0:
            raise ValueError(f"{name} must have shape ({n_y},) or (rows, {n_y}), got {states.shape}.")
        return states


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
    """
    t, y, substeps = as_array("t", t), as_array("y", y), as_count("substeps", substeps)
    if y.ndim != 3 or t.shape != y.shape[:2] or y.size == 0:
        raise ValueError(f"t must have shape (windows, N) and y (windows, N, N_y); got {t.shape}, {y.shape}.")
    if error not in ("squared", "absolute"):
        raise ValueError(f"error must be 'squared' or 'absolute', got {error!r}.")
    cube, (W1, W2, bias2) = _is_cube(features), _for_kernel(params, y.shape[2])
    if 4 * substeps * t.size * len(W2) > MAX_STORED:
        raise ValueError(f"y is too long: the backward pass would store over {MAX_STORED} numbers. Thin it.")
    cost, (dC_dW1, dC_dW2, dC_dbias2) = rk4_network.cost_and_gradient(
        W1, W2, bias2, cube, t, y, error == "squared", substeps
    )
    return float(cost), Params(dC_dW1[:-1], dC_dW1[-1], dC_dW2, dC_dbias2)


def tiles(n_points: int, window: int) -> np.ndarray:
    """Indices (windows, window) that cover a series, each window starting where the last one ended."""
    starts = np.minimum(np.arange(0, n_points - 1, window - 1), n_points - window)
    return starts[:, None] + np.arange(window)


def train_demo(
    t: ArrayLike, y: ArrayLike, features: str | None = None, seed: int = 0, steps: int = 2000
) -> Iterator[Fit]:
    """The recipe of torchdiffeq's demo: RMSprop on the absolute error of 20 random windows of 10 points."""
    times, states = _as_path(t, y)
    window, rng = min(10, len(times)), np.random.default_rng([seed, 1])

    def objective(params: Params) -> tuple[float, Params]:
        starts = rng.permutation(len(times) - window + 1)[:20]
        batch = starts[:, None] + np.arange(window)
        return cost_and_gradient(params, times[batch], states[batch], features, "absolute")

    W1, bias1, W2, bias2 = init(states.shape[1], seed=seed)
    start = Params(W1 / 4, 0 * bias1, W2, bias2)  # the demo's: weights of spread 0.1, and no biases
    dt = times[-1] / (len(times) - 1)
    for step in rmsprop(objective, start, steps, rate=1e-3):
        yield Fit(step.params, features, dt, step.iteration, window, step.cost)


def train(
    t: ArrayLike, y: ArrayLike, features: str | None = None, seed: int = 0, n_hidden: int = 50
) -> Iterator[Fit]:
    """Growing windows: L-BFGS on the squared error of short windows that tile the series, then of longer ones."""
    times, states = _as_path(t, y)
    units = _Units.of(times, states, _is_cube(features))
    scaled_t, scaled_y = times / units.time, (states - units.centre) / units.scale
    substeps = max(1, int(np.ceil(np.abs(np.diff(scaled_y, axis=0)).max() / LONGEST_MOVE)))
    dt = times[-1] / (len(times) - 1) / substeps
    params, done = init(states.shape[1], n_hidden, seed), 0
    for share, iterations in STAGES:
        window = max(round(share * len(times)), 2)
        batch = tiles(len(times), window)
        objective = partial(
            cost_and_gradient, t=scaled_t[batch], y=scaled_y[batch], features=features, substeps=substeps
        )
        # Short windows of a short series are soon learned by heart, by a field that derails a longer path.
        most = min(iterations, 2 * len(times)) if share < 1 else iterations
        for step in lbfgs(objective, params, most):
            params = step.params
            if step.iteration or not done:  # a later stage starts from the weights that we last yielded
                yield Fit(units.restore(params), features, dt, done, window, step.cost)
                done += 1
            if step.cost < GOOD_ENOUGH:
                break


def fit(
    t: ArrayLike,
    y: ArrayLike,
    features: str | None = None,
    seed: int = 0,
    n_hidden: int = 50,
    progress: bool = True,
) -> Fit:
    """Learn dy/dt from one path y (T, N_y), seen at even or uneven times t: the last state of `train`.

    Warns if the path from y[0] leaves over a tenth of the data's variance unexplained.
    """
    times, states = _as_path(t, y)
    fits = train(times, states, features, seed, n_hidden)
    last = final(reported(fits, "Fitting", sum(steps for _, steps in STAGES) + 1, progress))
    moves = np.ptp(states, axis=0) > 0
    unexplained = ((last.predict(states[0], times) - states) ** 2).mean(0)[moves] / states.var(0)[moves]
    if (unexplained > 0.1).any():
        warnings.warn(
            f"The fit did not converge: its squared error is {unexplained.max():.0%} of the data's variance. "
            "Try another seed. If the data are noisy, or the path crosses itself, try latent_ode.",
            RuntimeWarning,
            stacklevel=2,
        )
    return last


class _Units(NamedTuple):
    """Units in which the states and their speed are of order one, so that one recipe suits any data."""

    centre: Array
    scale: Array
    time: float
    power: int

    @classmethod
    def of(cls, t: Array, y: Array, cube: bool) -> "_Units":
        centre = np.zeros(y.shape[1]) if cube else y.mean(axis=0)  # a shift would spoil the hint
        reach = np.abs(y - centre).max(axis=0)
        scale = np.where(reach > 0, reach / 2, 1.0)
        travelled = np.linalg.norm(np.diff(y / scale, axis=0), axis=1).sum()
        return cls(centre, scale, np.ptp(t) / max(travelled, 1.0), 3 if cube else 1)

    def restore(self, params: Params) -> Params:
        """The same field, in the data's own units."""
        W1, speed = params.W1 / self.scale[:, None] ** self.power, self.scale / self.time
        return Params(W1, params.bias1 - self.centre @ W1, params.W2 * speed, params.bias2 * speed)


def _as_path(t: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    states = as_series("y", y)
    times = as_rising_times("t", t, len(states))
    return times - times[0], states


def _is_cube(features: str | None) -> bool:
    if features not in (None, "cube"):
        raise ValueError(f"features must be None or 'cube', got {features!r}.")
    return features == "cube"


def _for_kernel(params: Params, n_y: int) -> tuple[Array, Array, Array]:
    """Checked weights, with bias1 as the last row of W1."""
    shapes = [np.shape(part) for part in params]
    n_h = shapes[1][0] if len(shapes) == 4 and shapes[1] else 0
    if n_h == 0 or shapes != [(n_y, n_h), (n_h,), (n_h, n_y), (n_y,)]:
        raise ValueError(
            f"params must have shapes ({n_y}, N_h), (N_h,), (N_h, {n_y}), ({n_y},); got {shapes}."
        )
    theta, split = as_array("params", np.concatenate(params, axis=None)), (n_y + 1) * n_h
    return theta[:split].reshape(-1, n_h), theta[split:-n_y].reshape(n_h, -1), theta[-n_y:]
