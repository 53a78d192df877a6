"""The linear part of `rnn.fit`: it scales the inputs, bridges their gaps, and regresses on them and their changes.

An array here is (T, sequences, N), with NaN where a value is missing.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.numerics.units import Units
from course_lib.numerics.validate import Array

LONGEST_GAP = 100  # after this many missing steps, the best guess of an input is its mean
CLEAR = 2.0  # standard errors
FLOOR = 1e-6  # of a variance, beside that of the regression's errors: exact targets would drive it to 0


class Regression(NamedTuple):
    levels: Units  # of the inputs
    pace: Array  # (N_x,): the usual size of a standardised input's change in one step
    correlations: Array  # (LONGEST_GAP + 1, N_x): of each input with itself, by lag
    reach: Array  # (2, 2 N_x): the least and greatest terms, beyond which a network knows nothing
    middle: Array  # (2 N_x,): their mean
    slopes: Array  # (2 N_x, N_y), in the units of y
    doubts: list[Array]  # for each target, a root of its slopes' covariance, for errors of size 1
    errors: Units  # standardised, they are the networks' targets
    swell: Array  # (2, 2, N_y): the least and greatest linear forecast, and the spread's growth for each unit beyond

    def read(self, x: Array) -> tuple[Array, Array, Array]:
        """The networks' inputs, the linear forecast, and the variance that guessed inputs and slopes add to it."""
        u, doubt = _terms(self.levels.standardise(x), self.pace, self.correlations)
        moved = doubt[..., None] * abs(self.slopes) / self.errors.scale
        together = np.add(*np.split(moved, 2, axis=2))  # a level and its change err as one
        guessed = FLOOR + np.square(together).sum(axis=2)
        guessed += np.dstack([np.square((u - self.middle) @ root).sum(axis=2) for root in self.doubts])
        known = u.clip(*self.reach)  # its size is an input too, since the spread often follows that
        return np.dstack([known, abs(known), doubt[..., : x.shape[2]]]), u @ self.slopes, guessed

    def swollen(self, linear: Array) -> Array:
        """How much wider the errors are at this forecast than at the edge of the training range."""
        edges, rates = self.swell
        return np.asarray(1 + ((linear[..., None, :] - edges) * rates).clip(0).sum(axis=-2))

    def untried(self, x: Array) -> Any:
        """The inputs that were constant in training, and are not so in x."""
        least, most = self.reach[:, : x.shape[2]]
        moved = abs(x - self.levels.centre) > 1e-9 * abs(self.levels.centre)
        return np.flatnonzero((most - least < 1e-3) & moved.any(axis=(0, 1)))


def regress(x: Array, y: Array) -> tuple[Regression, Array]:
    """Ridge regression, and each target's standardised error when it is left out, which chooses the ridge."""
    levels = Units.of(x)
    z = levels.standardise(x)
    squares = np.full((LONGEST_GAP + 1, x.shape[2]), 2.0)  # mean squared changes: 2 if independent
    squares[0] = 0.0
    for lag in range(1, min(LONGEST_GAP, len(x))):
        changes = (z[lag:] - z[:-lag]) ** 2
        pairs = np.isfinite(changes).sum(axis=(0, 1))
        np.divide(np.nansum(changes, axis=(0, 1)), pairs, out=squares[lag], where=pairs > 0)
    pace = np.sqrt(np.where(squares[1] > 0, squares[1], 1.0))
    correlations = np.clip(1 - squares / 2, -1, 1)
    u, doubt = _terms(z, pace, correlations)
    slopes = np.zeros((u.shape[2], y.shape[2]))
    doubts = []
    errors = np.empty_like(y)
    centre, scale = np.empty((2, y.shape[2]))
    swell = np.empty((2, 2, y.shape[2]))
    for i in range(y.shape[2]):
        seen = np.isfinite(y[..., i])
        sure = seen & ~doubt.any(axis=2)
        rows = sure if 2 * sure.sum() > seen.sum() else seen
        target = y[rows, i] - y[rows, i].mean()
        U, s, Vt = np.linalg.svd(u[rows] - u[rows].mean(axis=0), full_matrices=False)
        ridges = np.geomspace(1e6, 1e-8, 29)[:, None]
        shares = s * s / (s * s + ridges)
        left_out = (target - shares * (target @ U) @ U.T) / (1 - 1 / len(U) - shares @ (U * U).T).clip(1e-12)
        best = np.square(left_out).sum(axis=1).argmin()
        gain = Vt.T * s / (s * s + ridges[best])
        slopes[:, i] = gain @ (target @ U)
        doubts.append(gain)
        centre[i] = np.mean(y[rows, i] - u[rows] @ slopes[:, i])
        scale[i] = max(left_out[best].std(), 1e-6 * np.nanstd(y[..., i]))
        errors[..., i] = y[..., i] - centre[i] - u @ slopes[:, i]
        errors[rows, i] = left_out[best]
        swell[..., i] = _swell(u[rows] @ slopes[:, i], np.abs(left_out[best]))
    middle = u[np.isfinite(y).any(axis=2)].mean(axis=0)
    reach = np.array([u.min(axis=(0, 1)), u.max(axis=(0, 1))])
    fitted = Regression(
        levels, pace, correlations, reach, middle, slopes, doubts, Units(centre, scale), swell
    )
    return fitted, errors / scale


def _swell(level: Array, misses: Array) -> Array:
    """If misses clearly grow with the level, as those of prices do, their straight line goes on beyond its range."""
    edges, x, e = np.array([level.min(), level.max()]), level - level.mean(), misses - misses.mean()
    if (x @ e) ** 2 <= CLEAR**2 * np.square(x * e).sum():
        return np.array([edges, [0, 0]])
    slope = x @ e / (x @ x)
    rates = slope / np.maximum(misses.mean() + slope * (edges - level.mean()), misses.mean())
    return np.array([edges, [min(rates[0], 0), max(rates[1], 0)]])


def _terms(z: Array, pace: Array, correlations: Array) -> tuple[Array, Array]:
    """The levels and then the changes, and the standard deviation of each where it had to be guessed."""
    steps = np.arange(len(z))[:, None, None]
    latest = np.maximum.accumulate(np.where(np.isnan(z), -LONGEST_GAP, steps))
    r = correlations[np.minimum(steps - latest, LONGEST_GAP), np.arange(z.shape[2])]
    level = r * np.nan_to_num(np.take_along_axis(z, latest.clip(0), axis=0))
    change = np.diff(z, axis=0, prepend=np.nan) / pace
    return np.dstack([level, np.nan_to_num(change)]), np.dstack([np.sqrt(1 - r * r), np.isnan(change)])
