"""An SDE seen through noise, laid on a grid of time steps: the problem that lesson 13 solves in two ways."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from course_lib.numerics.validate import (
    Array,
    as_array,
    as_covariance,
    as_matrix,
    as_positive,
    as_readings,
    as_scalar,
    as_vector,
)

MAX_STEPS = 200_000


class Model(NamedTuple):
    """dx = drift(x) dt + L dβ with D = L Lᵀ, from x ~ N(mu0, Sigma0), seen as y = B x + N(0, R).

    `drift` maps states (n, d) to (n, d). A number for D, R or Sigma0 is that multiple of the identity.
    """

    drift: Callable[[Array], Array]
    D: Any
    R: Any
    mu0: Any
    Sigma0: Any
    B: Any = None  # the identity


class Chain(NamedTuple):
    """A checked model on its grid. Observations are split into independent readings y = b · x + N(0, 1)."""

    model: Model
    t: Array  # (K + 1,)
    step: NDArray[np.intp]  # the grid point of each reading
    b: Array  # (readings, d)
    y: Array  # (readings,)
    constant: float  # Σ ½ log det 2πR

    def drift(self, x: Array) -> Array:
        """The drift at states of shape (..., d), in one call."""
        states = x.reshape(-1, x.shape[-1])
        try:
            f = np.asarray(self.model.drift(states.copy()), dtype=np.float64)
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"drift(x) must take one array of states, (n, {x.shape[-1]}): {error}"
            ) from error
        if f.shape != states.shape:
            raise ValueError(f"drift must return the shape that it is given, {states.shape}; got {f.shape}.")
        return np.ascontiguousarray(f).reshape(x.shape)


def on_grid(model: Model, t: ArrayLike, y: ArrayLike, dt: float | None, start: float | None) -> Chain:
    """Cut the time between observations into equal steps of at most dt.

    Times may come in any order and repeat. NaN in y is missing. The grid runs from `start`, or else from
    the first time, to the last. Without dt, it has about 1,000 steps, or 20 an observation if more.
    """
    model, t = _checked(model), as_vector("t", t)
    y = as_readings(y, t, len(model.B))
    start = t.min() if start is None else as_scalar("start", start)
    if start > t.min():
        raise ValueError(f"start must not come after the first time in t, {t.min():g}; got {start:g}.")
    knots = np.unique(np.r_[start, t])
    if len(knots) < 2:
        raise ValueError("t spans no time. Give two different times, or an earlier start.")
    dt = np.ptp(knots) / max(1000, 20 * len(knots)) if dt is None else as_positive("dt", dt)
    counts = np.maximum(np.ceil(np.diff(knots) / dt - 1e-6), 1)
    if counts.sum() > MAX_STEPS:
        raise ValueError(f"dt = {dt:g} makes {counts.sum():g} steps, and the limit is {MAX_STEPS:,}.")
    places = np.r_[0, np.cumsum(counts)].astype(np.intp)
    grid = np.interp(np.arange(places[-1] + 1), places, knots)
    return Chain(model, grid, *_readings(model, places[np.searchsorted(knots, t)], y))


def _checked(model: Model) -> Model:
    if not callable(model.drift):
        raise ValueError(f"drift must be a function of the state, got {model.drift!r}.")
    mu0 = as_vector("mu0", model.mu0)
    d = len(mu0)
    if d == 0:
        raise ValueError("mu0 must have one entry for each dimension of the state, but it is empty.")
    B = np.eye(d) if model.B is None else as_matrix("B", np.atleast_2d(as_array("B", model.B)))
    if B.shape[1] != d:
        raise ValueError(f"B must have a column for each of the {d} entries of mu0, got shape {B.shape}.")
    D, R = _invertible("D", model.D, d), _invertible("R", model.R, len(B))
    return Model(model.drift, D, R, mu0, _invertible("Sigma0", model.Sigma0, d), B)


def _invertible(name: str, value: ArrayLike, size: int) -> Array:
    matrix = as_covariance(name, value, size)
    spread = np.sqrt(matrix.diagonal())
    if spread.min() == 0 or np.linalg.eigvalsh(matrix / spread / spread[:, None])[0] < 1e-12:
        raise ValueError(f"{name} must be invertible. Give every direction a little variance.")
    return matrix


def _readings(model: Model, step: NDArray[np.intp], y: Array) -> tuple[Any, Array, Array, float]:
    """Whiten the observations by a square root of R, one pattern of missing entries at a time."""
    steps, rows, values, constant = [], [], [], 0.0
    present = ~np.isnan(y)
    for seen in np.unique(present, axis=0):
        chosen = (present == seen).all(axis=1)
        root = np.linalg.cholesky(model.R[np.ix_(seen, seen)])
        steps.append(np.repeat(step[chosen], seen.sum()))
        rows.append(np.tile(np.linalg.solve(root, model.B[seen]), (chosen.sum(), 1)))
        values.append(np.linalg.solve(root, y[chosen][:, seen].T).T.ravel())
        constant += chosen.sum() * np.log(np.sqrt(2 * np.pi) * root.diagonal()).sum()
    return np.concatenate(steps), np.concatenate(rows), np.concatenate(values), float(constant)
