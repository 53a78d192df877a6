"""The data of `neural_ode`, in units where states and speeds are of order one, and cut into windows."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from course_lib.models.neural_ode.network import Params, cost_and_gradient, path
from course_lib.numerics.clock import Clock, as_record, subdivide
from course_lib.numerics.labels import alike
from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array

LONGEST_MOVE = 0.5  # of the data in one step of the solver, in units where the states reach ±2
MAX_STEPS = 10**7  # of one path


class Record(NamedTuple):
    runs: list[tuple[Array, Array]]  # times and states, each from its first row with no NaN
    clock: Clock
    units: Units
    time: float  # the unit of time
    cube: bool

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
        return cls(runs, clock, units, time, cube)

    def restore(self, params: Params) -> Params:
        """The same field, in the data's own units."""
        W1 = params.W1 / self.units.scale[:, None] ** (3 if self.cube else 1)
        speed = self.units.scale / self.time
        return Params(W1, params.bias1 - self.units.centre @ W1, params.W2 * speed, params.bias2 * speed)

    def first_step(self) -> float:
        """The mean gap, cut into as many steps as the largest move needs."""
        gap = np.mean(np.concatenate([np.diff(times) for times, _ in self.runs]))
        return gap / max(np.ceil(max(np.abs(_moves(y)).max() for _, y in self.runs) / LONGEST_MOVE), 1)

    def windows(self, points: int, dt: float) -> list[tuple[Array, Array]]:
        """Batches (t, y) of windows that tile the runs. A time that only the solver needs has a row of NaN."""
        alike = defaultdict(list)  # within a factor of two in length, so that little of a batch is padding
        for times, states in self.runs:
            grid, asked = subdivide(times, dt, MAX_STEPS)
            rows = np.full((len(grid), states.shape[1]), np.nan)
            rows[asked] = states
            complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
            ends = complete[tiles(len(complete), min(points, len(complete)))[:, [0, -1]]]
            ends[-1, 1] = len(grid) - 1
            for first, last in ends.tolist():
                alike[(last - first).bit_length()].append((grid[first : last + 1], rows[first : last + 1]))
        batches = []
        for group in alike.values():
            longest = max(len(t) for t, _ in group)
            t = [np.pad(t, (0, longest - len(t)), "edge") for t, _ in group]
            y = [np.pad(y, ((0, longest - len(y)), (0, 0)), constant_values=np.nan) for _, y in group]
            batches.append((np.array(t), np.array(y)))
        return batches

    def paths(self, params: Params, features: str | None, dt: float, pieces: int) -> list[Array]:
        """Each run from its first state, with each of the solver's steps cut into `pieces`."""
        found = []
        for times, states in self.runs:
            grid, asked = subdivide(times, dt, MAX_STEPS)
            finer = subdivide(grid, np.maximum(np.diff(grid), 1e-300) / pieces, MAX_STEPS)
            found.append(path(params, features, states[:1], finer[0])[finer[1][asked], 0])
        return found


def cost_on(batches: list[tuple[Array, Array]], features: str | None, params: Params) -> tuple[float, Params]:
    """The mean squared error over all the batches, and its gradient."""
    counts = np.array([np.isfinite(y).sum() for _, y in batches])
    shares = counts / counts.sum()
    costs, gradients = zip(*[cost_and_gradient(params, t, y, features) for t, y in batches])
    return float(shares @ costs), Params(*(np.tensordot(shares, parts, 1) for parts in zip(*gradients)))


def tiles(n_points: int, window: int) -> np.ndarray:
    """Indices (windows, window) that cover a series, each window starting where the last one ended."""
    starts = np.minimum(np.arange(0, n_points - 1, window - 1), n_points - window)
    return starts[:, None] + np.arange(window)


def _moves(states: Array) -> Array:
    return np.diff(states[np.isfinite(states).all(axis=1)], axis=0)
