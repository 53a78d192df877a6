"""A neural ODE whose state is observed: dy/dt = tanh(u W1 + bias1) W2 + bias2, where u = y or y³.

Lesson 09 builds its gradient on the tape. The compiled one here goes back through the same stages of the solver;
`adjoint` has the continuous alternative.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models.neural_ode.network import Params as Params
from course_lib.models.neural_ode.network import cost_and_gradient as cost_and_gradient
from course_lib.models.neural_ode.network import field as field
from course_lib.models.neural_ode.network import init as init
from course_lib.models.neural_ode.network import is_cube, path
from course_lib.models.neural_ode.windows import MAX_STEPS, Record, cost_on
from course_lib.numerics.clock import Clock, as_record, subdivide
from course_lib.numerics.labels import by_name, columns_of
from course_lib.numerics.lbfgs import lbfgs
from course_lib.numerics.optimise import rmsprop
from course_lib.numerics.progress import final, reported
from course_lib.numerics.results import concluded, summary, verdict
from course_lib.numerics.self_check import Check, check_errors
from course_lib.numerics.validate import Array, Seed, as_array, as_rng, as_vector

STAGES = ((0.01, 1000), (0.05, 200), (0.25, 150), (1.0, 120))  # (window / series, most iterations)
EXTRA_STAGES = 8  # repeats of the last, while the cost still falls or the solver's steps prove too long
# Mean squared errors, in units where the states reach ±2:
GOOD_ENOUGH = 1e-7  # ends a stage
CLOSE = 1e-4  # needs no extra stage, and no allowance for noise
FEWEST = 30  # times, below which noise cannot be told from shape
WORSE = 5.0  # times the first squared error: a second training that leaves more has lost the path


def fit(
    t: Any, y: Any, features: str | None = None, seed: Seed = 0, n_hidden: int = 50, progress: bool = True
) -> "Fit":
    """Learn dy/dt from a path y (T, N_y) at even or uneven times t, or from lists of them. NaN is missing.

    It is the last state of `train`.
    """
    return concluded(final(reported(train(t, y, features, seed, n_hidden), "Fitting", None, progress)))


@dataclass(frozen=True, repr=False)
class Fit:
    """A network after `iteration` updates, the last of them on windows of `window` points.

    `cost` is the optimiser's error on those windows, and `dt` the longest step that `predict` takes.
    """

    params: Params
    features: str | None
    dt: float
    starts: Array  # (runs, N_y): each run's state at its first row with no NaN
    iteration: int
    window: int
    cost: float
    clock: Clock
    columns: list[Any]
    converged: bool = False
    message: str = verdict(False, "this is a state on the way")
    check: Check | None = None  # of the errors of the whole path

    def field(self, y: ArrayLike) -> Array:
        """The learned dy/dt at each row of y."""
        return field(self.params, self._states("y", y), self.features)

    def predict(self, y0: ArrayLike, t: ArrayLike) -> Array:
        """The path from y(t[0]) = y0, of shape (len(t), *y0.shape). y0 is one state, or rows of them."""
        rows = self._states("y0", y0).reshape(-1, len(self.params.bias2))
        grid, asked = subdivide(as_vector("t", self.clock.read("t", t)), self.dt, MAX_STEPS // len(rows))
        return path(self.params, self.features, rows, grid)[asked].reshape(len(asked), *np.shape(y0))

    def _states(self, name: str, value: ArrayLike) -> Array:
        named = partial(by_name, names=self.columns)
        rows = list(map(named, value)) if isinstance(value, list | tuple) else named(value)
        states = np.atleast_1d(as_array(name, rows))
        n_y = len(self.params.bias2)
        if states.shape[-1] != n_y or states.size == 0:
            raise ValueError(f"{name} must have shape ({n_y},) or (rows, {n_y}), got {states.shape}.")
        return states

    def __repr__(self) -> str:
        rows = {"iterations": self.iteration, "cost": self.cost, "longest step": self.dt}
        return summary(f"A neural ODE of {len(self.params.bias1)} units", self.message, rows)


def train(t: Any, y: Any, features: str | None = None, seed: Seed = 0, n_hidden: int = 50) -> Iterator[Fit]:
    """Growing windows: L-BFGS on the squared error of short windows that tile the series, then of longer ones.

    Paths that start at noisy readings teach a field to pull hard towards the data, and so to follow their noise. So
    if errors remain, it trains again with noise of their size allowed for.
    """
    record = Record.of(t, y, is_cube(features))
    params = init(len(record.units.scale), n_hidden, seed)
    best, noise = yield from _grow(record, features, params, 0.0, 0)
    if noise > CLOSE and sum(len(times) for times, _ in record.runs) >= FEWEST:
        smooth, error = yield from _grow(record, features, params, noise, best.iteration + 1)
        best = smooth if error < WORSE * noise else replace(best, iteration=smooth.iteration)
    yield best


def _grow(
    record: Record, features: str | None, params: Params, noise: float, done: int
) -> Generator[Fit, None, tuple[Fit, float]]:
    """Yield the states of one training. Return the last with its verdict, and its mean squared error."""
    lengths = [len(times) for times, _ in record.runs]
    firsts = np.array([states[0] for _, states in record.runs])
    moved = np.zeros((len(firsts) + 1, firsts.shape[1]))  # each run's shift; the last is for later windows
    dt = record.first_step()
    for share, iterations in STAGES + STAGES[-1:] * EXTRA_STAGES:
        window = max(round(share * max(lengths)), 5 if noise else 2)  # a free start uses up a point
        # Short windows of a short series are soon learned by heart, by a field that derails a longer path.
        most = min(iterations, 2 * sum(lengths), 200 if noise else iterations) if share < 1 else iterations
        batches = record.windows(window, dt)
        shifts = [moved[batch.opens] for batch in batches if noise]
        costs = []
        for step in lbfgs(partial(cost_on, batches, features, noise), (params, *shifts), most):
            params, *shifts = step.params
            for batch, shift in zip(batches, shifts):
                moved[batch.opens], moved[-1] = shift, 0.0
            costs.append(step.cost)
            starts = firsts + moved[:-1]
            learned = record.restore(params), features, dt * record.time, record.units.restore(starts)
            state = Fit(*learned, done, window, step.cost, record.clock, record.columns)
            if step.iteration or not done:  # a later stage starts from the weights that we last yielded
                yield state
                done += 1
            if step.cost < GOOD_ENOUGH:
                break
        if share == 1:
            paths, finer = (record.paths(params, features, starts, dt, pieces) for pieces in (1, 2))
            resolved = np.mean((np.vstack(paths) - np.vstack(finer)) ** 2) <= max(CLOSE, step.cost) / 4
            settled = step.cost < CLOSE or len(costs) <= most or step.cost > 0.9 * costs[most // 2]
            if resolved and settled:
                break
            dt = dt if resolved else dt / 2
    error = np.nanmean((np.vstack([states for _, states in record.runs]) - np.vstack(paths)) ** 2)
    return _judged(state, record, paths, bool(resolved and settled)), float(error)


def _judged(state: Fit, record: Record, paths: list[Array], settled: bool) -> Fit:
    """If the model is right, what the path leaves over is independent noise, or too small to matter."""
    y = np.vstack([states for _, states in record.runs])
    errors = [states - fitted for (_, states), fitted in zip(record.runs, paths)]
    squares = np.nanmean(np.vstack(errors) ** 2, axis=0)
    unexplained = np.max(squares / np.where(np.nanvar(y, axis=0) > 1e-12, np.nanvar(y, axis=0), np.inf))
    check = check_errors([error / np.sqrt(squares + 1e-300) for error in errors], paths)
    check = check._replace(message="") if unexplained < 1e-3 else check
    stopped = f"the squared error is {100 * unexplained:.2g}% of the data's variance"
    if unexplained > 0.1:
        stopped += ". Try another seed. If the data are noisy, or the path crosses itself, try latent_ode"
    elif not settled:
        stopped += ", and was still changing"
    converged = settled and bool(unexplained <= 0.1)
    message = verdict(converged, stopped, check.message)
    return replace(state, converged=converged, message=message, check=check)


def train_demo(
    t: Any, y: Any, features: str | None = None, seed: Seed = 0, steps: int = 2000
) -> Iterator[Fit]:
    """The recipe of torchdiffeq's demo: RMSprop on the absolute error of 20 random windows of 10 points."""
    clock, times, states = as_record(t, y)
    window = min(10, len(times))
    starts = np.flatnonzero(np.isfinite(states[: len(times) - window + 1]).all(axis=1))
    if window < 2 or starts.size == 0:
        raise ValueError("y must hold at least two times, and a window must start at a row with no NaN.")
    rng = as_rng(seed, 1)

    def objective(params: Params) -> tuple[float, Params]:
        batch = rng.permutation(starts)[:20, None] + np.arange(window)
        return cost_and_gradient(params, times[batch], states[batch], features, "absolute")

    W1, bias1, W2, bias2 = init(states.shape[1], seed=seed)
    start = Params(W1 / 4, 0 * bias1, W2, bias2)  # the demo's: weights of spread 0.1, and no biases
    dt = np.ptp(times) / (len(times) - 1)
    for step in rmsprop(objective, start, steps, rate=1e-3):
        yield Fit(
            step.params,
            features,
            dt,
            states[starts[:1]],
            step.iteration,
            window,
            step.cost,
            clock,
            columns_of(y),
        )
