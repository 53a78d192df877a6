"""The data of `neural_ode`, in units where states and speeds are of order one, and cut into windows."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.neural_ode.network import Params, cost_and_slopes, path
from course_lib.numerics.clock import Clock, as_record, subdivide
from course_lib.numerics.labels import alike, columns_of
from course_lib.numerics.trees import flatten
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array

LONGEST_MOVE = 0.5  # of the data in one step of the solver, in units where the states reach ±2
MAX_STEPS = 10**7  # of one path
DECAY = 5.0  # the precision of each weight's Gaussian prior, when the readings are noisy


class Batch(NamedTuple):
    t: Array  # (windows, N)
    y: Array  # (windows, N, N_y)
    opens: np.ndarray  # (windows,): the run that each window is the first of, or -1


class Record(NamedTuple):
    runs: list[tuple[Array, Array]]  # times and states, each from its first row with no NaN
    clock: Clock
    units: Units
    time: float  # the unit of time
    cube: bool
    columns: list[Any]

    @classmethod
    def of(cls, t: Any, y: Any, cube: bool) -> "Record":
        several = isinstance(t, list | tuple) and len(t) > 0 and np.ndim(t[0]) > 0
        if several and len(t) != len(y):
            raise ValueError(f"y must be a list with an array for each of the {len(t)} runs in t.")
        runs: list[tuple[Array, Array]] = []
        for one in zip(t, alike(y)) if several else [(t, y)]:
            clock, times, states = as_record(one[0], one[1], runs[0][1].shape[1] if runs else None)
            complete = np.flatnonzero(np.isfinite(states).all(axis=1))
            if len(complete) < 2 or np.ptp(times[complete]) == 0:
                raise ValueError("y needs rows with no NaN at two times. For hidden states, use latent_ode.")
            runs.append((times[complete[0] :] - times[complete[0]], states[complete[0] :]))
        every = np.vstack([states for _, states in runs])
        centre = np.nanmean(every, axis=0) * (not cube)  # a shift would spoil the hint
        reach = np.nanmax(np.abs(every - centre), axis=0)
        units = Units(centre, np.where(reach > 1e-13 * abs(centre), reach / 2, 1.0))
        travelled = sum(np.linalg.norm(_moves(states / units.scale), axis=1).sum() for _, states in runs)
        time = sum(times[-1] for times, _ in runs) / max(travelled, 1.0)
        runs = [(times / time, units.standardise(states)) for times, states in runs]
        return cls(runs, clock, units, time, cube, columns_of(y))

    def restore(self, params: Params) -> Params:
        """The same field, in the data's own units."""
        W1 = params.W1 / self.units.scale[:, None] ** (3 if self.cube else 1)
        speed = self.units.scale / self.time
        return Params(W1, params.bias1 - self.units.centre @ W1, params.W2 * speed, params.bias2 * speed)

    def first_step(self) -> float:
        """The mean gap, cut into as many steps as the largest move needs."""
        gap = np.mean(np.concatenate([np.diff(times) for times, _ in self.runs]))
        return gap / max(np.ceil(max(np.abs(_moves(y)).max() for _, y in self.runs) / LONGEST_MOVE), 1)

    def windows(self, points: int, dt: float) -> list[Batch]:
        """Batches of windows that tile the runs. A time that only the solver needs has a row of NaN."""
        alike = defaultdict(list)  # within a factor of two in length, so that little of a batch is padding
        for k, (times, states) in enumerate(self.runs):
            grid, asked = subdivide(times, dt, MAX_STEPS)
            rows = np.full((len(grid), states.shape[1]), np.nan)
            rows[asked] = states
            complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
            ends = complete[tiles(len(complete), min(points, len(complete)))[:, [0, -1]]]
            ends[-1, 1] = len(grid) - 1
            for first, last in ends.tolist():
                span = slice(first, last + 1)
                alike[(last - first).bit_length()].append((grid[span], rows[span], -1 if first else k))
        batches = []
        for group in alike.values():
            longest = max(len(t) for t, _, _ in group)
            t = [np.pad(t, (0, longest - len(t)), "edge") for t, _, _ in group]
            y = [np.pad(y, ((0, longest - len(y)), (0, 0)), constant_values=np.nan) for _, y, _ in group]
            batches.append(Batch(np.array(t), np.array(y), np.array([k for _, _, k in group])))
        return batches

    def paths(
        self, params: Params, features: str | None, starts: Array, dt: float, pieces: int
    ) -> list[Array]:
        """Each run from its start, with each of the solver's steps cut into `pieces`."""
        found = []
        for (times, _), start in zip(self.runs, starts):
            grid, asked = subdivide(times, dt, MAX_STEPS)
            finer = subdivide(grid, np.maximum(np.diff(grid), 1e-300) / pieces, MAX_STEPS)
            found.append(path(params, features, start[None], finer[0])[finer[1][asked], 0])
        return found


def cost_on(batches: list[Batch], features: str | None, noise: float, unknowns: Any) -> tuple[float, Any]:
    """The mean squared error over all the batches, and its gradient for the unknowns: (params, *shifts).

    If the readings have noise of this variance, each batch has shifts from its first readings to its paths' starts,
    and the weights' prior adds to the cost.
    """
    params, *shifts = unknowns
    counts = np.array([np.isfinite(batch.y).sum() for batch in batches])
    shares = counts / counts.sum()
    ys = [batch.y.copy() for batch in batches]
    for y, shift in zip(ys, shifts):
        y[:, 0] += shift
    costs, gradients, slopes = zip(*[cost_and_slopes(params, b.t, y, features) for b, y in zip(batches, ys)])
    cost = float(shares @ costs)
    gradient = Params(*(np.tensordot(shares, parts, 1) for parts in zip(*gradients)))
    if not noise:
        return cost, (gradient,)
    decay, each = DECAY * noise / counts.sum(), 1 / counts.sum()
    cost += decay * np.sum(flatten(params) ** 2) + each * np.sum(flatten(shifts) ** 2)
    gradient = Params(*(slope + 2 * decay * weights for slope, weights in zip(gradient, params)))
    return cost, (
        gradient,
        *(w * slope + 2 * each * shift for w, slope, shift in zip(shares, slopes, shifts)),
    )


def tiles(n_points: int, window: int) -> np.ndarray:
    """Indices (windows, window) that cover a series, each window starting where the last one ended."""
    starts = np.minimum(np.arange(0, n_points - 1, window - 1), n_points - window)
    return starts[:, None] + np.arange(window)


def _moves(states: Array) -> Array:
    return np.diff(states[np.isfinite(states).all(axis=1)], axis=0)
