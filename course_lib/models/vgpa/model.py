"""An SDE seen through noise, with its readings: the problem that lesson 13 solves in two ways."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.numerics.clock import Clock, subdivide
from course_lib.numerics.cubature import Rule, fifth_degree
from course_lib.numerics.limits import require_memory
from course_lib.numerics.validate import Array, as_array, as_covariance, as_readings, as_scalar, as_vector

MAX_STATES = 10
MAX_STEPS = 1_000_000
BATCH = 16_384  # states in one call of the drift: its temporary arrays then stay in the processor's cache


class Model(NamedTuple):
    """dx = drift dt + L dβ with D = L Lᵀ, from x ~ N(mu0, Sigma0), seen as y = B x + N(0, R).

    `drift(x)` maps states (n, d) to (n, d); `drift(t, x)` also gets their times, (n,). A nonlinear sensor
    `observe(x)` takes the place of B. A number for D, R or Sigma0 is that multiple of the identity.
    """

    drift: Callable[..., Array]
    D: Any
    R: Any
    mu0: Any
    Sigma0: Any
    B: Any = None  # the identity
    observe: Callable[[Array], Array] | None = None


class Problem(NamedTuple):
    """A checked model as a chain of steps, x ← x + dt f + N(0, dt D), and its readings in the order of time."""

    model: Model
    timed: bool  # whether the drift takes the time
    clock: Clock
    t: Array  # (N,)
    y: Array  # (N, N_y)
    whiten: Array  # (N, N_y, N_y): turns a reading's noise into N(0, I), and drops what is missing
    constant: float  # Σ ½ log det 2πR
    rule: Rule
    grid: Array  # (K + 1,)
    step: Any  # the grid point of each reading
    line: tuple[Array, Array] | None = None  # a slope and a shift for each step, which are added to f

    def cut(self, dt: float | Array) -> "Problem":
        """Euler's chain with every step cut into equal ones of at most dt."""
        grid, places = subdivide(self.grid, dt, MAX_STEPS)
        points, d = self.rule.points.shape
        request = f"{len(grid) - 1:,} steps of {points} cubature points"
        require_memory(len(grid) * d * (8 * points + 12 * d), request, "Use fewer times, or lower order.")
        return self._replace(grid=grid, step=places[self.step], line=None)

    def step_drift(self, x: Array) -> Array:
        """Each step's drift at its own states, (K, points, d)."""
        f = self.drift(self.grid[:-1], x)
        return f + x @ self.line[0] + self.line[1] if self.line else f

    def drift(self, t: Array, x: Array) -> Array:
        """The drift at states (K, ..., d), whose first axis goes with the times (K,)."""
        states = x.reshape(-1, x.shape[-1])
        times, f = np.repeat(t, len(states) // len(t)) if self.timed else None, np.empty(states.shape)
        for rows in (slice(k, k + BATCH) for k in range(0, len(states), BATCH)):
            arguments = (states[rows].copy(),) if times is None else (times[rows], states[rows].copy())
            f[rows] = _called("drift", self.model.drift, arguments, x.shape[-1])
        return f.reshape(x.shape)

    def sensor(self, x: Array) -> Array:
        """What states (..., d) would read without noise, (..., N_y)."""
        if self.model.observe is None:
            return x @ self.model.B.T
        states = x.reshape(-1, x.shape[-1]).copy()
        return _called("observe", self.model.observe, (states,), self.y.shape[1]).reshape(*x.shape[:-1], -1)

    def misfit(self, expected: Array) -> Array:
        """−log p(readings | state) less the constant, (K + 1, points), if the states read (N, points, N_y)."""
        misses = (np.nan_to_num(self.y)[:, None] - expected) @ self.whiten.mT
        total = np.zeros((len(self.grid), misses.shape[1]))
        np.add.at(total, self.step, (misses * misses).sum(axis=-1) / 2)
        return total


def pose(model: Model, t: ArrayLike, y: ArrayLike, start: Any) -> Problem:
    """The coarsest chain, with one step from each time to the next. They may come in any order, and repeat."""
    if not callable(model.drift):
        raise ValueError(f"drift must be a function of the state, got {model.drift!r}.")
    clock, mu0 = Clock.of(t), as_vector("mu0", model.mu0)
    d, times = len(mu0), as_vector("t", clock.read("t", t))
    if not 1 <= d <= MAX_STATES:
        raise ValueError(f"mu0 needs an entry for each of at most {MAX_STATES} states, got {d}.")
    B = _sensor_matrix(model, d)
    rows = as_readings(y, times, None if B is None else len(B))
    first = times.min() if start is None else as_scalar("start", clock.read("start", start))
    if first > times.min():
        raise ValueError(f"start must not come after the first time in t, {times.min():g}; got {first:g}.")
    if first == times.max():
        raise ValueError("t spans no time. Give two different times, or an earlier start.")
    D, R = _invertible("D", model.D, d), _invertible("R", model.R, rows.shape[1])
    model = Model(model.drift, D, R, mu0, _invertible("Sigma0", model.Sigma0, d), B, model.observe)
    order = np.argsort(times, kind="stable")
    times, rows, grid = times[order], rows[order], np.unique(np.r_[first, times])
    readings = (clock, times, rows, *_whiteners(R, ~np.isnan(rows)))
    timed = _takes_time(model.drift)
    problem = Problem(model, timed, *readings, fifth_degree(d), grid, grid.searchsorted(times))
    with np.errstate(all="ignore"):  # a wrong shape is named while it is still small
        problem.drift(np.full(d + 2, first), np.tile(mu0, (d + 2, 1)))
    return problem


def _sensor_matrix(model: Model, d: int) -> Array | None:
    if model.observe is not None:
        if model.B is not None:
            raise ValueError("Give the sensor as B or as observe, but not as both.")
        return None
    B = np.eye(d) if model.B is None else np.atleast_2d(as_array("B", model.B))
    if B.shape[1:] != (d,):
        raise ValueError(f"B must have a column for each of the {d} entries of mu0, got shape {B.shape}.")
    return B


def _takes_time(drift: Callable[..., Any]) -> bool:
    try:
        inspect.signature(drift).bind("x")
    except TypeError:
        return True
    except ValueError:  # NumPy's own functions have no signature
        pass
    return False


def _called(name: str, function: Callable[..., Any], arguments: tuple[Array, ...], width: int) -> Array:
    shape = arguments[-1].shape
    advice = " Beside x, write the times as t[:, None]." if len(arguments) == 2 else ""
    try:
        values = np.asarray(function(*arguments), dtype=np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{name} must take an array of states, (n, {shape[1]}): {error}{advice}") from error
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (shape[0], width):
        raise ValueError(f"{name} must return {shape[0], width} for x {shape}, got {values.shape}.{advice}")
    return values


def _invertible(name: str, value: ArrayLike, size: int) -> Array:
    matrix = as_covariance(name, value, size)
    spread = np.sqrt(matrix.diagonal())
    if spread.min() == 0 or np.linalg.eigvalsh(matrix / spread / spread[:, None])[0] < 1e-12:
        raise ValueError(f"{name} must be invertible. Give every direction a little variance.")
    return matrix


def _whiteners(R: Array, seen: np.ndarray) -> tuple[Array, float]:
    """The inverse root of each reading's R, in which a missing entry stands alone and is then struck out."""
    both = seen[:, :, None] & seen[:, None, :]
    roots = np.linalg.cholesky(np.where(both, R, np.eye(len(R))))
    constant = np.log(np.sqrt(2 * np.pi) * roots.diagonal(axis1=1, axis2=2))[seen].sum()
    return np.linalg.inv(roots) * both, float(constant)
